//! Counts steps, and reads the clock and the cancel flag once in every slice of them.

use std::cell::Cell;
use std::time::Instant;

use limits_core::{Budget, Cancel};

use crate::host::Host;
use crate::trap::Halt;

/// Steps between looks at the clock: well under a millisecond of bytecode, and a few of the
/// slowest builtins.
pub(crate) const SLICE: u64 = 1 << 14;

/// Bytes that a builtin may read or write for one step.
pub(crate) const BYTES_PER_STEP: usize = 32;

pub(crate) struct Meter<'a> {
    /// What bytecode may still spend before it must call [`refuel`](Self::refuel).
    fuel: Cell<i64>,
    /// How far below zero builtins may take the fuel. They never raise it above zero, so the next
    /// loop or call still stops, which is where a task can be made to yield.
    floor: Cell<i64>,
    /// Steps used, plus `fuel`.
    granted: Cell<u64>,
    max_steps: u64,
    deadline: Cell<Option<Instant>>,
    cancel: &'a Cancel,
    host: &'a dyn Host,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(
        max_steps: Budget<u64>,
        deadline: Option<Instant>,
        cancel: &'a Cancel,
        host: &'a dyn Host,
    ) -> Self {
        Self {
            fuel: Cell::new(0),
            floor: Cell::new(0),
            granted: Cell::new(0),
            max_steps: max_steps.limit().unwrap_or(u64::MAX),
            deadline: Cell::new(deadline),
            cancel,
            host,
        }
    }

    pub(crate) fn steps(&self) -> u64 {
        self.granted.get().saturating_add_signed(-self.fuel.get())
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.deadline.get()
    }

    /// Charges for bytecode. If this gives false, [`refuel`](Self::refuel) must come next.
    #[inline(always)]
    #[must_use]
    pub(crate) fn burn(&self, steps: u32) -> bool {
        self.fuel.set(self.fuel.get() - i64::from(steps));
        self.fuel.get() >= 0
    }

    pub(crate) fn refuel(&self) -> Result<(), Halt> {
        let slice = self.settle()?;
        self.fuel.set(slice as i64);
        self.granted.set(self.granted.get() + slice);
        Ok(())
    }

    /// Charges for the work of a builtin, before it is done.
    #[inline(always)]
    pub(crate) fn pay(&self, steps: usize) -> Result<(), Halt> {
        // No real work is that large, and the cap keeps the sums from overflowing.
        self.fuel
            .set(self.fuel.get() - steps.min(usize::MAX >> 4) as i64);
        if self.fuel.get() < self.floor.get() {
            self.extend_credit()
        } else {
            Ok(())
        }
    }

    #[cold]
    fn extend_credit(&self) -> Result<(), Halt> {
        self.floor.set(-(self.settle()? as i64));
        Ok(())
    }

    /// Empties the tank, checks every limit and gives the size of the next slice.
    fn settle(&self) -> Result<u64, Halt> {
        let steps = self.steps();
        self.granted.set(steps);
        self.fuel.set(0);
        self.floor.set(0);
        self.check_steps()?;
        self.check_clock()?;
        Ok(SLICE.min(self.max_steps - steps))
    }

    pub(crate) fn check_steps(&self) -> Result<(), Halt> {
        if self.steps() > self.max_steps {
            Err(Halt::Steps)
        } else {
            Ok(())
        }
    }

    /// Fails if the run has been cancelled or its time is up.
    pub(crate) fn check_clock(&self) -> Result<(), Halt> {
        if self.cancel.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        let is_past = |deadline: Instant| deadline <= Instant::now();
        if self.deadline.get().is_some_and(is_past) {
            let extended = self.host.extend_deadline().ok_or(Halt::Deadline)?.limit();
            if extended.is_some_and(is_past) {
                return Err(Halt::Deadline);
            }
            self.deadline.set(extended);
        }
        Ok(())
    }
}
