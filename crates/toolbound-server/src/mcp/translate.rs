//! The runtime's tools, results and jobs in the protocol's forms.

use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ContentBlock, DetailedTask, ErrorCode, Implementation, JsonObject, MetaObject,
    Task, TaskPayload, Tool, ToolAnnotations,
};
use serde::Serialize;
use serde_json::{Value, json};
use toolbound_runtime::internal::fixed::server::TASK_POLL_INTERVAL;
use toolbound_runtime::internal::{Answer, Hints, JobInfo, hints, shared_schema};
use toolbound_runtime::{CallResult, Limits, Status};

use super::elicitation;

pub(super) fn this_server() -> Implementation {
    Implementation::new("toolbound", env!("CARGO_PKG_VERSION"))
}

/// The stateless revision has no handshake, so each of its results names the server.
pub(super) fn signature() -> MetaObject {
    let entry = (
        "io.modelcontextprotocol/serverInfo".to_owned(),
        json!(this_server()),
    );
    MetaObject(JsonObject::from_iter([entry]))
}

pub(super) fn tool(tool: &toolbound_runtime::Tool) -> Tool {
    let description = tool.description().to_owned();
    let mut listed = Tool::new(tool.name().to_owned(), description, shared_schema(tool));
    listed.title = tool.title().map(str::to_owned);
    let hints = hints(tool);
    if hints != Hints::default() {
        listed.annotations = Some(ToolAnnotations::from_raw(
            None,
            hints.read_only,
            hints.destructive,
            hints.idempotent,
            hints.open_world,
        ));
    }
    listed
}

/// Hosts show either the text or the object, so each is complete.
pub(super) fn result(answer: &Answer) -> CallToolResult {
    let result = &answer.result;
    let mut translated = CallToolResult::success(vec![ContentBlock::text(result.to_string())]);
    match &answer.image {
        // Some hosts drop `content`, images included, when there is an object too.
        Some(image) => {
            let image = ContentBlock::image(image.base64.clone(), image.media_type);
            translated.content.push(image);
        }
        None => translated.structured_content = Some(json!(result)),
    }
    translated.is_error = Some(answer.is_error());
    translated
}

pub(super) fn error(code: ErrorCode, result: &CallResult) -> ErrorData {
    match result.error() {
        Some(error) => ErrorData::new(code, error.message().to_owned(), Some(json!(error))),
        None => ErrorData::new(code, result.to_string(), None),
    }
}

/// A job that failed is a completed task whose result is an error; `failed` is for protocol errors.
pub(super) fn task(job: JobInfo, answer: &Answer, limits: &Limits) -> DetailedTask {
    let payload = match answer.result.status() {
        Status::Cancelled => TaskPayload::Cancelled,
        status if status.is_final() => TaskPayload::Completed {
            result: object(&result(answer)),
        },
        _ if job.questions.is_empty() => TaskPayload::Working,
        _ => TaskPayload::InputRequired {
            input_requests: elicitation::input_requests(&job.questions),
        },
    };
    let mut message = answer.result.status().to_string();
    if job.awaits_approval {
        message = format!("{message}: {}", answer.result.notes().join("; "));
    }
    let task = Task::new(job.id, payload.status(), job.created, job.updated)
        .with_status_message(message)
        .with_ttl_ms(millis(limits.job_retention()))
        .with_poll_interval_ms(millis(TASK_POLL_INTERVAL));
    DetailedTask::new(task, payload)
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

fn object(value: &impl Serialize) -> JsonObject {
    match json!(value) {
        Value::Object(object) => object,
        _ => JsonObject::new(),
    }
}
