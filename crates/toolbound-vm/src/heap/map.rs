//! Maps that keep the order of insertion.

use hashbrown::HashTable;
use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::{Extent, Growable, Heap, Object, Ref, Str, block};
use crate::cost;
use crate::value::Value;

/// Up to this many entries, comparing each hash is quicker and smaller than a table.
const UNINDEXED: usize = 8;

/// The most that the table takes for an entry: a position and a control byte, at its emptiest.
const INDEX_BYTES: usize = 12;

#[derive(Default, Clone)]
pub(crate) struct Map {
    /// A deleted entry stays, with [`Value::Unset`] as its key, until the map is compacted.
    entries: Vec<Entry>,
    index: HashTable<u32>,
    deleted: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    key: Value,
    value: Value,
    hash: u32,
}

/// The last string that was found in a map. Reading an absent key throws, so scripts test for a
/// key, read it and write it back; this makes those three one search.
#[derive(Clone, Copy)]
pub(super) struct LastLookup {
    map: Ref<Map>,
    key: Ref<Str>,
    position: usize,
}

/// The table uses both ends of a 64-bit hash.
#[inline(always)]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Map {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.entries.len() - self.deleted
    }

    #[inline(always)]
    pub(crate) fn value(&self, position: usize) -> Value {
        self.entries[position].value
    }

    #[inline(always)]
    pub(crate) fn set_value(&mut self, position: usize, value: Value) {
        self.entries[position].value = value;
    }

    /// The first entry from `cursor` on, which then moves past it.
    pub(crate) fn next_entry(&self, cursor: &mut usize) -> Option<(Value, Value)> {
        loop {
            let entry = self.entries.get(*cursor)?;
            *cursor += 1;
            if !matches!(entry.key, Value::Unset) {
                return Some((entry.key, entry.value));
            }
        }
    }

    /// The keys among the first `count` entries.
    pub(crate) fn first_keys(&self, count: usize) -> impl Iterator<Item = Value> {
        self.entries.iter().take(count).map(|entry| entry.key)
    }

    /// A deleted entry's value is nil.
    pub(crate) fn value_mut(&mut self, position: usize) -> Option<&mut Value> {
        self.entries.get_mut(position).map(|entry| &mut entry.value)
    }

    /// Adds a key that is not there yet.
    pub(crate) fn append(&mut self, hash: u32, key: Value, value: Value) {
        self.entries.push(Entry { key, value, hash });
        match self.entries.len() {
            ..=UNINDEXED => {}
            len if len == UNINDEXED + 1 => {
                for position in 0..len {
                    self.add_to_index(position);
                }
            }
            len => self.add_to_index(len - 1),
        }
    }

    fn add_to_index(&mut self, position: usize) {
        let hash_at = |position: &u32| spread(self.entries[*position as usize].hash);
        self.index
            .insert_unique(hash_at(&(position as u32)), position as u32, hash_at);
    }

    fn delete(&mut self, position: usize) -> Value {
        let entry = &mut self.entries[position];
        entry.key = Value::Unset;
        let value = std::mem::take(&mut entry.value);
        self.deleted += 1;
        // Deleting and adding one key again and again leaves a run of equal hashes, so take the
        // position out of the table now and not only when compacting.
        if let Ok(listed) = self
            .index
            .find_entry(spread(entry.hash), |&other| other as usize == position)
        {
            listed.remove();
        }
        if self.deleted > self.len() {
            for entry in std::mem::take(self).entries {
                if !matches!(entry.key, Value::Unset) {
                    self.append(entry.hash, entry.key, entry.value);
                }
            }
        }
        value
    }

    #[inline(always)]
    fn find(&self, hash: u32, is_key: impl Fn(Value) -> bool) -> Option<usize> {
        let matches = |entry: &Entry| entry.hash == hash && is_key(entry.key);
        if self.entries.len() <= UNINDEXED {
            return self.entries.iter().position(matches);
        }
        let found = self.index.find(spread(hash), |&position| {
            matches(&self.entries[position as usize])
        });
        found.map(|&position| position as usize)
    }
}

impl Growable for Map {
    fn extent(&self) -> Extent {
        Extent {
            item_size: size_of::<Entry>() + INDEX_BYTES,
            ..self.entries.extent()
        }
    }

    fn widen(&mut self, additional: usize) {
        self.entries.widen(additional);
    }
}

impl Object for Map {
    fn footprint(&self) -> usize {
        self.entries.bytes() + block(self.index.allocation_size())
    }

    fn trace(&self, mut visit: impl FnMut(Value)) {
        for entry in &self.entries {
            visit(entry.key);
            visit(entry.value);
        }
    }
}

/// A numeric key that is not an `i64`, in a form that is the same for all numbers that are equal.
#[derive(PartialEq, Hash)]
enum NonI64Key {
    Huge(super::Big),
    Bits(u64),
}

impl Heap {
    /// The position of a key that is in `map` and is too short to cost a step.
    #[inline(always)]
    pub(crate) fn find_fast(&self, map: Ref<Map>, key: Value) -> Option<usize> {
        match (self.last_found.get(), key) {
            (Some(last), Value::Str(key)) if last.map == map && last.key == key => {
                Some(last.position)
            }
            _ => self.find_short(map, key),
        }
    }

    #[inline(never)]
    fn find_short(&self, map: Ref<Map>, key: Value) -> Option<usize> {
        match key {
            Value::Str(string) => {
                let text = self.str(string);
                if text.len() >= cost::BYTES_PER_STEP {
                    return None;
                }
                let position = self.locate_text(map, string, text).1?;
                self.last_found.set(Some(LastLookup {
                    map,
                    key: string,
                    position,
                }));
                Some(position)
            }
            _ => self.locate_whole(map, key.as_whole()?).1,
        }
    }

    pub(crate) fn delete(&mut self, map: Ref<Map>, position: usize) -> Value {
        self.last_found.set(None);
        self.maps[map].delete(position)
    }

    /// The hash of `key` and its position in `map`, or `None` if it cannot be a key.
    pub(crate) fn locate(&self, map: Ref<Map>, key: Value) -> Option<(u32, Option<usize>)> {
        match (key, key.as_whole()) {
            (Value::Str(string), _) => Some(self.locate_text(map, string, self.str(string))),
            (_, Some(whole)) => Some(self.locate_whole(map, whole)),
            _ => self.locate_non_i64(&self.maps[map], key),
        }
    }

    #[inline(always)]
    fn locate_text(&self, map: Ref<Map>, key: Ref<Str>, text: &str) -> (u32, Option<usize>) {
        let hash = self.hash_str(key, text);
        let is_key =
            |other| matches!(other, Value::Str(other) if other == key || self.str(other) == text);
        (hash, self.maps[map].find(hash, is_key))
    }

    #[inline(always)]
    fn locate_whole(&self, map: Ref<Map>, key: i64) -> (u32, Option<usize>) {
        let hash = self.hasher.hash_one(key) as u32;
        (
            hash,
            self.maps[map].find(hash, |other| other.as_whole() == Some(key)),
        )
    }

    #[cold]
    fn locate_non_i64(&self, map: &Map, key: Value) -> Option<(u32, Option<usize>)> {
        let key = self.non_i64_key(key)?;
        let hash = self.hasher.hash_one(&key) as u32;
        Some((
            hash,
            map.find(hash, |other| self.non_i64_key(other).as_ref() == Some(&key)),
        ))
    }

    fn non_i64_key(&self, key: Value) -> Option<NonI64Key> {
        match key {
            Value::BigInt(big) => Some(NonI64Key::Huge(self.bigs[big].clone())),
            Value::Float(float) => {
                if float.get().fract() == 0.0
                    && let Some(whole) = BigInt::from_f64(float.get())
                {
                    return Some(NonI64Key::Huge(whole.into()));
                }
                Some(NonI64Key::Bits(float.get().to_bits()))
            }
            _ => None,
        }
    }
}
