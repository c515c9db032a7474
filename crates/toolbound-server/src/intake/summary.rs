//! What the server must know of a message before rmcp has it.

use rmcp::ErrorData;
use rmcp::model::{ClientCapabilities, ProtocolVersion, RequestId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use toolbound_runtime::internal::JOB_CANCEL;

use super::MemoryEstimate;

/// The summary of a malformed message is empty, and rmcp says what is wrong with it.
#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) id: Option<RequestId>,
    pub(crate) purpose: Purpose,
    /// The revision that the message names in its `_meta`.
    revision: Option<ProtocolVersion>,
    /// The memory of the parts that are held twice while the request is served.
    pub(super) copied_bytes: usize,
}

#[derive(Default, PartialEq)]
pub(crate) enum Purpose {
    Initialize,
    /// `tools/call` of any tool but `job_cancel`.
    Call,
    /// `job_cancel` or `tasks/cancel`.
    CancelJob,
    /// `notifications/cancelled`, with the request that it names.
    CancelRequest(RequestId),
    /// `subscriptions/listen` with `taskIds`, from a client that has not declared the extension.
    /// rmcp drops that field, so the handler cannot see it.
    WatchTasksUndeclared,
    #[default]
    Other,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: String,
    params: Option<Params>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    name: Option<String>,
    request_id: Option<RequestId>,
    notifications: Option<Filter>,
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    task_ids: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    revision: Option<ProtocolVersion>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<Value>,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    client: Option<Value>,
}

impl Summary {
    pub(super) fn of(text: &[u8]) -> Self {
        let Ok(Envelope { id, method, params }) = serde_json::from_slice(text) else {
            return Self::default();
        };
        let params = params.unwrap_or_default();
        let meta = params.meta.unwrap_or_default();
        let watches_tasks = params
            .notifications
            .is_some_and(|filter| filter.task_ids.is_some());
        let purpose = match method.as_str() {
            "notifications/cancelled" if id.is_none() => params
                .request_id
                .map_or(Purpose::Other, Purpose::CancelRequest),
            _ if id.is_none() => Purpose::Other,
            "initialize" => Purpose::Initialize,
            "tasks/cancel" => Purpose::CancelJob,
            "tools/call" if params.name.as_deref() == Some(JOB_CANCEL) => Purpose::CancelJob,
            "tools/call" => Purpose::Call,
            "subscriptions/listen" if watches_tasks && meta.lacks_tasks() => {
                Purpose::WatchTasksUndeclared
            }
            _ => Purpose::Other,
        };
        // rmcp copies what the client says of itself, and a call's `id` is kept to cancel by.
        let mut copied_bytes = 0;
        for value in [&meta.capabilities, &meta.client].into_iter().flatten() {
            copied_bytes += MemoryEstimate::of_value(value).bytes;
        }
        if purpose == Purpose::Call
            && let Some(RequestId::String(id)) = &id
        {
            copied_bytes += id.len();
        }
        Self {
            id,
            purpose,
            revision: meta.revision,
            copied_bytes,
        }
    }

    pub(super) fn names_other_revision(&self, revision: &ProtocolVersion) -> bool {
        self.revision.as_ref().is_some_and(|own| own != revision)
    }

    pub(super) fn check(&self, is_batched: bool) -> Result<(), ErrorData> {
        match self.purpose {
            Purpose::Initialize if is_batched => Err(ErrorData::invalid_request(
                "`initialize` cannot be part of a batch; send it by itself",
                None,
            )),
            Purpose::WatchTasksUndeclared => Err(ErrorData::missing_required_client_capability(
                ClientCapabilities::builder().enable_tasks().build(),
            )),
            _ => Ok(()),
        }
    }
}

impl Meta {
    /// Whether this is a sound `_meta` of the stateless revision, without the tasks extension.
    fn lacks_tasks(&self) -> bool {
        let Some(Ok(capabilities)) = self
            .capabilities
            .as_ref()
            .map(ClientCapabilities::deserialize)
        else {
            return false;
        };
        self.revision == Some(ProtocolVersion::V_2026_07_28) && !capabilities.supports_tasks()
    }
}
