//! The first step: the caller's token must be in force, and must cover the tool.

use std::io;

use limits_core::internal::quote;

use crate::model::{Cause, Refusal};
use crate::store::tokens::TokenError;
use crate::tools::{Context, may_call};

pub(super) fn authorize(context: &Context<'_>) -> Result<(), Refusal> {
    let call = context.call;
    if let Some(cause) = context.services.stores.trouble() {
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
