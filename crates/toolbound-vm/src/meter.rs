//! Counts steps, and stops a run whose steps or time are spent or that has been cancelled.
//!
//! Reading the clock at every step would be too slow. So the [`Meter`] grants steps in slices of
//! [`SLICE_STEPS`], and the part of a slice that is left is its *fuel*. Charging is one subtraction
//! from the fuel. Only when that runs out does the meter check `max_steps`, the deadline and the
//! cancel flag, and grant the next slice.
//!
//! Bytecode is charged at each call and each pass of a loop, through [`Meter::consume_fuel`].
//! Running out of fuel there is also the moment at which the scheduler may end a task's turn. A
//! builtin is charged through [`Meter::pay`], at the prices in [`cost`](crate::cost). It cannot be
//! suspended halfway, so it overdraws the fuel instead, with the same checks after each slice's
//! worth. The fuel is then left empty, and the next call or loop stops to refuel.

use std::cell::Cell;
use std::time::Instant;

use limits_core::internal::fixed::vm::SLICE_STEPS;
use limits_core::{Budget, Cancel};

use crate::host::Host;
use crate::unwind::FatalError;

pub(crate) struct Meter<'a> {
    /// What bytecode may still spend before it must call [`refuel`](Self::refuel).
    fuel: Cell<i64>,
    /// How far below zero a builtin may take the fuel before the limits are checked again.
    overdraft_floor: Cell<i64>,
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
            overdraft_floor: Cell::new(0),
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
    pub(crate) fn consume_fuel(&self, steps: u32) -> bool {
        self.fuel.set(self.fuel.get() - i64::from(steps));
        self.fuel.get() >= 0
    }

    pub(crate) fn refuel(&self) -> Result<(), FatalError> {
        let slice = self.check_limits()?;
        self.fuel.set(slice as i64);
        self.granted.set(self.granted.get() + slice);
        Ok(())
    }

    /// Charges for the work of a builtin, before it is done.
    #[inline(always)]
    pub(crate) fn pay(&self, steps: usize) -> Result<(), FatalError> {
        // No real work is that large, and the cap keeps the sums from overflowing.
        self.fuel
            .set(self.fuel.get() - steps.min(usize::MAX >> 4) as i64);
        if self.fuel.get() < self.overdraft_floor.get() {
            self.extend_overdraft()
        } else {
            Ok(())
        }
    }

    #[cold]
    fn extend_overdraft(&self) -> Result<(), FatalError> {
        self.overdraft_floor.set(-(self.check_limits()? as i64));
        Ok(())
    }

    /// Sets the fuel to zero, checks every limit and gives the size of the next slice.
    fn check_limits(&self) -> Result<u64, FatalError> {
        let steps = self.steps();
        self.granted.set(steps);
        self.fuel.set(0);
        self.overdraft_floor.set(0);
        self.check_steps()?;
        self.check_clock()?;
        Ok(SLICE_STEPS.min(self.max_steps - steps))
    }

    pub(crate) fn check_steps(&self) -> Result<(), FatalError> {
        if self.steps() > self.max_steps {
            Err(FatalError::Steps)
        } else {
            Ok(())
        }
    }

    /// Fails if the run has been cancelled or its time is up.
    pub(crate) fn check_clock(&self) -> Result<(), FatalError> {
        if self.cancel.is_cancelled() {
            return Err(FatalError::Cancelled);
        }
        self.host.still_running();
        let is_past = |deadline: Instant| deadline <= Instant::now();
        if self.deadline.get().is_some_and(is_past) {
            let extended = self
                .host
                .extend_deadline()
                .ok_or(FatalError::Deadline)?
                .limit();
            if extended.is_some_and(is_past) {
                return Err(FatalError::Deadline);
            }
            self.deadline.set(extended);
        }
        Ok(())
    }
}
