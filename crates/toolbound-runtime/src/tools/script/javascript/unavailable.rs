//! Stands in for JavaScript in a build without the feature `javascript`.

use std::path::Path;

use super::source::Source;
use crate::model::{CallResult, Cause, Refusal};
use crate::policy::Diagnostic;
use crate::tools::Context;

pub(super) fn primer() -> Result<&'static str, Refusal> {
    Err(refusal())
}

pub(super) fn run(_: &Source, _: &mut Context<'_>) -> Result<CallResult, Refusal> {
    Err(refusal())
}

pub(super) fn check(
    _: &Source,
    _: &mut Context<'_>,
    _: &Path,
) -> Result<Option<Diagnostic>, Refusal> {
    Err(refusal())
}

fn refusal() -> Refusal {
    Cause::Blocked.because(
        "this program has no JavaScript; write the script in Nodus, or build toolbound-runtime \
         with the feature `javascript`",
    )
}
