//! What outlives a call: jobs, stored output, the audit log, revoked tokens and changes. The
//! calls that wait for approval are here too, since other processes answer them.
//!
//! Each has a trait for where it is kept: `JobStore`, `OutputStore`, `AuditStore`,
//! `RevocationStore`, `ChangeStore` and `ApprovalStore`. Today's implementations all use the state folder, which
//! several processes may share. [`Stores::local`] is the one place that chooses them.

pub(crate) mod approvals;
pub(crate) mod audit;
#[cfg(feature = "files")]
mod changes;
pub(crate) mod jobs;
pub(crate) mod output;
pub(crate) mod tokens;

use std::sync::Arc;

use crate::policy::Policy;
use approvals::{Approvals, Approver, LocalApprovals};
use audit::{AuditLog, LocalAudit};
use jobs::Jobs;
use output::{LocalOutput, OutputStore};
use tokens::{RevokedList, Tokens};

pub(crate) struct Stores {
    pub(crate) jobs: Jobs,
    pub(crate) output: Box<dyn OutputStore>,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) tokens: Tokens,
    pub(crate) approvals: Arc<Approvals>,
    #[cfg(feature = "files")]
    pub(crate) changes: changes::Tracker,
}

impl Stores {
    /// The stores in the state folder. No file is opened or made until it is needed.
    pub(crate) fn local(policy: &Policy, approver: Option<Approver>) -> Self {
        let (state_folder, limits) = (&policy.state_folder, &policy.limits);
        let revocations = Box::new(RevokedList::new(state_folder, limits));
        let approvals = Box::new(LocalApprovals::new(state_folder, limits));
        Self {
            approvals: Approvals::new(approvals, approver, limits),
            jobs: Jobs::new(jobs::local_store(state_folder, limits), limits),
            output: Box::new(LocalOutput::new(state_folder, limits)),
            audit: AuditLog::new(Box::new(LocalAudit::new(state_folder, limits)), limits),
            tokens: Tokens::new(state_folder, revocations, limits),
            #[cfg(feature = "files")]
            changes: changes::local_tracker(policy),
        }
    }
}
