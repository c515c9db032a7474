//! What a call has done on the network, for its result and its audit record.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use limits_core::internal::fixed::net::{LISTED_DENIALS, LISTED_FAILURES, LISTED_HOSTS};
use serde::Serialize;

/// The name of the entry that sums up the hosts for which there was no room.
const OTHERS: &str = "*";

/// What a call has done on the network.
#[derive(Debug, Default)]
pub struct Summary {
    /// For the audit record.
    pub hosts: Vec<HostTraffic>,
    /// In the order in which they were first refused.
    pub refused: Vec<RefusedHost>,
    /// What the program's own output would not explain.
    pub notes: Vec<String>,
    /// A note for the case that the program has complained of the network.
    pub note_if_unconnected: Option<&'static str>,
}

/// A call's dealings with one host.
#[derive(Debug, Clone, Default, Serialize)]
pub struct HostTraffic {
    /// The host, or `*` for all those that are not listed.
    pub name: String,
    /// Whether the connections came to a `listen=` port.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    incoming: bool,
    /// Whether the row does not allow the host.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    refused: bool,
    connections: u64,
    /// How many of the connections never reached the host.
    #[serde(skip_serializing_if = "is_zero")]
    failed: u64,
    /// Bytes from the program.
    sent: u64,
    /// Bytes to the program.
    received: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A host that a program tried to reach, and its row does not allow.
#[derive(Debug, Clone, PartialEq)]
pub struct RefusedHost {
    /// A name or an address, with its port unless that is unknown or a usual one.
    pub name: String,
    /// The row option that would allow it.
    pub allow: String,
}

/// The running totals of one host.
#[derive(Default)]
pub(crate) struct Counters {
    connections: AtomicU64,
    pub(crate) failed: AtomicU64,
    pub(crate) sent: AtomicU64,
    pub(crate) received: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Tally {
    /// Each host's name, and whether its connections are incoming.
    hosts: Vec<(String, bool, Arc<Counters>)>,
    refused: Vec<RefusedHost>,
    has_unlisted_refusals: bool,
    failures: Vec<String>,
}

impl Tally {
    /// Counts a new connection, and returns where to count its bytes.
    pub(crate) fn count_connection(&mut self, name: &str, incoming: bool) -> Arc<Counters> {
        let find = |hosts: &[(String, bool, _)], name: &str| {
            let is_same = |host: &(String, bool, _)| host.0 == name && host.1 == incoming;
            hosts.iter().position(is_same)
        };
        let mut name = name;
        if self.hosts.len() >= LISTED_HOSTS && find(&self.hosts, name).is_none() {
            name = OTHERS;
        }
        let position = find(&self.hosts, name).unwrap_or(self.hosts.len());
        if position == self.hosts.len() {
            self.hosts.push((name.to_owned(), incoming, Arc::default()));
        }
        let (.., counters) = &self.hosts[position];
        counters.connections.fetch_add(1, Ordering::Relaxed);
        Arc::clone(counters)
    }

    pub(crate) fn refuse(&mut self, host: RefusedHost) {
        // 127.0.0.1 and ::1 are one refusal, whereas every other address needs the same option.
        let is_same = |known: &RefusedHost| {
            known.name == host.name || known.allow == host.allow && host.allow != "net=on"
        };
        if self.refused.iter().any(is_same) {
            return;
        }
        if self.refused.len() < LISTED_DENIALS {
            self.refused.push(host);
        } else {
            self.has_unlisted_refusals = true;
        }
    }

    /// Notes why something that the row allows has failed.
    pub(crate) fn note_failure(&mut self, note: String) {
        if self.failures.len() < LISTED_FAILURES && !self.failures.contains(&note) {
            self.failures.push(note);
        }
    }

    pub(crate) fn into_summary(self) -> Summary {
        let mut hosts = Vec::new();
        for (name, incoming, counters) in self.hosts {
            hosts.push(HostTraffic {
                name,
                incoming,
                refused: false,
                connections: counters.connections.load(Ordering::Relaxed),
                failed: counters.failed.load(Ordering::Relaxed),
                sent: counters.sent.load(Ordering::Relaxed),
                received: counters.received.load(Ordering::Relaxed),
            });
        }
        let mut notes = self.failures;
        let mut refused_names = Vec::from_iter(self.refused.iter().map(|host| &*host.name));
        if self.has_unlisted_refusals {
            refused_names.push(OTHERS);
            notes.push(format!(
                "more hosts were refused than the {LISTED_DENIALS} that are listed"
            ));
        }
        for name in refused_names {
            hosts.push(HostTraffic {
                name: name.to_owned(),
                refused: true,
                ..HostTraffic::default()
            });
        }
        Summary {
            hosts,
            refused: self.refused,
            notes,
            note_if_unconnected: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::refusal_of_name;

    #[test]
    fn many_hosts_make_a_short_summary_that_still_counts_every_connection() {
        let mut tally = Tally::default();
        for number in (0..1000).chain([0]) {
            tally.count_connection(&format!("n{number}.test"), false);
            tally.refuse(refusal_of_name(&format!("r{number}.test")));
            tally.note_failure(format!("failure {number}"));
        }
        let summary = tally.into_summary();
        assert_eq!(summary.hosts.len(), LISTED_HOSTS + 1 + LISTED_DENIALS + 1);
        assert_eq!(summary.hosts[0].connections, 2);
        let connections = summary.hosts.iter().map(|host| host.connections);
        assert_eq!(connections.sum::<u64>(), 1001);
        assert_eq!(summary.refused.len(), LISTED_DENIALS);
        assert_eq!(summary.notes.len(), LISTED_FAILURES + 1);
    }
}
