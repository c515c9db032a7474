//! The one path of every call, whether it comes from the library, the command, a server or a script.
//!
//! [`run`] has the steps in order. Any step can refuse the call, which goes straight to `record`.
//!
//! A step can also make a call wait, and what was checked before a wait may be stale after it. So
//! no call runs on checks from before a wait. A call that can block does so in `approve` or
//! `admit`, and is then checked again. A server's call must not hold a thread while it waits, so
//! `run` hands it back with a [`Wait`], and the dispatcher later runs it again from the first step.

mod admit;
mod approve;
mod authorize;
mod fit;
mod record;
mod resolve;

use crate::model::{Answer, CallResult, Refusal};
use crate::tools::program::DryRun;
use crate::tools::script::NestedCalls;
use crate::tools::{Context, Prepared, Stop, Wait};
use admit::{Admission, admit};
use authorize::authorize;
use fit::fit;
pub(crate) use fit::fit_running_job;
use record::record;
use resolve::resolve;

/// Takes a call from its caller's token to its audit record, or as far as its next wait.
pub(crate) fn run(context: &mut Context<'_>) -> Result<Answer, Wait> {
    // The steps are repeated only after a person's yes, or for a new question to one.
    let mut steps = || loop {
        authorize(context)?;
        let tool = resolve(context)?;
        let prepared = tool.kind().prepare(context)?;
        if let Some(question) = approve::open_question(context, &prepared) {
            approve::ask(context, question)?;
            continue;
        }
        let admission = admit(context, &prepared)?;
        let prepared = recheck(context, prepared, &admission)?;
        if approve::open_question(context, &prepared).is_none() {
            return prepared.run(context);
        }
    };
    let answer = match steps() {
        Ok(answer) => answer,
        Err(Stop::Refused(refusal)) => refusal.into(),
        Err(Stop::Wait(wait)) => return Err(wait),
    };
    let mut answer = record(context, answer);
    fit(context, &mut answer.result);
    Ok(answer)
}

/// [`run`] for a call that has no waiting client, and so is never handed back.
pub(crate) fn run_to_end(context: &mut Context<'_>) -> CallResult {
    match run(context) {
        Ok(answer) => answer.result,
        Err(_) => record(context, Refusal::lost().into()).result,
    }
}

/// Takes a call through the steps before `prepare`, and says what it would run. Nothing is recorded.
pub(crate) fn dry_run(context: &mut Context<'_>) -> Result<DryRun, Refusal> {
    authorize(context)?;
    resolve(context)?.dry_run(context)
}

/// Prepares a call afresh if it was kept waiting, since its token, its row or the files that it
/// names may have changed meanwhile.
fn recheck(
    context: &mut Context<'_>,
    prepared: Prepared,
    admission: &Admission,
) -> Result<Prepared, Refusal> {
    if !admission.has_waited {
        return Ok(prepared);
    }
    authorize(context)?;
    resolve(context)?.kind().prepare(context)
}

/// The pipeline, as scripts reach it.
pub(crate) struct Pipeline;

impl NestedCalls for Pipeline {
    fn call(&self, context: &mut Context<'_>) -> CallResult {
        run_to_end(context)
    }
}
