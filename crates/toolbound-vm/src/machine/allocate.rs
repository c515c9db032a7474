//! Reserves memory before it is used, and collects garbage before refusing any.

use std::time::Instant;

use limits_core::internal::fixed::vm::{HEADROOM_DIVISOR, TRIM_DIVISOR};

use super::Vm;
use crate::bytecode::WINDOW;
use crate::heap::{Extent, Growable, Ref, Stored, Str, block};
use crate::unwind::{FatalError, Result};
use crate::value::Value;

/// The fewest slots that an arena grows by.
const FIRST_SLOTS: usize = 16;

impl Vm<'_> {
    /// Counts memory that a builtin is about to use for itself, until it returns.
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.charge(bytes)?;
        self.heap.memory.add_scratch(bytes);
        Ok(())
    }

    /// Takes back a [`reserve`](Self::reserve) early, for work that is done many times in one call.
    pub(crate) fn release(&mut self, bytes: usize) {
        self.heap.memory.release_scratch(bytes);
    }

    /// Counts memory that outlives the instruction, until it is [unpinned](Self::unpin).
    pub(crate) fn pin(&mut self, bytes: usize) -> Result<()> {
        self.charge(bytes)?;
        self.heap.memory.pin(bytes);
        Ok(())
    }

    pub(crate) fn unpin(&mut self, bytes: usize) {
        self.heap.memory.unpin(bytes);
    }

    /// Pays for `additional` more items in a builtin's own `Vec` or `String`, and makes room.
    #[inline]
    pub(crate) fn grow(&mut self, buffer: &mut impl Growable, additional: usize) -> Result<()> {
        let extent = buffer.extent();
        if additional > extent.capacity - extent.len {
            let (room, bytes) = self.charge_growth(extent, additional)?;
            self.heap.memory.add_scratch(bytes);
            buffer.widen(room);
        }
        self.pay_for_bytes(additional * extent.item_size)
    }

    /// Appends to a builtin's own `Vec`.
    #[inline]
    pub(crate) fn push_to<T>(&mut self, buffer: &mut Vec<T>, item: T) -> Result<()> {
        self.grow(buffer, 1)?;
        buffer.push(item);
        self.pay(1)
    }

    /// Drops a buffer that was made with [`grow`](Self::grow), and releases its memory.
    pub(crate) fn free(&mut self, buffer: impl Growable) {
        self.release(buffer.bytes());
    }

    /// Makes room for `additional` more items in a buffer that belongs to the machine or its heap.
    #[inline]
    pub(super) fn make_room_in<B: Growable>(
        &mut self,
        additional: usize,
        buffer: impl Fn(&mut Self) -> &mut B,
    ) -> Result<()> {
        let extent = buffer(self).extent();
        if additional > extent.capacity - extent.len {
            let (room, _) = self.charge_growth(extent, additional)?;
            buffer(self).widen(room);
        }
        Ok(())
    }

    /// Counts a larger buffer: twice the size, or as the limit nears, less. Gives the room that it
    /// will have past its length, and the bytes counted.
    #[cold]
    pub(super) fn charge_growth(
        &mut self,
        extent: Extent,
        additional: usize,
    ) -> Result<(usize, usize)> {
        let Extent {
            len,
            capacity,
            item_size,
        } = extent;
        let needed = len.saturating_add(additional);
        let choices = [
            needed.max(capacity * 2).max(4),
            needed.saturating_add(capacity / 8),
            needed.saturating_add(capacity / 64),
        ];
        let sizes = choices
            .map(|wanted| block(wanted.saturating_mul(item_size)) - block(capacity * item_size));
        self.charge_one_of(&sizes)
            .map(|choice| (choices[choice] - len, sizes[choice]))
    }

    #[inline]
    pub(super) fn charge(&mut self, bytes: usize) -> Result<()> {
        if self.heap.memory.try_take(bytes) {
            Ok(())
        } else {
            self.charge_one_of(&[bytes]).map(drop)
        }
    }

    /// Counts the first of `sizes` that fits, and says which. It settles for a later one only after
    /// a collection.
    #[cold]
    fn charge_one_of(&mut self, sizes: &[usize]) -> Result<usize> {
        if sizes
            .iter()
            .all(|&bytes| self.heap.memory.can_never_hold(bytes))
        {
            return Err(FatalError::Memory.into());
        }
        if self.heap.memory.is_collection_due(sizes[0]) {
            self.collect(false)?;
        }
        let Err(mut refusal) = self.heap.memory.take(sizes[0], 0) else {
            return Ok(0);
        };
        self.collect(true)?;
        let spare = self.heap.memory.used() / HEADROOM_DIVISOR;
        for (choice, &bytes) in sizes.iter().enumerate() {
            match self.heap.memory.take(bytes, spare) {
                Ok(()) => return Ok(choice),
                Err(fatal) => refusal = fatal,
            }
        }
        Err(refusal.into())
    }

    /// Puts an object on the heap. One of a size that a script chooses must be reserved before it
    /// is built, and then [adopted](Self::store_reserved).
    #[inline(always)]
    pub(super) fn store<T: Stored>(&mut self, object: T) -> Result<Ref<T>> {
        let footprint = object.footprint();
        if !self.heap.try_make_room::<T>(footprint) {
            self.make_room_for::<T>(footprint)?;
        }
        Ok(self.heap.insert(object))
    }

    pub(super) fn store_reserved<T: Stored>(&mut self, object: T) -> Result<Ref<T>> {
        self.release(object.footprint());
        self.store(object)
    }

    #[cold]
    fn make_room_for<T: Stored>(&mut self, footprint: usize) -> Result<()> {
        // As scratch, it stays counted through a collection that adding slots may start.
        self.reserve(T::SLOT + footprint)?;
        if !self.heap.has_vacancy::<T>() {
            let slots = self.heap.slots::<T>();
            // Unlike a buffer's spare room, a vacant slot is touched, so grow in smaller steps.
            let extent = Extent {
                len: slots / 4,
                capacity: slots / 4,
                item_size: T::SLOT,
            };
            let (count, _) = self.charge_growth(extent, FIRST_SLOTS)?;
            // Even if a collection has just freed some, which may be too few to last.
            self.heap.add_slots::<T>(count);
        }
        self.heap.memory.keep_scratch(T::SLOT + footprint);
        Ok(())
    }

    /// With `shrink`, arenas also give up the slots that they no longer use.
    pub(super) fn collect(&mut self, shrink: bool) -> Result<()> {
        let start = Instant::now();
        self.clear_stale_registers();

        let freed = self.heap.collect(shrink, |marker| {
            for position in 0..self.constants {
                marker.mark(Value::Str(Str::constant(position)));
            }
            for &value in self.stack.iter().chain(&self.globals) {
                marker.mark(value);
            }
            self.tools.trace(|value| marker.mark(value));
            let queues = self.scheduler.trace(|value| marker.mark(value));
            queues + self.stack.bytes() + self.frames.bytes()
        });
        if freed > self.limits().max_memory() / TRIM_DIVISOR {
            self.host.freed_memory();
        }
        self.last_collection = (start, Instant::now());
        Ok(self.meter.check_clock()?)
    }

    /// Empties the registers that the running coroutine will write before it reads them. They are
    /// not merely skipped, since a later collection would find their handles dangling.
    fn clear_stale_registers(&mut self) {
        let mut end = self.stack_top();
        self.stack.truncate(self.base + WINDOW);
        for stale in self.stack.iter_mut().skip(end) {
            *stale = Value::Nil;
        }
        let callers = self
            .frames
            .iter()
            .rev()
            .map(|frame| (frame.pc as usize, frame.base as usize));
        for (pc, base) in std::iter::once((self.pc, self.base)).chain(callers) {
            let unwritten = pc
                .checked_sub(1)
                .map_or(0, |position| self.program.sites[position].unwritten);
            for (reg, value) in (0..u64::BITS).zip(&mut self.stack[base..end]) {
                if unwritten >> reg & 1 != 0 {
                    *value = Value::Nil;
                }
            }
            end = base;
        }
    }
}
