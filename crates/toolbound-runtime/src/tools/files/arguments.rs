//! The checked arguments of a file tool's call.

use std::collections::BTreeMap;

use toolbound_allowlist::internal::bind_file_tool;
use toolbound_allowlist::{Row, Value};

use crate::model::Refusal;
use crate::policy::Config;
use crate::tools::Context;
use crate::tools::program::values;

/// These hold a file's contents, which the audit log does not keep, as it keeps no program's input.
pub(in crate::tools) const CONTENTS: [&str; 3] = ["old", "new", "text"];

/// Each value as text, since an int also serves for a text. The row has checked their types.
pub(super) struct Arguments {
    given: BTreeMap<String, String>,
    defaults: BTreeMap<String, String>,
}

impl Arguments {
    pub(super) fn of(
        row: &Row<'_>,
        config: &Config,
        context: &Context<'_>,
    ) -> Result<Self, Refusal> {
        let sent = values::for_row(row, context, &config.ignore_arguments);
        let values = Vec::from_iter(
            sent.iter()
                .map(|(name, json)| (*name, values::value_of(json))),
        );
        let mut given = BTreeMap::new();
        for (name, value) in bind_file_tool(row, &values)? {
            given.insert(name.to_owned(), text_of(&value));
        }
        let mut defaults = BTreeMap::new();
        for param in row.params() {
            if let Some(value) = param.default_value() {
                defaults.insert(param.name().to_owned(), text_of(&value));
            }
        }
        Ok(Self { given, defaults })
    }

    /// The call as the audit log and a dry run show it.
    pub(super) fn as_argv(&self, row: &Row<'_>) -> Vec<String> {
        self.argv_without(row, &CONTENTS)
    }

    /// The call as a person who approves it sees it.
    pub(super) fn in_full(&self, row: &Row<'_>) -> Vec<String> {
        self.argv_without(row, &[])
    }

    fn argv_without(&self, row: &Row<'_>, only_sized: &[&str]) -> Vec<String> {
        let mut argv = vec![row.program().display().to_string()];
        for name in row.params().map(|param| param.name()) {
            match self.optional_text(name) {
                Some(text) if only_sized.contains(&name) => {
                    argv.push(format!("{name}=[{} bytes]", text.len()));
                }
                Some(text) => argv.push(format!("{name}={text}")),
                None => {}
            }
        }
        argv
    }

    pub(super) fn optional_text(&self, name: &str) -> Option<&str> {
        let value = self.given.get(name).or_else(|| self.defaults.get(name));
        value.map(String::as_str)
    }
}

#[cfg(feature = "files")]
impl Arguments {
    pub(super) fn is_given(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    /// For a parameter that is required or has a default.
    pub(super) fn text(&self, name: &str) -> &str {
        self.optional_text(name).unwrap_or_default()
    }

    pub(super) fn count(&self, name: &str) -> Option<u64> {
        self.optional_text(name)?.parse().ok()
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.optional_text(name) == Some("true")
    }
}

fn text_of(value: &Value<'_>) -> String {
    match value {
        Value::Text(text) => (*text).to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Bool(on) => on.to_string(),
        _ => String::new(),
    }
}
