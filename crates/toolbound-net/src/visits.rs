//! When each port of a sandbox's loopback was last connected to by someone else.
//!
//! A dev server that is being used must not be ended as idle, although nobody sends it input.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::Instant;

use crate::lock;

/// The calls that share a loopback share one of these.
#[derive(Debug, Default)]
pub(crate) struct Visits(Mutex<HashMap<u16, Instant>>);

impl Visits {
    pub(crate) fn note(&self, port: u16) {
        lock(&self.0).insert(port, Instant::now());
    }

    pub(crate) fn latest_to(&self, ports: &BTreeSet<u16>) -> Option<Instant> {
        let visits = lock(&self.0);
        let times = ports.iter().filter_map(|port| visits.get(port));
        times.max().copied()
    }
}
