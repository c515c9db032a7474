//! What an interactive job has that other jobs do not.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use limits_core::Limits;
use toolbound_allowlist::internal::InputKind;
use toolbound_exec::internal::InputQueue;

use crate::support::sync::lock;

pub(crate) struct JobInput {
    pub(crate) kind: InputKind,
    pub(crate) queue: Arc<InputQueue>,
    /// Characters of output that `toolbound_input` has given.
    pub(crate) given: Mutex<u64>,
    last_use: Mutex<Instant>,
}

impl JobInput {
    pub(crate) fn new(kind: InputKind, limits: &Limits) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            kind,
            queue: InputQueue::new(kind == InputKind::Terminal, limits.max_unread_input())?,
            given: Mutex::new(0),
            last_use: Mutex::new(Instant::now()),
        }))
    }

    /// Puts off the job's `interactive_idle_timeout`.
    pub(crate) fn note_use(&self) {
        *lock(&self.last_use) = Instant::now();
    }

    pub(crate) fn last_use(&self) -> Instant {
        *lock(&self.last_use)
    }
}
