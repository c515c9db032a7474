//! What the server must know of a message before rmcp has it.

use rmcp::ErrorData;
use rmcp::model::{ClientCapabilities, ProtocolVersion, RequestId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use toolbound_runtime::internal::JOB_CANCEL;

use super::{BATCH_REVISION, MemoryEstimate};
use crate::form;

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
    Initialize {
        can_ask_user: bool,
    },
    /// A result or an error, for a request of this server's.
    Response,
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
    method: Option<String>,
    result: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
    params: Option<Params>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    name: Option<String>,
    protocol_version: Option<Value>,
    capabilities: Option<Value>,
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
        let Ok(envelope) = serde_json::from_slice::<Envelope>(text) else {
            return Self::default();
        };
        let Some(method) = envelope.method else {
            let mut summary = Self::default();
            let has_outcome = envelope.result.is_some() || envelope.error.is_some();
            // This server's requests have text for an `id`.
            if has_outcome && matches!(envelope.id, Some(RequestId::String(_))) {
                summary.purpose = Purpose::Response;
            }
            return summary;
        };
        let (id, params) = (envelope.id, envelope.params.unwrap_or_default());
        let can_ask_user = params.offers_elicitation();
        let meta = params.meta.unwrap_or_default();
        let watches_tasks = params
            .notifications
            .is_some_and(|filter| filter.task_ids.is_some());
        let purpose = match method.as_str() {
            "notifications/cancelled" if id.is_none() => params
                .request_id
                .map_or(Purpose::Other, Purpose::CancelRequest),
            _ if id.is_none() => Purpose::Other,
            "initialize" => Purpose::Initialize { can_ask_user },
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
            Purpose::Initialize { .. } if is_batched => Err(ErrorData::invalid_request(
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

impl Params {
    /// For `initialize`. Revisions are dates, and elicitation came after the one that has batches.
    fn offers_elicitation(&self) -> bool {
        let revision = self.protocol_version.as_ref().and_then(Value::as_str);
        let capabilities = self
            .capabilities
            .as_ref()
            .map(ClientCapabilities::deserialize);
        revision > Some(BATCH_REVISION.as_str())
            && matches!(capabilities, Some(Ok(offered)) if form::can_be_shown(&offered))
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
