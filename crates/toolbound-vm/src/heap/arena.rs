//! Slots for the objects of one type.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use crate::value::Value;

/// A handle to an object on the heap.
pub(crate) struct Ref<T>(usize, PhantomData<fn() -> T>);

impl<T> Ref<T> {
    /// The handle that the first object of its type gets.
    pub(crate) const FIRST: Self = Self::new(0);

    #[inline(always)]
    pub(super) const fn new(slot: usize) -> Self {
        Self(slot, PhantomData)
    }

    /// The same for two handles only if they lead to the same object.
    pub(crate) fn id(self) -> usize {
        self.0
    }
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ref<T> {}

impl<T> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> fmt::Debug for Ref<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// Something that lives in an arena. The default value fills vacant slots.
pub(crate) trait Object: Default {
    /// Bytes that a slot takes, vacant or not.
    const SLOT: usize = size_of::<Self>() + size_of::<Stamp>();

    /// Bytes held outside the slot.
    fn footprint(&self) -> usize;

    /// Shows `visit` every value that this object keeps alive.
    fn trace(&self, _visit: impl FnMut(Value)) {}
}

/// Zero for a vacant slot. Otherwise the [`Epoch`] in which it was filled, and the mark bit.
type Stamp = u32;

const MARKED: Stamp = 2;

/// Numbers the instructions that may collect. What the current one has made so far may be known
/// only to Rust code, so a collection keeps every object of the current epoch.
#[derive(Clone, Copy)]
pub(crate) struct Epoch(Stamp);

impl Epoch {
    /// The low bit stays set, so that no epoch looks vacant.
    pub(super) const FIRST: Self = Self(1);

    /// After wrapping around, an old object may pass for new, which only delays its collection.
    #[inline(always)]
    pub(super) fn next(self) -> Self {
        Self(self.0.wrapping_add(4))
    }
}

#[derive(Default)]
pub(crate) struct Arena<T> {
    objects: Vec<T>,
    /// Every slot before this one is taken.
    cursor: usize,
}

/// The state of an arena's slots. It is apart from the objects, so that marking can read those.
#[derive(Default)]
pub(crate) struct Stamps(Vec<Stamp>);

/// What a sweep found, in bytes.
#[derive(Default)]
pub(super) struct SweepStats {
    pub(super) live: usize,
    pub(super) vacant: usize,
    /// What went back to the allocator.
    pub(super) freed: usize,
}

impl Stamps {
    /// Marks an object, and says whether it was unmarked.
    #[inline(always)]
    pub(super) fn mark<T>(&mut self, object: Ref<T>) -> bool {
        let stamp = &mut self.0[object.0];
        let was_unmarked = *stamp & MARKED == 0;
        *stamp |= MARKED;
        was_unmarked
    }

    pub(super) fn is_taken(&self, slot: usize) -> bool {
        self.0.get(slot).is_some_and(|&stamp| stamp != 0)
    }

    pub(super) fn made_in<T>(&self, epoch: Epoch) -> Vec<Ref<T>> {
        // The search is vectorised, and most collections find nothing.
        if !self.0.contains(&epoch.0) {
            return Vec::new();
        }
        let slots = self.0.iter().enumerate();
        slots
            .filter(|&(_, &stamp)| stamp == epoch.0)
            .map(|(slot, _)| Ref::new(slot))
            .collect()
    }
}

impl<T: Object> Arena<T> {
    pub(super) fn capacity(&self) -> usize {
        self.objects.len()
    }

    /// Moves the cursor to a vacant slot, if there is one.
    #[inline(always)]
    pub(super) fn find_vacancy(&mut self, stamps: &Stamps) -> bool {
        while let Some(&stamp) = stamps.0.get(self.cursor) {
            if stamp == 0 {
                return true;
            }
            self.cursor += 1;
        }
        false
    }

    /// Fills the slot that [`find_vacancy`](Self::find_vacancy) found.
    #[inline(always)]
    pub(super) fn fill(&mut self, stamps: &mut Stamps, epoch: Epoch, object: T) -> Ref<T> {
        let slot = self.cursor;
        stamps.0[slot] = epoch.0;
        self.objects[slot] = object;
        self.cursor += 1;
        Ref::new(slot)
    }

    /// Grows the arena, and leaves the cursor at a vacant slot.
    pub(super) fn add_slots(&mut self, stamps: &mut Stamps, count: usize) {
        let capacity = self.capacity() + count;
        self.objects.reserve_exact(count);
        self.objects.resize_with(capacity, T::default);
        stamps.0.reserve_exact(count);
        stamps.0.resize(capacity, 0);
        self.find_vacancy(stamps);
    }

    pub(super) fn marked<'a>(&'a self, stamps: &'a Stamps) -> impl Iterator<Item = &'a T> {
        let slots = stamps.0.iter().zip(&self.objects);
        slots
            .filter(|&(stamp, _)| stamp & MARKED != 0)
            .map(|(_, object)| object)
    }

    /// Frees what is not marked. With `shrink`, also gives up most vacant slots at the end.
    pub(super) fn sweep(&mut self, stamps: &mut Stamps, shrink: bool, stats: &mut SweepStats) {
        let mut count = 0;
        let mut footprints = 0;
        let mut freed = 0;
        for (stamp, object) in stamps.0.iter_mut().zip(&mut self.objects) {
            if *stamp & MARKED != 0 {
                *stamp &= !MARKED;
                count += 1;
                footprints += object.footprint();
            } else if *stamp != 0 {
                *stamp = 0;
                // Emptying every slot is only for tests, where it shows up a dangling handle.
                if object.footprint() > 0 || cfg!(debug_assertions) {
                    freed += object.footprint();
                    *object = T::default();
                }
            }
        }
        if shrink {
            let end = stamps
                .0
                .iter()
                .rposition(|&stamp| stamp != 0)
                .map_or(0, |last| last + 1);
            // With no slack, two growing arenas would each collect away the other's new slots.
            let end = end + end / 64;
            stamps.0.truncate(end);
            stamps.0.shrink_to_fit();
            self.objects.truncate(end);
            self.objects.shrink_to_fit();
        }
        self.cursor = 0;
        stats.freed += freed;
        stats.live += count * T::SLOT + footprints;
        stats.vacant += (self.capacity() - count) * T::SLOT;
    }
}

impl<T> Index<Ref<T>> for Arena<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, object: Ref<T>) -> &T {
        &self.objects[object.0]
    }
}

impl<T> IndexMut<Ref<T>> for Arena<T> {
    #[inline(always)]
    fn index_mut(&mut self, object: Ref<T>) -> &mut T {
        &mut self.objects[object.0]
    }
}
