//! What the pipeline needs from a kind of tool.

use std::sync::Arc;

use limits_core::Overrides;
use toolbound_allowlist::internal::{InputKind, interactive_option};
use toolbound_allowlist::{Row, RowLane};

use super::{Context, Stop};
use crate::model::{Answer, CallDetails, Description, Refusal};
use crate::policy::Policy;

/// A kind of tool. The pipeline does the rest: tokens, limits, lanes, permits and the record.
pub(crate) trait Kind: Sync {
    /// All that `run` needs from `prepare`. It borrows nothing, so a prepared call can wait.
    type Plan: Send + 'static;

    /// What `audience` is told of the tool, or why it cannot be listed.
    fn describe(&self, policy: &Policy, audience: Audience) -> Result<Description, Refusal>;

    /// The limits and the lane of every call of the tool.
    fn terms(&self, _policy: &Policy) -> Terms {
        Terms::in_lane(Placement::SyncOnly)
    }

    /// Checks the call's arguments, and adds to its audit entry. It must be quick and change
    /// nothing but caches, since a call is prepared again after each wait and may never be run.
    fn prepare(&self, context: &mut Context<'_>) -> Result<Self::Plan, Refusal>;

    /// What a person must approve before the plan is run.
    fn question(_plan: &Self::Plan) -> Option<Arc<CallDetails>> {
        None
    }

    /// What the plan needs a permit for, besides its lane.
    fn resource(_plan: &Self::Plan) -> Resource {
        Resource::Nothing
    }

    /// Does the work, within the context's budget and until it is cancelled.
    fn run(plan: Self::Plan, context: &mut Context<'_>) -> Result<Answer, Stop>;
}

/// Who reads a description.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    /// A user of the library or the command, who has no jobs.
    Local,
    /// A server's client.
    Remote,
}

/// What a tool sets for all of its calls.
#[derive(Clone)]
pub(crate) struct Terms {
    /// The limits of the tool's row.
    pub(crate) limits: Overrides,
    pub(crate) placement: Placement,
}

impl Terms {
    pub(super) fn of_row(row: &Row<'_>) -> Self {
        let placement = match (interactive_option(row), row.lane()) {
            (Some(kind), _) => Placement::Interactive(kind),
            (None, RowLane::Job) => Placement::Job,
            (None, RowLane::Auto) => Placement::Auto,
            _ => Placement::Sync,
        };
        Self {
            limits: row.overrides().clone(),
            placement,
        }
    }

    pub(super) fn in_lane(placement: Placement) -> Self {
        Self {
            limits: Overrides::new(),
            placement,
        }
    }
}

/// Where a server runs a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// In the sync lane, and `_async` is refused.
    SyncOnly,
    /// In the sync lane, unless the call has `_async`.
    Sync,
    /// The same, but a call that outlives the sync budget moves to the job lane.
    Auto,
    Job,
    /// As a job that takes input, in a pool of its own.
    Interactive(InputKind),
    /// In neither lane, so that it is answered promptly however full they are.
    OutsideLanes,
}

/// Something scarce that a call uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource {
    Nothing,
    Process,
    JobStore,
}

/// A call that has passed its tool's checks.
pub(crate) struct Prepared {
    pub(crate) question: Option<Arc<CallDetails>>,
    pub(crate) resource: Resource,
    run: Box<RunPlan>,
}

type RunPlan = dyn FnOnce(&mut Context<'_>) -> Result<Answer, Stop> + Send;

impl Prepared {
    pub(crate) fn run(self, context: &mut Context<'_>) -> Result<Answer, Stop> {
        (self.run)(context)
    }
}

/// A [`Kind`] with the type of its plan hidden, so that one list can hold every kind.
pub(crate) trait AnyKind: Sync {
    fn describe(&self, policy: &Policy, audience: Audience) -> Result<Description, Refusal>;
    fn terms(&self, policy: &Policy) -> Terms;
    fn prepare(&self, context: &mut Context<'_>) -> Result<Prepared, Refusal>;
}

impl<K: Kind> AnyKind for K {
    fn describe(&self, policy: &Policy, audience: Audience) -> Result<Description, Refusal> {
        Kind::describe(self, policy, audience)
    }

    fn terms(&self, policy: &Policy) -> Terms {
        Kind::terms(self, policy)
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Prepared, Refusal> {
        let plan = Kind::prepare(self, context)?;
        Ok(Prepared {
            question: K::question(&plan),
            resource: K::resource(&plan),
            run: Box::new(move |context| K::run(plan, context)),
        })
    }
}
