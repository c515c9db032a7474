//! A build without undo. It makes no [`Plan`], so none of its calls has a change.

use super::Plan;
use crate::model::{CallResult, Refusal};
use crate::tools::Context;

pub(crate) fn record_program(
    _: &Plan,
    _: &mut Context<'_>,
    _: impl FnOnce(&mut Context<'_>) -> Result<CallResult, Refusal>,
) -> Result<CallResult, Refusal> {
    Err(Refusal::lost())
}

pub(crate) fn join_script(_: &mut CallResult, _: &Context<'_>) {}
