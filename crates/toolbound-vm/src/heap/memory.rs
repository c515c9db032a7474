//! Counts a run's memory against `max_memory`, and decides when a collection is due.
//!
//! Bytes are counted before they are allocated, in one of three ways. Those of heap objects are
//! counted again by each collection. *Pinned* bytes lie outside the heap, such as the program's
//! code, and stay counted until they are unpinned. *Scratch* bytes are a builtin's own buffers,
//! and stay counted until its instruction ends.

use std::collections::{BinaryHeap, VecDeque};

use limits_core::internal::fixed::vm::{ALLOWANCE_CHUNK_BYTES, COLLECTION_INTERVAL_BYTES};
use limits_core::internal::{Allowance, Reservation};

use super::arena::SweepStats;
use crate::unwind::FatalError;

/// What the system allocator adds to a block, on average.
const BLOCK_OVERHEAD: usize = 16;

/// Bytes that a block of `size` really takes.
#[inline(always)]
pub(crate) fn block(size: usize) -> usize {
    if size == 0 {
        0
    } else {
        size.saturating_add(BLOCK_OVERHEAD)
    }
}

pub(crate) struct Memory {
    /// Exact after a collection. In between it only grows, so it is never too low.
    used: usize,
    /// `used` may reach this before there is anything to do: collect, or reserve another chunk.
    threshold: usize,
    next_collection: usize,
    used_after_collection: usize,
    /// The part of `used` that is outside the heap and stays until it is released.
    pinned: usize,
    /// The part of `used` that the current instruction holds in Rust buffers.
    scratch: usize,
    /// Collects at every allocation, which shows up a value that is in use but not reachable.
    is_eager: bool,
    limit: usize,
    allowance: Allowance,
    reservation: Reservation,
}

impl Memory {
    pub(crate) fn new(allowance: Allowance, limit: usize, is_eager: bool) -> Self {
        let reservation = allowance.reservation();
        Self {
            used: 0,
            threshold: 0,
            next_collection: if is_eager {
                0
            } else {
                COLLECTION_INTERVAL_BYTES
            },
            is_eager,
            used_after_collection: 0,
            pinned: 0,
            scratch: 0,
            limit,
            allowance,
            reservation,
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    pub(crate) fn growth_since_collection(&self) -> usize {
        self.used.saturating_sub(self.used_after_collection)
    }

    /// Counts `bytes` if that takes no further work.
    #[inline(always)]
    pub(crate) fn try_take(&mut self, bytes: usize) -> bool {
        let used = self.used.saturating_add(bytes);
        let fits = used <= self.threshold;
        if fits {
            self.used = used;
        }
        fits
    }

    pub(crate) fn is_collection_due(&self, bytes: usize) -> bool {
        self.used.saturating_add(bytes) > self.next_collection
    }

    /// Counts `bytes`, if the allowance has that much and `spare` more.
    pub(crate) fn take(&mut self, bytes: usize, spare: usize) -> Result<(), FatalError> {
        let needed = self.used.saturating_add(bytes).saturating_add(spare);
        let lacking = needed.saturating_sub(self.reservation.held());
        if lacking > 0
            && !self.reservation.grow(lacking.max(ALLOWANCE_CHUNK_BYTES))
            && !self.reservation.grow(lacking)
        {
            return Err(self.refusal(lacking));
        }
        self.used += bytes;
        self.reset_threshold();
        Ok(())
    }

    /// Which limit kept the allowance from giving `bytes`.
    pub(crate) fn refusal(&self, bytes: usize) -> FatalError {
        if bytes > self.allowance.free() {
            FatalError::Memory
        } else {
            FatalError::TotalMemory
        }
    }

    /// Whether no collection could make room for `bytes`.
    pub(crate) fn can_never_hold(&self, bytes: usize) -> bool {
        bytes > self.limit
    }

    /// Keeps bytes that were just taken counted across collections.
    pub(crate) fn pin(&mut self, bytes: usize) {
        self.pinned += bytes;
    }

    pub(crate) fn unpin(&mut self, bytes: usize) {
        self.pinned -= bytes;
        self.used -= bytes;
    }

    /// Keeps bytes that were just taken counted until the instruction ends.
    pub(crate) fn add_scratch(&mut self, bytes: usize) {
        self.scratch += bytes;
    }

    /// Stops counting a buffer that has been freed, or is about to be counted as an object.
    #[inline]
    pub(crate) fn release_scratch(&mut self, bytes: usize) {
        let bytes = bytes.min(self.scratch);
        self.scratch -= bytes;
        self.used -= bytes;
    }

    /// Goes on counting a buffer, but as the object that it is about to become.
    pub(crate) fn keep_scratch(&mut self, bytes: usize) {
        self.scratch -= bytes;
    }

    #[inline(always)]
    pub(super) fn forget_scratch(&mut self) {
        self.scratch = 0;
    }

    /// Starts again from what a collection found, and gives back what will not be needed soon.
    pub(super) fn recount(&mut self, stats: &SweepStats, roots: usize) {
        self.used = stats.live + stats.vacant + roots + self.pinned + self.scratch;
        self.used_after_collection = self.used;
        // Allocating in proportion to the work of a collection keeps the total work linear.
        let work = stats.live + roots + self.scratch + stats.vacant / 4;
        self.next_collection = if self.is_eager {
            0
        } else {
            self.used + work.max(COLLECTION_INTERVAL_BYTES)
        };
        self.give_back_beyond(COLLECTION_INTERVAL_BYTES + ALLOWANCE_CHUNK_BYTES);
    }

    /// Gives the allowance back all that is reserved beyond what is used and `slack`.
    pub(crate) fn give_back_beyond(&mut self, slack: usize) {
        self.reservation
            .shrink(self.reservation.held().saturating_sub(self.used + slack));
        self.reset_threshold();
    }

    fn reset_threshold(&mut self) {
        self.threshold = self.next_collection.min(self.reservation.held());
    }
}

/// How full a buffer is, in items.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) len: usize,
    pub(crate) capacity: usize,
    pub(crate) item_size: usize,
}

/// A buffer whose growth can be paid for first.
pub(crate) trait Growable {
    fn extent(&self) -> Extent;

    /// Makes room for exactly `additional` more items.
    fn widen(&mut self, additional: usize);

    fn bytes(&self) -> usize {
        let extent = self.extent();
        block(extent.capacity * extent.item_size)
    }
}

macro_rules! growable {
    ($([$($generics:tt)*] $buffer:ty => $item:ty;)+) => {$(
        impl<$($generics)*> Growable for $buffer {
            #[inline(always)]
            fn extent(&self) -> Extent {
                Extent { len: self.len(), capacity: self.capacity(), item_size: size_of::<$item>() }
            }

            fn widen(&mut self, additional: usize) {
                self.reserve_exact(additional);
            }
        }
    )+};
}

growable! {
    [] String => u8;
    [] super::Fields => crate::value::Value;
    [T] Vec<T> => T;
    [T] VecDeque<T> => T;
    [T: Ord] BinaryHeap<T> => T;
}
