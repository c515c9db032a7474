//! The runtime's tools, results and jobs in the protocol's forms.

use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ContentBlock, DetailedTask, ErrorCode, Implementation, JsonObject, MetaObject,
    Task, TaskPayload, Tool, ToolAnnotations,
};
use serde::Serialize;
use serde_json::{Value, json};
use toolbound_runtime::internal::{Hints, JobInfo, hints};
use toolbound_runtime::{CallResult, Limits, Status};

/// A hint to clients. Each poll is a line in the audit log.
const POLL_INTERVAL_MS: u64 = 1000;

pub(super) fn this_server() -> Implementation {
    Implementation::new("toolbound", env!("CARGO_PKG_VERSION"))
}

/// With no handshake, each result says which server it is from.
pub(super) fn signature() -> MetaObject {
    let entry = (
        "io.modelcontextprotocol/serverInfo".to_owned(),
        json!(this_server()),
    );
    MetaObject(JsonObject::from_iter([entry]))
}

pub(super) fn tool(tool: &toolbound_runtime::Tool) -> Tool {
    let (name, description) = (tool.name().to_owned(), tool.description().to_owned());
    let mut listed = Tool::new(name, description, object(tool.input_schema()));
    listed.title = tool.title().map(str::to_owned);
    listed.annotations = Some(hints(tool))
        .filter(|&hints| hints != Hints::default())
        .map(|hints| {
            ToolAnnotations::from_raw(
                None,
                hints.read_only,
                hints.destructive,
                hints.idempotent,
                hints.open_world,
            )
        });
    listed
}

/// Hosts show either the text or the object, so each is complete.
pub(super) fn result(result: &CallResult) -> CallToolResult {
    let mut translated = CallToolResult::success(vec![ContentBlock::text(result.to_string())]);
    translated.structured_content = Some(json!(result));
    translated.is_error = Some(result.status().is_final() && !result.is_ok());
    translated
}

pub(super) fn error(code: ErrorCode, result: &CallResult) -> ErrorData {
    match result.error() {
        Some(error) => ErrorData::new(code, error.message().to_owned(), Some(json!(error))),
        None => ErrorData::new(code, result.to_string(), None),
    }
}

/// A job that failed is a completed task whose result is an error; `failed` is for protocol errors.
pub(super) fn task(job: JobInfo, outcome: &CallResult, limits: &Limits) -> DetailedTask {
    let payload = match outcome.status() {
        Status::Cancelled => TaskPayload::Cancelled,
        status if status.is_final() => TaskPayload::Completed {
            result: object(&result(outcome)),
        },
        _ => TaskPayload::Working,
    };
    let task = Task::new(job.id, payload.status(), job.created, job.updated)
        .with_status_message(outcome.status().to_string())
        .with_ttl_ms(
            limits
                .job_retention()
                .as_millis()
                .try_into()
                .unwrap_or(u64::MAX),
        )
        .with_poll_interval_ms(POLL_INTERVAL_MS);
    DetailedTask::new(task, payload)
}

fn object(value: &impl Serialize) -> JsonObject {
    match json!(value) {
        Value::Object(object) => object,
        _ => JsonObject::new(),
    }
}
