//! Lists and maps.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::mem::discriminant;

use limits_core::internal::fixed::vm::SPELLING_CANDIDATES;
use num_bigint::BigInt;
use num_traits::FromPrimitive;
use toolbound_syntax::internal::BinaryOp;

use super::Vm;
use crate::cost;
use crate::heap::{List, Map, Object, Record, Ref, Unshared};
use crate::hints;
use crate::unwind::{FatalError, Result, Unwind};
use crate::value::Value;

/// What [`Vm::copy`] holds for each container that it has met, in a table that may be half empty.
const COPY_BOOKKEEPING: usize = 128;

impl Vm<'_> {
    /// A new list that takes over a buffer which was made with [`grow`](Self::grow) or
    /// [`push_to`](Self::push_to), or [reserved](Self::reserve).
    #[inline]
    pub(crate) fn list_from(&mut self, items: Vec<Value>) -> Result<Value> {
        self.pay(1 + items.len() / cost::LIST_ITEMS_PER_STEP)?;
        self.store_reserved(items).map(Value::List)
    }

    /// The list in `value`, or a `type` error with this message.
    pub(crate) fn expect_list(&self, value: Value, message: &str) -> Result<Ref<List>> {
        match value {
            Value::List(list) => Ok(list),
            _ => Err(self.wrong_type(message, value, None)),
        }
    }

    pub(crate) fn list_len(&self, list: Ref<List>) -> usize {
        self.heap.lists[list].len()
    }

    /// One item, for one step.
    #[inline]
    pub(crate) fn item(&self, list: Ref<List>, position: usize) -> Result<Option<Value>> {
        self.pay(1)?;
        Ok(self.heap.lists[list].get(position).copied())
    }

    /// A builtin's own copy of the items.
    pub(crate) fn items(&mut self, list: Ref<List>) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        let count = self.list_len(list);
        self.grow(&mut items, count)?;
        items.extend_from_slice(&self.heap.lists[list]);
        Ok(items)
    }

    /// The builtin `push`.
    pub(crate) fn push_checked(&mut self, list: Value, item: Value) -> Result<Value> {
        let handle = self.expect_list(list, "push(list, value) expects a list")?;
        self.make_room_in(1, |vm| &mut vm.heap.lists[handle])?;
        self.heap.lists[handle].push(item);
        Ok(list)
    }

    /// Removes the last item. The collector can no longer reach it, so use it before allocating.
    pub(crate) fn pop(&mut self, list: Ref<List>) -> Option<Value> {
        self.heap.lists[list].pop()
    }

    pub(super) fn join_lists(&mut self, a: Ref<List>, b: Ref<List>) -> Result<Value> {
        let mut items = Vec::new();
        let count = self.list_len(a) + self.list_len(b);
        // Reading and writing an item take about one step together.
        self.list_join_steps += count as u64;
        self.grow(&mut items, count)?;
        items.extend_from_slice(&self.heap.lists[a]);
        items.extend_from_slice(&self.heap.lists[b]);
        self.list_from(items)
    }

    /// `list + addend`, where the result is stored only in the variable that `list` came from.
    pub(super) fn append(&mut self, list: Value, addend: Value) -> Result<Value> {
        let (Value::List(a), Value::List(b)) = (list, addend) else {
            return self.arithmetic(BinaryOp::Add, list, addend);
        };
        let added = self.list_len(b);
        let result = if self.heap.unshared.finish_append(a) {
            self.pay(added)?;
            self.make_room_in(added, |vm| &mut vm.heap.lists[a])?;
            for position in 0..added {
                let item = self.heap.lists[b][position];
                self.heap.lists[a].push(item);
            }
            list
        } else {
            self.join_lists(a, b)?
        };
        if let Value::List(result) = result
            && self.list_len(result) >= Unshared::SHORTEST
        {
            self.heap.unshared.add(result);
        }
        Ok(result)
    }

    pub(super) fn repeat_list(&mut self, list: Ref<List>, count: usize) -> Result<Value> {
        let mut items = Vec::new();
        let len = self.list_len(list).saturating_mul(count);
        self.grow(&mut items, len)?;
        items.extend(self.heap.lists[list].iter().cycle().take(len));
        self.list_from(items)
    }

    /// The start, end and stride that the arguments of `range` stand for, as ints.
    pub(super) fn range_bounds(&mut self, arguments: [Value; 3]) -> Result<[Value; 3]> {
        let mut bounds = match arguments {
            [end, Value::Nil, Value::Nil] => [Value::Int(0), end, Value::Int(1)],
            [start, end, Value::Nil] => [start, end, Value::Int(1)],
            all => all,
        };
        for bound in bounds.iter_mut().filter(|bound| !bound.is_int()) {
            let refusal = |vm: &Self| vm.wrong_type("range() expects finite numbers", *bound, None);
            let float = self.as_float(*bound).ok_or_else(|| refusal(self))?.trunc();
            *bound = match Value::from(float).as_whole() {
                Some(whole) => Value::Int(whole),
                None => self.int_from(BigInt::from_f64(float).ok_or_else(|| refusal(self))?)?,
            };
        }
        Ok(bounds)
    }

    /// The builtin `range`.
    pub(crate) fn range(&mut self, first: Value, second: Value, third: Value) -> Result<Value> {
        let [mut next, end, stride] = self.range_bounds([first, second, third])?;
        if self.order(stride, Value::Int(0))? == Some(Ordering::Equal) {
            return self.error_value("value_error", "range() step cannot be zero");
        }
        // Division rounds down, so this is minus the count.
        let span = self.arithmetic(BinaryOp::Subtract, next, end)?;
        let count = match self.arithmetic(BinaryOp::Divide, span, stride)? {
            Value::Int(count) => count.min(0).unsigned_abs() as usize,
            huge if self.order(huge, Value::Int(0))? == Some(Ordering::Less) => {
                return Err(FatalError::Memory.into());
            }
            _ => 0,
        };
        let mut items = Vec::new();
        self.grow(&mut items, count)?;
        for _ in 0..count {
            self.pay(1)?;
            items.push(next);
            next = self.arithmetic(BinaryOp::Add, next, stride)?;
        }
        self.list_from(items)
    }

    pub(crate) fn new_map(&mut self) -> Result<Ref<Map>> {
        self.pay(cost::NEW_MAP)?;
        self.store(Map::default())
    }

    /// A new map with these string keys.
    pub(crate) fn map_of(&mut self, entries: &[(&str, Value)]) -> Result<Value> {
        let map = self.new_map()?;
        self.make_room_in(entries.len(), |vm| &mut vm.heap.maps[map])?;
        for &(key, value) in entries {
            let key = self.string(key)?;
            self.insert(map, key, value)?;
        }
        Ok(Value::Map(map))
    }

    /// The map in `value`, or a `type` error with this message.
    pub(crate) fn expect_map(&self, value: Value, message: &str) -> Result<Ref<Map>> {
        match value {
            Value::Map(map) => Ok(map),
            _ => Err(self.wrong_type(message, value, hints::not_a_map(self.type_name(value)))),
        }
    }

    pub(crate) fn map_len(&self, map: Ref<Map>) -> usize {
        self.heap.maps[map].len()
    }

    /// A builtin's own copy of the values.
    pub(crate) fn map_values(&mut self, map: Ref<Map>) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        self.grow(&mut values, self.map_len(map))?;
        let mut cursor = 0;
        while let Some((_, value)) = self.heap.maps[map].next_entry(&mut cursor) {
            values.push(value);
        }
        Ok(values)
    }

    /// The next key and value, for one step. Start with a `cursor` of zero.
    pub(crate) fn entry(
        &self,
        map: Ref<Map>,
        cursor: &mut usize,
    ) -> Result<Option<(Value, Value)>> {
        let start = *cursor;
        let entry = self.heap.maps[map].next_entry(cursor);
        self.pay(*cursor - start)?;
        Ok(entry)
    }

    /// The hash of `key` and its position, paid for by the key's size.
    #[inline(always)]
    fn locate(&self, map: Ref<Map>, key: Value) -> Result<(u32, Option<usize>)> {
        let size = match key {
            Value::Str(string) => self.byte_len(string),
            Value::BigInt(big) => self.heap.bigs[big].footprint(),
            _ => 0,
        };
        self.pay_for_bytes(size)?;
        self.heap
            .locate(map, key)
            .ok_or_else(|| self.wrong_type("Map keys must be strings or numbers", key, None))
    }

    #[inline]
    pub(crate) fn get(&self, map: Ref<Map>, key: Value) -> Result<Option<Value>> {
        self.pay(1)?;
        match self.heap.find_fast(map, key) {
            Some(position) => Ok(Some(self.heap.maps[map].value(position))),
            None => self.look_up(map, key),
        }
    }

    fn look_up(&self, map: Ref<Map>, key: Value) -> Result<Option<Value>> {
        Ok(self
            .locate(map, key)?
            .1
            .map(|position| self.heap.maps[map].value(position)))
    }

    pub(crate) fn insert(&mut self, map: Ref<Map>, key: Value, value: Value) -> Result<()> {
        self.pay(1)?;
        self.assign(map, key, value)
    }

    fn assign(&mut self, map: Ref<Map>, key: Value, value: Value) -> Result<()> {
        match self.locate(map, key)? {
            (_, Some(position)) => self.heap.maps[map].set_value(position, value),
            (hash, None) => {
                // The table keeps positions in 32 bits, and as many entries may be deleted as not.
                i32::try_from(self.map_len(map)).map_err(|_| FatalError::Memory)?;
                self.pay(cost::ADD_OR_DELETE_KEY)?;
                self.make_room_in(1, |vm| &mut vm.heap.maps[map])?;
                self.heap.maps[map].append(hash, key, value);
            }
        }
        Ok(())
    }

    /// Removes a key and gives its value. The collector can no longer reach that value, so use it
    /// before allocating.
    pub(crate) fn delete(&mut self, map: Ref<Map>, key: Value) -> Result<Option<Value>> {
        self.pay(cost::ADD_OR_DELETE_KEY)?;
        Ok(self
            .locate(map, key)?
            .1
            .map(|position| self.heap.delete(map, position)))
    }

    /// The builtin `len`.
    pub(crate) fn length(&mut self, value: Value) -> Result<Value> {
        Ok(Value::from(match value {
            Value::Str(string) => self.char_count(string)?,
            Value::List(list) => self.list_len(list),
            Value::Map(map) => self.map_len(map),
            Value::Bytes(bytes) => self.heap.bytes[bytes].len(),
            _ => {
                return Err(self.wrong_type(
                    "len(x) expects string, list, or map",
                    value,
                    hints::not_a_map(self.type_name(value)),
                ));
            }
        }))
    }

    /// `container[index]`
    #[inline(never)]
    pub(crate) fn index(&mut self, container: Value, index: Value) -> Result<Value> {
        match container {
            Value::Map(map) => match self.look_up(map, index)? {
                Some(value) => Ok(value),
                None => Err(self.missing_key(map, index)?),
            },
            Value::Str(string) => self.char_at(string, index),
            Value::List(list) => {
                let position = self.position_in("List", self.list_len(list), index)?;
                Ok(self.heap.lists[list][position])
            }
            _ => {
                let hint = hints::indexing(self.type_name(container));
                Err(self.wrong_type(
                    "Indexing is only supported on lists, maps, and strings",
                    container,
                    hint,
                ))
            }
        }
    }

    /// `container[index] = value`
    #[inline(never)]
    pub(crate) fn set_index(&mut self, container: Value, index: Value, value: Value) -> Result<()> {
        match container {
            Value::Map(map) => self.assign(map, index, value),
            Value::List(list) => {
                let position = self.position_in("List", self.list_len(list), index)?;
                self.heap.lists[list][position] = value;
                Ok(())
            }
            _ => {
                let hint = hints::indexing(self.type_name(container));
                Err(self.wrong_type(
                    "Index assignment is only supported on lists and maps",
                    container,
                    hint,
                ))
            }
        }
    }

    #[inline]
    pub(super) fn position_in(
        &mut self,
        sequence: &str,
        len: usize,
        index: Value,
    ) -> Result<usize> {
        match index
            .as_whole()
            .and_then(|whole| usize::try_from(whole).ok())
        {
            Some(position) if position < len => Ok(position),
            _ => Err(self.bad_index(sequence, len, index)?),
        }
    }

    #[cold]
    fn bad_index(&mut self, sequence: &str, len: usize, index: Value) -> Result<Unwind> {
        let Some(float) = self
            .as_float(index)
            .filter(|float| index.is_int() || float.fract() == 0.0)
        else {
            let hint = "a position is a whole number; `/` on ints, as in `n / 2i`, rounds down";
            return Ok(Unwind::error("index", "List index must be an integer").hint(hint));
        };
        let shown = if index.is_int() {
            self.excerpt(index)?
        } else {
            format!("{float:.0}")
        };
        let hint = if float < 0.0 {
            "positions are never negative; the last is `len(x) - 1i`".to_owned()
        } else {
            format!("its length is {len}, and positions start at 0")
        };
        Ok(Unwind::error("index", format!("{sequence} index out of range: {shown}")).hint(hint))
    }

    #[cold]
    fn missing_key(&mut self, map: Ref<Map>, key: Value) -> Result<Unwind> {
        let message = format!("Missing map key: {}", self.excerpt(key)?);
        let text = |key| {
            if let Value::Str(string) = key {
                Some(self.heap.str(string))
            } else {
                None
            }
        };
        let keys = self.heap.maps[map]
            .first_keys(SPELLING_CANDIDATES)
            .filter_map(text);
        Ok(Unwind::error("key", message).hint(hints::missing_key(text(key), keys)))
    }

    /// A deep copy, in which what was shared or cyclic still is.
    pub(crate) fn copy(&mut self, value: Value) -> Result<Value> {
        let mut copies = HashMap::new();
        let mut unfinished = Vec::new();
        let mut copy_of = |vm: &mut Self,
                           unfinished: &mut Vec<Value>,
                           value: Value|
         -> Result<Value> {
            let id = match value {
                Value::List(list) => list.id(),
                Value::Map(map) => map.id(),
                Value::Record(record) => record.id(),
                Value::Function(_) | Value::Coroutine(_) | Value::Channel(_) | Value::Module(_) => {
                    let rule =
                        "a function, method, channel, coroutine or task has no meaningful copy";
                    return Err(Unwind::type_error(format!(
                        "copy(x) cannot copy a {}; {rule}",
                        vm.type_name(value)
                    )));
                }
                _ => return Ok(value),
            };
            if let Some(&copy) = copies.get(&(discriminant(&value), id)) {
                return Ok(copy);
            }
            let copy = vm.shallow_copy(value)?;
            copies.insert((discriminant(&value), id), copy);
            vm.push_to(unfinished, copy)?;
            Ok(copy)
        };
        let root = copy_of(self, &mut unfinished, value)?;
        while let Some(copy) = unfinished.pop() {
            let mut position = 0;
            while let Some(&mut original) = self.content_mut(copy, position) {
                let inner = copy_of(self, &mut unfinished, original)?;
                if let Some(slot) = self.content_mut(copy, position) {
                    *slot = inner;
                }
                position += 1;
            }
        }
        Ok(root)
    }

    fn shallow_copy(&mut self, container: Value) -> Result<Value> {
        let (count, footprint) = match container {
            Value::List(list) => (self.list_len(list), self.heap.lists[list].footprint()),
            Value::Map(map) => (self.map_len(map), self.heap.maps[map].footprint()),
            Value::Record(record) => {
                let record = &self.heap.records[record];
                (record.fields.len(), record.footprint())
            }
            _ => (0, 0),
        };
        self.pay(cost::COPY_CONTAINER + count / cost::COPIED_VALUES_PER_STEP)?;
        self.reserve(footprint + COPY_BOOKKEEPING)?;
        match container {
            Value::List(list) => self
                .store_reserved(self.heap.lists[list].clone())
                .map(Value::List),
            Value::Map(map) => self
                .store_reserved(self.heap.maps[map].clone())
                .map(Value::Map),
            Value::Record(record) => self
                .store_reserved(Record::clone(&self.heap.records[record]))
                .map(Value::Record),
            _ => Ok(container),
        }
    }

    fn content_mut(&mut self, container: Value, position: usize) -> Option<&mut Value> {
        match container {
            Value::List(list) => self.heap.lists[list].get_mut(position),
            Value::Map(map) => self.heap.maps[map].value_mut(position),
            Value::Record(record) => self.heap.records[record].fields.get_mut(position),
            _ => None,
        }
    }
}
