//! What outlives a call: jobs, stored output, the audit log, tokens and changes. The calls that wait
//! for approval are here too, since other processes answer them.
//!
//! Each has a trait for where it is kept: `JobStore`, `OutputStore`, `AuditStore`, `TokenStore`,
//! `ChangeStore` and `ApprovalStore`. Each trait is implemented for the state folder, which several
//! processes on one machine may share, and for `postgres`, which also makes servers a `cluster`.

pub(crate) mod approvals;
pub(crate) mod audit;
pub(crate) mod cluster;
pub(crate) mod jobs;
pub(crate) mod output;
#[cfg_attr(not(feature = "postgres"), path = "postgres/unavailable.rs")]
pub(crate) mod postgres;
pub(crate) mod tokens;

use std::sync::Arc;

#[cfg(feature = "files")]
use toolbound_changes::internal::{LocalStore as LocalChanges, Store as ChangeStore, Tracker};

use crate::policy::Policy;
use approvals::{ApprovalStore, Approvals, Approver, LocalApprovals};
use audit::{AuditLog, AuditStore, LocalAudit};
use cluster::Cluster;
use jobs::{JobStore, Jobs};
use output::{LocalOutput, OutputStore};
use tokens::{LocalTokens, TokenStore, Tokens};

pub(crate) struct Stores {
    pub(crate) jobs: Jobs,
    pub(crate) output: Box<dyn OutputStore>,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) tokens: Tokens,
    pub(crate) approvals: Arc<Approvals>,
    #[cfg(feature = "files")]
    pub(crate) changes: Tracker,
    /// Present if the stores are in a database.
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
}

/// One implementation of each trait.
struct Backends {
    jobs: Box<dyn JobStore>,
    output: Box<dyn OutputStore>,
    audit: Box<dyn AuditStore>,
    tokens: Box<dyn TokenStore>,
    approvals: Box<dyn ApprovalStore>,
    #[cfg(feature = "files")]
    changes: Box<dyn ChangeStore>,
    cluster: Option<Arc<dyn Cluster>>,
}

impl Stores {
    /// The stores in the database at `url`, or else in the state folder. Nothing is opened or made
    /// until it is needed. The error says what is wrong with `url`.
    pub(crate) fn new(
        policy: &Policy,
        url: Option<&str>,
        approver: Option<Approver>,
    ) -> Result<Self, String> {
        let backends = match url {
            Some(url) => postgres::backends(url, policy)?,
            None => local_backends(policy),
        };
        let limits = &policy.limits;
        Ok(Self {
            approvals: Approvals::new(backends.approvals, approver, limits),
            jobs: Jobs::new(backends.jobs, backends.cluster.clone(), limits),
            output: backends.output,
            audit: AuditLog::new(backends.audit, limits),
            tokens: Tokens::new(&policy.state_folder, backends.tokens, limits),
            #[cfg(feature = "files")]
            changes: Tracker::new(policy.workspace.root(), backends.changes, limits),
            cluster: backends.cluster,
        })
    }

    /// Why this replica must refuse calls now. This returns at once.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.cluster.as_ref()?.trouble()
    }
}

fn local_backends(policy: &Policy) -> Backends {
    let (folder, limits) = (&policy.state_folder, &policy.limits);
    Backends {
        jobs: jobs::local_store(folder, limits),
        output: Box::new(LocalOutput::new(folder, limits)),
        audit: Box::new(LocalAudit::new(folder, limits)),
        tokens: Box::new(LocalTokens::new(folder, limits)),
        approvals: Box::new(LocalApprovals::new(folder, limits)),
        #[cfg(feature = "files")]
        changes: Box::new(LocalChanges::new(
            &folder.join("changes"),
            policy.workspace.root(),
            limits,
        )),
        cluster: None,
    }
}
