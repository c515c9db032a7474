//! The first step: the caller's token must be in force, and must cover the tool.

use std::{io, thread};

use limits_core::internal::fixed::replicas::RECONNECT_PAUSE;
use limits_core::internal::quote;

use crate::model::{Cause, Refusal};
use crate::store::tokens::TokenError;
use crate::tools::{Context, Origin, may_call};

pub(super) fn authorize(context: &Context<'_>) -> Result<(), Refusal> {
    let call = context.call;
    if let Some(cause) = lasting_store_trouble(context) {
        return Err(Cause::Storage.because(TokenError::StoreUnavailable(io::Error::other(cause))));
    }
    if let Some(grant) = call.caller.grant() {
        let confirmed = context.services.stores.tokens.confirm(grant);
        confirmed.map_err(|error| Cause::Unauthorized.because(error))?;
    }
    if !may_call(&call.caller, &call.name) {
        return Err(Cause::OutOfScope.because(format!(
            "your token does not cover {}; use a listed tool, or ask the operator for a wider token",
            quote(&call.name)
        )));
    }
    Ok(())
}

/// A job, or a script that is half done, waits for a database that is briefly away. Its client could
/// not simply call again.
fn lasting_store_trouble(context: &Context<'_>) -> Option<String> {
    let may_wait = matches!(context.origin, Origin::Job(_) | Origin::Script(_));
    loop {
        let cause = context.services.stores.trouble()?;
        let is_late = context.since.elapsed() >= context.limits.replica_lease();
        if !may_wait || is_late || context.cancel.is_cancelled() {
            return Some(cause);
        }
        thread::sleep(RECONNECT_PAUSE);
    }
}
