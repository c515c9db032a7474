//! The form that asks the person at the host whether a call may run.

use rmcp::model::ClientCapabilities;
use serde_json::{Value, json};
use toolbound_runtime::internal::{ClientQuestion, ClientReply};

/// The one field of the form.
const APPROVE: &str = "approve";

/// Whether a client with these capabilities can show a form. One that names no mode can.
pub(crate) fn can_be_shown(capabilities: &ClientCapabilities) -> bool {
    let elicitation = capabilities.elicitation.as_ref();
    elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// The method and the parameters of the request. The field has no default, since a host may fill one
/// in without asking anyone.
pub(crate) fn request_for(question: &ClientQuestion) -> Value {
    let field = json!({"type": "boolean", "title": "Run it"});
    let schema = json!({"type": "object", "properties": {APPROVE: field}, "required": [APPROVE]});
    json!({
        "method": "elicitation/create",
        "params": {"message": question.text, "requestedSchema": schema},
    })
}

/// Only a submitted form is a person's word. Hosts decline and cancel by themselves.
pub(crate) fn reply_in(result: &Value) -> ClientReply {
    match (result["action"].as_str(), &result["content"][APPROVE]) {
        (Some("accept"), Value::Bool(true)) => ClientReply::Yes,
        (Some("accept"), Value::Bool(false)) => ClientReply::No,
        _ => ClientReply::Unanswered,
    }
}
