//! What servers need from a store that makes them replicas of one service.
//!
//! A replica holds its jobs under a [`Lease`], which it renews all the time. The replica counts its
//! lease as lapsed a little before the store does, and its programs are killed at that moment. So by
//! the time that another replica declares those jobs interrupted, none of them still runs.
#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use limits_core::Cancel;

use super::jobs::Job;
use crate::schedule::NoRoom;
use crate::support::sync::lock;

pub(crate) trait Cluster: Send + Sync {
    /// What a message calls the store.
    fn address(&self) -> &str;

    /// Reaches the store once.
    fn check(&self) -> Result<(), StoreTrouble>;

    /// Makes this process a replica until it [leaves](Self::leave). It returns after one attempt, and
    /// goes on trying in the background.
    fn join(self: Arc<Self>);

    fn leave(&self);

    fn is_replica(&self) -> bool;

    /// Why this replica must refuse calls now. This returns at once.
    fn trouble(&self) -> Option<String>;

    /// The latest lease, which may have lapsed.
    fn lease(&self) -> Option<Arc<Lease>>;

    /// Whether the lease `id` was in force at the last renewal.
    fn is_alive(&self, id: &str) -> bool;

    /// Jobs in the shared queue at the last renewal.
    fn queued(&self) -> u64;

    fn signals(&self) -> &Signals;

    /// Stores a job in the shared queue, where its owner may have `share` jobs.
    fn enqueue(&self, job: &Job, share: usize, deadline: Instant)
    -> io::Result<Result<(), NoRoom>>;

    /// Takes the next job of this workspace from the queue, and says whether someone has asked to cancel
    /// it. A token's job is taken only if `key_fingerprint` is that of its key.
    fn claim(
        &self,
        lease: &Lease,
        key_fingerprint: &str,
        except_owners: &[String],
    ) -> io::Result<Option<(Job, bool)>>;

    /// Puts a job back in the queue, unless it has started or no other replica could run it.
    fn release(&self, job: &Job, request: Option<&str>) -> io::Result<bool>;

    /// Sends `body` to the holder of a lease, or to all other replicas. False if nobody is there.
    fn send(&self, to: Option<&str>, body: &str, life: Duration) -> io::Result<bool>;

    /// Some of the messages for this replica. If there may be more, it raises `messages` again.
    fn receive(&self) -> io::Result<Vec<String>>;

    /// Upkeep for each tick.
    fn tidy(&self);
}

/// Why a store cannot be used.
#[derive(Debug)]
pub struct StoreTrouble {
    /// The store, the cause and the remedy.
    pub message: String,
    /// Whether it will not pass by itself, as with a wrong password.
    pub is_permanent: bool,
}

/// The error of a write that may have been stored all the same.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InDoubt(pub(crate) io::Error);

impl InDoubt {
    pub(crate) fn is_cause_of(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// A replica's right to run jobs. Once it has lapsed, the replica needs a new one.
pub(crate) struct Lease {
    pub(crate) id: String,
    good_until: Mutex<Instant>,
    /// Cancelled by the first call of [`has_lapsed`](Self::has_lapsed) that finds it so.
    pub(crate) lapsed: Cancel,
}

impl Lease {
    pub(super) fn new(id: String, good_until: Instant) -> Self {
        Self {
            id,
            good_until: Mutex::new(good_until),
            lapsed: Cancel::new(),
        }
    }

    pub(crate) fn has_lapsed(&self) -> bool {
        if Instant::now() >= *lock(&self.good_until) {
            self.lapsed.cancel();
        }
        self.lapsed.is_cancelled()
    }

    /// False if it is too late.
    pub(super) fn extend(&self, until: Instant) -> bool {
        if self.has_lapsed() {
            return false;
        }
        *lock(&self.good_until) = until;
        true
    }
}

/// What tells a replica that there is something to look at.
#[derive(Default)]
pub(crate) struct Signals {
    /// The lease has been renewed.
    pub(crate) tick: Signal,
    /// A job may be waiting for this replica.
    pub(crate) queue: Signal,
    /// The operator or a caller wants a job or a token's calls ended.
    pub(crate) orders: Signal,
    pub(crate) messages: Signal,
}

/// However often it is raised, it is received once. Clones share it.
#[derive(Clone)]
pub(crate) struct Signal {
    sender: Sender<()>,
    pub(crate) receiver: Receiver<()>,
}

impl Signal {
    pub(crate) fn raise(&self) {
        let _ = self.sender.try_send(());
    }
}

impl Default for Signal {
    fn default() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self { sender, receiver }
    }
}
