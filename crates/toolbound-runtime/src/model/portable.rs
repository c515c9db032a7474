//! A server's call as JSON, for another replica to carry out.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Arguments, Call, Caller, Grant};

/// It is stored with a queued job, so a later release must go on reading it.
#[derive(Serialize, Deserialize)]
pub(crate) struct PortableCall<'a> {
    /// The token's claims. The token itself is never passed on.
    grant: Option<Cow<'a, Grant>>,
    pub(crate) key_fingerprint: String,
    can_ask_user: bool,
    tool: Cow<'a, str>,
    pub(crate) arguments: Cow<'a, Arguments>,
    limits: Cow<'a, Value>,
    is_async: bool,
}

impl<'a> PortableCall<'a> {
    pub(crate) fn of(call: &'a Call) -> Self {
        let grant = call.caller.grant();
        Self {
            grant: grant.map(Cow::Borrowed),
            key_fingerprint: hex::encode(grant.map_or(&[][..], |grant| &grant.key_fingerprint)),
            can_ask_user: call.caller.can_ask_user,
            tool: Cow::Borrowed(&call.name),
            arguments: Cow::Borrowed(&call.arguments),
            limits: Cow::Borrowed(&call.asked_limits_as_given),
            is_async: call.is_async,
        }
    }

    pub(crate) fn into_call(self) -> Call {
        let caller = match self.grant {
            Some(grant) => Caller::holding(Grant {
                // An unreadable fingerprint matches no key, which gets the call refused.
                key_fingerprint: hex::decode(self.key_fingerprint).unwrap_or_default(),
                ..grant.into_owned()
            }),
            None => Caller::local(),
        };
        let mut arguments = self.arguments.into_owned();
        arguments.insert("_limits".to_owned(), self.limits.into_owned());
        arguments.insert("_async".to_owned(), self.is_async.into());
        let caller = caller.able_to_ask_user(self.can_ask_user);
        Call::untrusted(caller, self.tool.into_owned(), arguments)
    }
}
