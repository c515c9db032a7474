//! The description and JSON Schema of a row.

use limits_core::internal::format_duration;
use limits_core::{Limits, Source};
use serde_json::{Value, json};
use toolbound_allowlist::internal::{
    approve_option, interactive_option, is_git_commit, setting_of,
};
use toolbound_allowlist::{Param, ParamType, Row, RowLane};

use super::git::commit;
use crate::model::Description;
use crate::policy::ToolConfig;
use crate::tools::Audience;
use crate::tools::schema::Schema;

/// `written` is what the operator says of the tool in `toolbound.toml`.
pub(super) fn describe(
    row: &Row<'_>,
    written: Option<&ToolConfig>,
    limits: &Limits,
    audience: Audience,
) -> Description {
    let nothing_written = ToolConfig::default();
    let written = written.unwrap_or(&nothing_written);
    let mut text = match &written.text {
        Some(text) => text.clone(),
        None if is_git_commit(row) => commit::DESCRIPTION.to_owned(),
        None => format!("Runs `{}`.", row.usage()),
    };
    let is_interactive = interactive_option(row).is_some();
    match (audience, row.lane()) {
        (Audience::Remote, _) if is_interactive => {
            text.push_str(" It keeps running, and answers with a job_id for toolbound_input.");
        }
        (Audience::Local, _) if is_interactive => {
            text.push_str(" It takes input, so only a server's client can call it.");
        }
        (Audience::Remote, RowLane::Job) => text.push_str(" Answers with a job_id for job_status."),
        (Audience::Remote, RowLane::Auto) => {
            let limits = limits.clone().with(row.overrides(), Source::Row);
            let time = format_duration(limits.sync_budget());
            text += &format!(" If it takes over {time}, it answers with a job_id for job_status.");
        }
        _ => {}
    }
    if approve_option(row).is_some() {
        text.push_str(" A person must approve each call.");
    }

    let mut schema = Schema::default();
    for param in row.params() {
        let help = written.params.get(param.name()).cloned();
        let help = help.or_else(|| setting_of(row, param.name()));
        let param_schema = param_schema(param, help.as_deref());
        schema = schema.with(param.name(), param_schema, param.is_required());
    }
    if row.lane() != RowLane::Job && !is_interactive {
        schema = schema.with_async_for(audience);
    }
    Description {
        title: written.title.clone(),
        hints: written.hints,
        is_interactive,
        ..schema.describe(text)
    }
}

fn param_schema(param: &Param<'_>, written_help: Option<&str>) -> Value {
    let mut schema = value_schema(param.kind());
    if param.is_list() {
        schema = json!({"type": "array", "items": schema});
    }
    match param.default_value() {
        Some(toolbound_allowlist::Value::Int(number)) => schema["default"] = json!(number),
        Some(toolbound_allowlist::Value::Bool(on)) => schema["default"] = json!(on),
        Some(toolbound_allowlist::Value::Text(text)) => schema["default"] = json!(text),
        _ => {}
    }
    if let Some(help) = written_help.or(usual_help(param).as_deref()) {
        schema["description"] = json!(help);
    }
    schema
}

fn value_schema(kind: &ParamType<'_>) -> Value {
    match kind {
        ParamType::Int { min, max, .. } => {
            let mut schema = json!({"type": "integer"});
            if let Some(min) = min {
                schema["minimum"] = json!(min);
            }
            if let Some(max) = max {
                schema["maximum"] = json!(max);
            }
            schema
        }
        ParamType::Enum(words) => json!({"type": "string", "enum": words}),
        ParamType::Flag(_) => json!({"type": "boolean"}),
        ParamType::Word => json!({"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.:/-]*$"}),
        _ => json!({"type": "string"}),
    }
}

fn usual_help(param: &Param<'_>) -> Option<String> {
    let help = match (param.kind(), param.name()) {
        (ParamType::Flag(flag), _) => return Some(format!("Adds {flag}.")),
        (ParamType::Path, _) => "A path inside the workspace.",
        (_, "args") => "The program's arguments. No shell reads them.",
        (_, "stdin") => "The program's standard input.",
        _ => return None,
    };
    Some(help.to_owned())
}
