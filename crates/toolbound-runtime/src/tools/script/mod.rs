//! `run_script`.
//!
//! Only `nodus` knows the script's language. The rest would serve another language as it is: a
//! [`Session`](session::Session) starts the tools that a script asks for and collects their
//! results, and each of those calls takes the whole pipeline through [`NestedCalls`].

mod memory;
mod nested;
mod nodus;
mod session;
mod source;

use super::params::Params;
use super::schema::Schema;
use super::{Audience, Context, Kind, Placement, Stop, Terms};
use crate::model::{Answer, Description, Refusal};
use crate::policy::Policy;
pub(crate) use memory::ScriptMemory;
pub(crate) use nested::{NestedCalls, ParentScript};
pub(crate) use nodus::Functions;
use source::Source;
pub(crate) use source::read_script;

pub(crate) struct RunScript;

impl Kind for RunScript {
    type Plan = Source;

    fn describe(&self, _: &Policy, audience: Audience) -> Result<Description, Refusal> {
        let schema = Schema::default().required("source", "string", "The Nodus script.");
        Ok(schema.with_async_for(audience).describe(nodus::PRIMER))
    }

    fn terms(&self, policy: &Policy) -> Terms {
        if policy.settings.initial.scripts_outlive_sync {
            Terms::in_lane(Placement::Auto)
        } else {
            Terms::in_lane(Placement::Sync)
        }
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Source, Refusal> {
        let params = Params::of(context, &["source"])?;
        let source = match &context.call.script_file {
            Some(file) => Source::read(file, &context.limits)?,
            None => Source::inline(params.text("source")?),
        };
        context.entry.set_source(&source.bytes);
        Ok(source)
    }

    fn run(source: Source, context: &mut Context<'_>) -> Result<Answer, Stop> {
        let mut result = nodus::run(&source, context);
        context.advise_on_timeout(&mut result);
        if let Some(error) = &mut result.error
            && context.call.script_file.is_none()
        {
            error.file = None;
        }
        Ok(result.into())
    }
}

/// Compiles the script of `context` without running it, and returns its first fault.
pub(crate) fn check(context: &mut Context<'_>) -> Result<Option<nodus::ScriptError>, Refusal> {
    context.adopt_terms(&RunScript)?;
    let source = RunScript.prepare(context)?;
    Ok(nodus::check(&source, context).err())
}
