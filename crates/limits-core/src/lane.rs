//! Lanes: each kind of caller has a time budget of its own.

use std::time::Duration;

use crate::fixed::own::EDGE_MARGIN;
use crate::keys::{Kind, OpenTime};
use crate::{Budget, Limits};

/// Who is waiting for a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lane {
    /// A program or a person on this machine, who can wait.
    Direct,
    /// A remote caller, who gives up after `edge_window`.
    Sync,
    /// Nobody: the result is fetched later.
    Job,
}

impl Lane {
    /// The name used in the audit log and in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Sync => "sync",
            Self::Job => "job",
        }
    }
}

impl Limits {
    /// The time that a call has in `lane`.
    pub fn timeout(&self, lane: Lane) -> Budget<Duration> {
        match lane {
            Lane::Direct => self.direct_timeout(),
            Lane::Sync => {
                Budget::Limited(self.sync_budget()).min(OpenTime::typed(self.call_timeout))
            }
            Lane::Job => self.job_timeout(),
        }
    }

    /// The longest that a remote caller is kept waiting, queueing included.
    pub fn sync_budget(&self) -> Duration {
        self.edge_window() - EDGE_MARGIN
    }
}
