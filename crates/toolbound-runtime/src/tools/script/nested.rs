//! A tool call that a script makes, as the pipeline sees it.

use std::sync::{Arc, Mutex};

use limits_core::Limits;
use limits_core::internal::fixed::runtime::NOTES_FROM_TOOLS;
use limits_core::internal::{Allowance, Reservation, quote};

use crate::model::CallResult;
use crate::store::approvals::Pending;
use crate::support::sync::lock;
use crate::tools::Context;

/// A script's way back into the pipeline. It is a trait because the pipeline imports the tools.
pub(crate) trait NestedCalls: Sync {
    /// Takes one call through every step, on this thread.
    fn call(&self, context: &mut Context<'_>) -> CallResult;
}

/// What a call has from the script that made it.
pub(crate) struct ParentScript {
    pub(crate) limits_for_tools: Limits,
    /// If so, the call's process counts as a job's from the start. Its permit could not be moved
    /// to the jobs' share later.
    pub(crate) may_become_job: bool,
    /// Whether the script came through a server, whose operator can approve a call from a shell.
    pub(crate) has_server: bool,
    /// Tells the script's session that the call waits for approval.
    pub(crate) on_question: Box<dyn Fn(Arc<Pending>) + Send>,
    /// The script's memory.
    pub(super) allowance: Allowance,
    /// The part of that memory which holds this call's arguments and output.
    pub(super) reservation: Reservation,
    /// Notes for the script's own result, which all of its calls share.
    pub(super) notes: Arc<Mutex<Vec<String>>>,
    /// Set if the last request for memory was refused.
    pub(super) shortage: Option<Shortage>,
}

/// Why a call's arguments or output found no room in its script's memory.
#[derive(Clone, Copy)]
pub(super) enum Shortage {
    /// The script has reached its own `max_memory`.
    OwnLimit,
    /// The script was refused this many bytes of what it shares with other scripts.
    Shared(usize),
}

impl Shortage {
    /// The cause, given that `allowance` has just refused `bytes`.
    pub(super) fn of(allowance: &Allowance, bytes: usize) -> Self {
        if allowance.free() < bytes {
            Self::OwnLimit
        } else {
            Self::Shared(bytes)
        }
    }
}

impl ParentScript {
    /// Adds `note` to the script's result. A script does not see its tools' notes, so this is for
    /// what its caller must not miss.
    pub(crate) fn pass_on(&self, tool: &str, note: &str) {
        let note = format!("{}: {note}", quote(tool));
        let mut notes = lock(&self.notes);
        if notes.len() < NOTES_FROM_TOOLS && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Takes `bytes` more of the script's memory for this call, if there is room.
    pub(crate) fn reserve(&mut self, bytes: usize) -> bool {
        self.shortage = None;
        if !self.reservation.grow(bytes) {
            self.shortage = Some(Shortage::of(&self.allowance, bytes));
        }
        self.shortage.is_none()
    }
}
