//! Marking, with a work list in place of recursion.

use super::{AllStamps, Heap, Object};
use crate::value::Value;

/// Finds what a run can still reach.
pub(crate) struct Marker<'a> {
    stamps: &'a mut AllStamps,
    /// Marked objects whose content has not been looked at.
    pending: Vec<Value>,
}

impl Marker<'_> {
    #[inline(always)]
    pub(crate) fn mark(&mut self, value: Value) {
        let stamps = &mut *self.stamps;
        let has_unseen_content = match value {
            Value::List(list) => stamps.lists.mark(list),
            Value::Map(map) => stamps.maps.mark(map),
            Value::Record(record) => stamps.records.mark(record),
            Value::Function(closure) => stamps.closures.mark(closure),
            Value::Variable(variable) => stamps.variables.mark(variable),
            Value::Coroutine(coroutine) => stamps.coroutines.mark(coroutine),
            Value::Channel(channel) => stamps.channels.mark(channel),
            leaf => {
                match leaf {
                    // Its buffer is marked later, in one pass over the strings.
                    Value::Str(string) => stamps.strings.mark(string),
                    Value::BigInt(big) => stamps.bigs.mark(big),
                    Value::Bytes(bytes) => stamps.bytes.mark(bytes),
                    _ => false,
                };
                return;
            }
        };
        if has_unseen_content {
            self.pending.push(value);
        }
    }
}

impl Heap {
    /// Frees all that is neither reachable from what `roots` marks nor made by this instruction.
    /// `roots` gives the bytes that it holds outside the heap. The result is the bytes freed.
    pub(crate) fn collect(
        &mut self,
        shrink: bool,
        roots: impl FnOnce(&mut Marker) -> usize,
    ) -> usize {
        let mut marker = Marker {
            stamps: &mut self.stamps,
            pending: Vec::new(),
        };
        macro_rules! keep_new {
            ($($arena:ident => $variant:ident),+) => {$(
                for object in marker.stamps.$arena.made_in(self.epoch) {
                    marker.mark(Value::$variant(object));
                }
            )+};
        }
        keep_new!(
            strings => Str, bigs => BigInt, bytes => Bytes, lists => List, maps => Map,
            records => Record, closures => Function, variables => Variable,
            coroutines => Coroutine, channels => Channel
        );
        let outside = roots(&mut marker);

        while let Some(value) = marker.pending.pop() {
            let visit = |value| marker.mark(value);
            match value {
                Value::List(list) => self.lists[list].trace(visit),
                Value::Map(map) => self.maps[map].trace(visit),
                Value::Record(record) => self.records[record].trace(visit),
                Value::Function(closure) => self.closures[closure].trace(visit),
                Value::Variable(variable) => self.variables[variable].trace(visit),
                Value::Coroutine(coroutine) => self.coroutines[coroutine].trace(visit),
                Value::Channel(channel) => self.channels[channel].trace(visit),
                _ => {}
            }
        }
        self.mark_buffers();
        self.last_found.set(None);
        let stats = self.sweep(shrink);
        self.unshared.forget_freed(&self.stamps.lists);
        self.memory.recount(&stats, outside);
        stats.freed
    }

    fn mark_buffers(&mut self) {
        let AllStamps {
            strings, buffers, ..
        } = &mut self.stamps;
        for buffer in buffers.made_in::<super::Buffer>(self.epoch) {
            buffers.mark(buffer);
        }
        for buffer in self.strings.marked(strings).filter_map(super::Str::buffer) {
            buffers.mark(buffer);
        }
    }
}
