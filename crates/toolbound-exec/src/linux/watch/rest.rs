//! Notices that a call has done nothing at all, as an interactive job may for hours.
//!
//! A process that has had no processor time has not grown, forked or written. Asking for that time
//! costs far less than a sample or a glance.

use std::time::Duration;

use rustix::process::Pid;

use super::census::Census;
use crate::linux::sys;

#[derive(Default)]
pub(super) struct Rest {
    /// The processes that the last sample found.
    members: Vec<Pid>,
    /// Their time just before that sample. `None` if the sample found any other process.
    time: Option<Duration>,
}

impl Rest {
    /// Call this before the census. A fork after it then shows, in the census or in the time.
    pub(super) fn before_sample(&mut self) {
        self.time = self.time_now();
    }

    pub(super) fn after_sample(&mut self, census: &Census) {
        let found = Vec::from_iter(census.members.iter().map(|member| member.pid));
        if found != self.members {
            self.members = found;
            self.time = None;
        }
    }

    /// Whether the last sample still holds.
    pub(super) fn is_unbroken(&self) -> bool {
        self.time.is_some() && self.time == self.time_now()
    }

    fn time_now(&self) -> Option<Duration> {
        self.members
            .iter()
            .copied()
            .map(sys::process_cpu_time)
            .sum()
    }
}
