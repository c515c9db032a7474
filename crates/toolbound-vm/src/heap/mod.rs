//! One run's objects, and the collector that frees them.
//!
//! Each type of object has an [`Arena`]: a vector of slots. A [`Ref`] is a slot's number. Objects
//! refer to each other only by such handles, so there is no `unsafe` code, cycles are collected,
//! and nothing is dropped recursively.
//!
//! The collector marks and sweeps, and never moves an object. It starts from the *roots* that the
//! machine names (registers, globals, the scheduler's queues), marks all that they reach, and
//! frees every other slot. It runs when [`Memory`] finds that enough has been allocated since the
//! last time, and once more before a script is refused memory.
//!
//! Any allocation may start a collection, even in the middle of a builtin that holds its new
//! objects only in Rust variables, where the collector cannot see them. So each slot records the
//! [`Epoch`] in which it was filled, every instruction that may collect starts a new epoch, and
//! all objects of the current epoch count as roots. A builtin thus need not register anything.
//!
//! Nothing here charges steps; the machine does. The methods whose names start with `try_` or end
//! in `_fast` are for its inner loop: they never collect, and fail if the job would cost a step.

mod arena;
mod collect;
mod map;
mod memory;
mod objects;
mod shape;
mod string;
mod unshared;

use std::cell::Cell;
use std::hash::BuildHasher;

use crate::value::Value;
use arena::{Arena, Epoch, Stamps, SweepStats};
pub(crate) use arena::{Object, Ref};
pub(crate) use map::Map;
pub(crate) use memory::{Extent, Growable, Memory, block};
pub(crate) use objects::{
    Big, Bytes, Channel, Closure, Coroutine, Fields, Frame, List, Record, State, Variable, Waiter,
    Wake,
};
pub(crate) use shape::{Class, Shape, Shapes, Symbol};
pub(crate) use string::{Buffer, Str, Text};
pub(crate) use unshared::Unshared;

/// An object type that has an arena in the [`Heap`].
pub(crate) trait Stored: Object {
    fn arena(heap: &mut Heap) -> (&mut Arena<Self>, &mut Stamps);
}

macro_rules! heap {
    ($($arena:ident: $object:ty),+ $(,)?) => {
        pub(crate) struct Heap {
            $(pub(crate) $arena: Arena<$object>,)+
            stamps: AllStamps,
            epoch: Epoch,
            pub(crate) memory: Memory,
            pub(crate) unshared: Unshared,
            hasher: ahash::RandomState,
            last_found: Cell<Option<map::LastLookup>>,
        }

        #[derive(Default)]
        struct AllStamps {
            $($arena: Stamps,)+
        }

        impl Heap {
            pub(crate) fn new(memory: Memory) -> Self {
                Self {
                    $($arena: Arena::default(),)+
                    stamps: AllStamps::default(),
                    epoch: Epoch::FIRST,
                    memory,
                    unshared: Unshared::default(),
                    hasher: secret_hasher(),
                    last_found: Cell::new(None),
                }
            }

            fn sweep(&mut self, shrink: bool) -> SweepStats {
                let mut stats = SweepStats::default();
                $(self.$arena.sweep(&mut self.stamps.$arena, shrink, &mut stats);)+
                stats
            }
        }

        $(impl Stored for $object {
            #[inline(always)]
            fn arena(heap: &mut Heap) -> (&mut Arena<Self>, &mut Stamps) {
                (&mut heap.$arena, &mut heap.stamps.$arena)
            }
        })+
    };
}

heap! {
    strings: Str,
    buffers: Buffer,
    lists: List,
    maps: Map,
    records: Record,
    closures: Closure,
    variables: Variable,
    bigs: Big,
    bytes: Bytes,
    coroutines: Coroutine,
    channels: Channel,
}

/// Keyed by the operating system for each run, so that no input can be prepared to collide.
fn secret_hasher() -> ahash::RandomState {
    let entropy = std::hash::RandomState::new();
    let [a, b, c, d] = [0, 1, 2, 3].map(|part: u8| entropy.hash_one(part));
    ahash::RandomState::with_seeds(a, b, c, d)
}

impl Heap {
    /// Starts an instruction that may collect. What earlier ones made is now safe only if a script
    /// can reach it, and their buffers are gone.
    #[inline(always)]
    pub(crate) fn begin_instruction(&mut self) {
        self.epoch = self.epoch.next();
        self.memory.forget_scratch();
    }

    /// Finds a slot and counts an object of this footprint, if that takes no further work.
    #[inline(always)]
    pub(crate) fn try_make_room<T: Stored>(&mut self, footprint: usize) -> bool {
        self.has_vacancy::<T>() && self.memory.try_take(T::SLOT + footprint)
    }

    #[inline(always)]
    pub(crate) fn has_vacancy<T: Stored>(&mut self) -> bool {
        let (arena, stamps) = T::arena(self);
        arena.find_vacancy(stamps)
    }

    pub(crate) fn slots<T: Stored>(&mut self) -> usize {
        T::arena(self).0.capacity()
    }

    pub(crate) fn add_slots<T: Stored>(&mut self, count: usize) {
        let (arena, stamps) = T::arena(self);
        arena.add_slots(stamps, count);
    }

    /// Stores an object for which room has just been made.
    #[inline(always)]
    pub(crate) fn insert<T: Stored>(&mut self, object: T) -> Ref<T> {
        let epoch = self.epoch;
        let (arena, stamps) = T::arena(self);
        arena.fill(stamps, epoch, object)
    }

    #[inline(always)]
    pub(crate) fn is_truthy(&self, value: Value) -> bool {
        match value {
            Value::True => true,
            Value::Nil | Value::False => false,
            other => self.has_content(other),
        }
    }

    fn has_content(&self, value: Value) -> bool {
        match value {
            Value::Int(int) => int != 0,
            Value::Float(float) => float.get() != 0.0,
            Value::Str(string) => !self.str(string).is_empty(),
            Value::List(list) => !self.lists[list].is_empty(),
            Value::Map(map) => self.maps[map].len() > 0,
            Value::Bytes(bytes) => !self.bytes[bytes].is_empty(),
            _ => true,
        }
    }
}
