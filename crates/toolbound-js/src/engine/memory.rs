//! Counts the script's memory, and has the runner grant it before it is used.

use std::cell::Cell;

use limits_core::internal::fixed::js::{MEMORY_GROWTH_DIVISOR, MEMORY_STEP};
use toolbound_exec::internal::return_free_memory;

use super::link;
use crate::protocol::Request;

#[derive(Default)]
pub(super) struct Meter {
    /// The engine's blocks, and the deepest stack so far.
    used: Cell<usize>,
    /// `None` in the supervisor, which has no runner to ask.
    granted: Cell<Option<usize>>,
    lowest_stack_address: Cell<usize>,
}

impl Meter {
    pub(super) fn begin(&self, granted: usize) {
        self.granted.set(Some(granted));
        self.lowest_stack_address.set(stack_address());
        self.add(0);
    }

    pub(super) fn used(&self) -> usize {
        self.used.get()
    }

    /// Counts `bytes` more. If the runner does not grant them, it ends this process.
    pub(super) fn add(&self, bytes: usize) {
        let used = self.used.get().saturating_add(bytes);
        self.used.set(used);
        if self.granted.get().is_some_and(|granted| used > granted) {
            self.ask();
        }
    }

    pub(super) fn remove(&self, bytes: usize) {
        self.used.set(self.used.get() - bytes);
    }

    /// The kernel never takes back a page of the stack, so the count only grows.
    pub(super) fn count_stack(&self) {
        let (now, lowest) = (stack_address(), self.lowest_stack_address.get());
        if now < lowest {
            self.lowest_stack_address.set(now);
            self.add(lowest - now);
        }
    }

    /// Returns what the script has freed, which its tools' output and other scripts may need.
    pub(super) fn give_back_spare(&self) {
        let granted = self.granted.get().unwrap_or_default();
        if granted.saturating_sub(self.used.get()) > 2 * self.step() {
            return_free_memory();
            self.ask();
        }
    }

    fn step(&self) -> usize {
        MEMORY_STEP.max(self.used.get() / MEMORY_GROWTH_DIVISOR)
    }

    fn ask(&self) {
        let least = self.used.get();
        let wanted = least.saturating_add(self.step());
        link::send(Request::Memory { least, wanted }, &[]);
        self.granted.set(Some(link::receive().0));
    }
}

fn stack_address() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}
