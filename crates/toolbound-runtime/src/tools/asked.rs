//! The arguments of a refused call, as the audit log may keep them.
//!
//! Nothing has checked them, and a misspelt name is a common cause of a refusal. So where a tool takes
//! contents or a script, only the values of parameters that are known to hold neither are kept.

use std::slice;

use serde_json::Value;
use toolbound_allowlist::internal::FileTool;

use super::files::CONTENTS;
use super::program::plan::Secrets;
use super::{BuiltIn, Context};

/// The parameters of the built-in tools whose values are kept.
const OF_BUILT_INS: [&str; 3] = ["job_id", "language", "output_id"];

/// What holds input, a script or a file's contents, besides [`CONTENTS`]. Most are what models send
/// to tools of other hosts.
const BULK: [&str; 11] = [
    "code",
    "content",
    "contents",
    "file_text",
    "input",
    "new_str",
    "new_string",
    "old_str",
    "old_string",
    "source",
    "stdin",
];

/// Adds the call's arguments to its audit entry, each as `name=value`, and a list item by item.
pub(crate) fn note(context: &mut Context<'_>) {
    let (call, services) = (context.call, context.services);
    if call.arguments.is_empty() || context.entry.has_argv() {
        return;
    }
    let allowlist = services.policy.current().ok().map(|it| it.allowlist);
    let row = (allowlist.as_ref()).and_then(|list| list.row(&call.name, |_| false).ok());
    let is_kept = |name: &str| {
        let is_param = row
            .iter()
            .flat_map(|row| row.params())
            .any(|it| it.name() == name);
        match &row {
            // Without the allowlist, nobody knows which values are secret.
            _ if allowlist.is_none() => false,
            _ if BuiltIn::named(&call.name).is_some() => OF_BUILT_INS.contains(&name),
            Some(row) if FileTool::of(row).is_some() => is_param && !CONTENTS.contains(&name),
            // Had the call run, this would be in its argv.
            _ if is_param => name != "stdin",
            Some(row) if row.params().any(|param| param.name() == "stdin") => false,
            _ => !BULK.contains(&name) && !CONTENTS.contains(&name),
        }
    };
    let secrets = &Secrets::named(allowlist.iter().flat_map(|list| list.secret_names()));
    let arguments = call.arguments.iter().flat_map(|(name, value)| {
        let is_kept = is_kept(name);
        let items = match value {
            Value::Array(items) if is_kept && !items.is_empty() => items,
            _ => slice::from_ref(value),
        };
        let shown = move |item| format!("{name}={}", shown(item, is_kept));
        items
            .iter()
            .map(shown)
            .map(|text| secrets.mask(text.as_ref()))
    });
    let tokens = &services.stores.tokens;
    context
        .entry
        .set_arguments(arguments, tokens, &context.limits);
}

fn shown(value: &Value, is_kept: bool) -> String {
    match value {
        Value::String(text) if is_kept => text.clone(),
        Value::String(text) => format!("[{} bytes]", text.len()),
        // In JSON's escapes, a secret would not be recognised.
        Value::Array(_) => "[a list]".to_owned(),
        Value::Object(_) => "[an object]".to_owned(),
        Value::Number(_) if !is_kept => "[a number]".to_owned(),
        other => other.to_string(),
    }
}
