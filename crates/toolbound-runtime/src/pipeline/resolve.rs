//! The second step: the name gives the tool, and the tool gives the call's limits and lane.

use limits_core::Lane;
use limits_core::internal::quote;

use crate::model::{Cause, Refusal};
use crate::tools::{Audience, BuiltIn, Context, Origin, Placement, Target};

pub(super) fn resolve(context: &mut Context<'_>) -> Result<Target, Refusal> {
    let call = context.call;
    if matches!(context.origin, Origin::Script(_)) && BuiltIn::named(&call.name).is_some() {
        return Err(Cause::NotFound.because(format!(
            "a script cannot call {}; call it from outside the script",
            quote(&call.name)
        )));
    }
    let audience = context.audience();
    if call.is_async && audience == Audience::Local {
        return Err(Refusal::invalid_arguments(
            "only a call sent to a server can become a job; leave out `_async`",
        ));
    }

    let tool = Target::find(&call.name, &context.services.policy, &call.caller, audience)?;
    context.adopt_terms(tool.kind())?;
    if call.is_async {
        context.placement = match context.placement {
            Placement::Sync | Placement::Auto | Placement::Job => Placement::Job,
            own @ (Placement::OutsideLanes | Placement::Interactive(_)) => own,
            Placement::SyncOnly => {
                let message = format!("`{}` answers at once; leave out `_async`", call.name);
                return Err(Refusal::invalid_arguments(message));
            }
        };
    }
    let is_job = matches!(
        context.placement,
        Placement::Job | Placement::Interactive(_)
    );
    if audience == Audience::Remote && is_job {
        context.entry.lane = Lane::Job;
    }
    Ok(tool)
}
