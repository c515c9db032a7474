//! Equality and order, at any depth.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::FromPrimitive;
use toolbound_syntax::internal::BinaryOp;

use super::Vm;
use super::arithmetic::order_of_small_numbers;
use crate::cost;
use crate::heap::{List, Map, Ref};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

/// The containers that a walk is inside, outermost first, each with the walk's place in it.
pub(super) struct Path<T>(Vec<(T, usize)>);

impl<T: PartialEq + Copy> Path<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn enter(&mut self, vm: &mut Vm, container: T) -> Result<()> {
        // Brent's cycle test. Compare with the container at the last depth that is a power of two:
        // once those depths are further apart than a cycle is long, the walk meets it again.
        if self
            .0
            .len()
            .checked_ilog2()
            .is_some_and(|power| self.0[(1 << power) - 1].0 == container)
        {
            return Err(Unwind::error("runtime", "Value contains itself")
                .hint("a cyclic value cannot be printed or compared"));
        }
        vm.push_to(&mut self.0, (container, 0))
    }

    pub(super) fn innermost(&mut self) -> Option<&mut (T, usize)> {
        self.0.last_mut()
    }

    pub(super) fn leave(&mut self) {
        self.0.pop();
    }

    pub(super) fn free(self, vm: &mut Vm) {
        vm.free(self.0);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Pair {
    Lists(Ref<List>, Ref<List>),
    Maps(Ref<Map>, Ref<Map>),
}

impl Vm<'_> {
    /// `a == b`
    pub(crate) fn equal(&mut self, a: Value, b: Value) -> Result<bool> {
        if !matches!(a, Value::List(_) | Value::Map(_)) {
            return self.shallow_equal(a, b);
        }
        let mut path = Path::new();
        let equal = self.deep_equal(a, b, &mut path);
        path.free(self);
        equal
    }

    fn deep_equal(&mut self, mut a: Value, mut b: Value, path: &mut Path<Pair>) -> Result<bool> {
        loop {
            self.pay(cost::COMPARE_VALUE)?;
            match (a, b) {
                _ if !self.shallow_equal(a, b)? => return Ok(false),
                (Value::List(a), Value::List(b)) if a != b => {
                    path.enter(self, Pair::Lists(a, b))?
                }
                (Value::Map(a), Value::Map(b)) if a != b => path.enter(self, Pair::Maps(a, b))?,
                _ => {}
            }
            (a, b) = loop {
                let Some((pair, cursor)) = path.innermost() else {
                    return Ok(true);
                };
                match *pair {
                    Pair::Lists(a, b) if *cursor < self.heap.lists[a].len() => {
                        *cursor += 1;
                        break (
                            self.heap.lists[a][*cursor - 1],
                            self.heap.lists[b][*cursor - 1],
                        );
                    }
                    Pair::Maps(a, b)
                        if let Some((key, value)) = self.heap.maps[a].next_entry(cursor) =>
                    {
                        let Some(other) = self.get(b, key)? else {
                            return Ok(false);
                        };
                        break (value, other);
                    }
                    _ => path.leave(),
                }
            };
        }
    }

    /// For two lists or two maps, only whether they are the same size.
    fn shallow_equal(&self, a: Value, b: Value) -> Result<bool> {
        Ok(match (a, b) {
            (Value::Nil, Value::Nil)
            | (Value::True, Value::True)
            | (Value::False, Value::False) => true,
            (Value::Str(a), Value::Str(b)) => {
                self.same_bytes(self.heap.str(a).as_bytes(), self.heap.str(b).as_bytes())?
            }
            (Value::Bytes(a), Value::Bytes(b)) => {
                self.same_bytes(&self.heap.bytes[a], &self.heap.bytes[b])?
            }
            (Value::List(a), Value::List(b)) => {
                self.heap.lists[a].len() == self.heap.lists[b].len()
            }
            (Value::Map(a), Value::Map(b)) => self.heap.maps[a].len() == self.heap.maps[b].len(),
            (Value::Record(a), Value::Record(b)) if a == b => true,
            (Value::Function(a), Value::Function(b)) => a == b,
            (Value::Native(a), Value::Native(b)) => a == b,
            (Value::Coroutine(a), Value::Coroutine(b)) => a == b,
            (Value::Channel(a), Value::Channel(b)) => a == b,
            (Value::Module(a), Value::Module(b)) => a == b,
            _ => self.order_by_number(a, b)? == Some(Some(Ordering::Equal)),
        })
    }

    fn same_bytes(&self, a: &[u8], b: &[u8]) -> Result<bool> {
        if a.len() != b.len() {
            return Ok(false);
        }
        self.pay_for_bytes(a.len())?;
        Ok(a == b)
    }

    /// The order that `<` uses: `None` if NaN decides it, and an error for types that have none.
    pub(crate) fn order(&mut self, left: Value, right: Value) -> Result<Option<Ordering>> {
        let mut a = left;
        let mut b = right;
        while let (Value::List(x), Value::List(y)) = (a, b) {
            let lengths = (self.heap.lists[x].len(), self.heap.lists[y].len());
            let mut position = 0;
            (a, b) = loop {
                if position == lengths.0.min(lengths.1) {
                    return Ok(Some(lengths.0.cmp(&lengths.1)));
                }
                let items = (self.heap.lists[x][position], self.heap.lists[y][position]);
                self.pay(1)?;
                if !self.equal(items.0, items.1)? {
                    break items;
                }
                position += 1;
            };
        }
        if let (Value::Str(a), Value::Str(b)) = (a, b) {
            let a = self.heap.str(a);
            let b = self.heap.str(b);
            self.pay_for_bytes(a.len().min(b.len()))?;
            return Ok(Some(a.cmp(b)));
        }
        if let (Value::Bytes(a), Value::Bytes(b)) = (a, b) {
            return Ok(Some(self.bytes(a)?.cmp(&self.bytes(b)?)));
        }
        self.order_by_number(a, b)?
            .ok_or_else(|| self.mismatch(BinaryOp::Less, left, right))
    }

    /// The order of two numbers, or of two records of a class that is ordered by one.
    fn order_by_number(&self, mut a: Value, mut b: Value) -> Result<Option<Option<Ordering>>> {
        if let (Value::Record(x), Value::Record(y)) = (a, b)
            && self.type_name(a) == self.type_name(b)
            && let Some(field) = self.class(x).and_then(|class| class.ordered_by)
        {
            (a, b) = self
                .field(x, field)?
                .zip(self.field(y, field)?)
                .unwrap_or_default();
        }
        order_of_small_numbers!(a, b, |order| return Ok(Some(order)));
        if !a.is_number() || !b.is_number() {
            return Ok(None);
        }
        // One of the two is an int beyond 2^53. A float that is near it has no fraction, so
        // comparing both as ints is exact. NaN and the infinities have no int, and are compared as
        // floats.
        let exact = |value: Value| match value {
            Value::Float(float) => Ok(BigInt::from_f64(float.get()).map(Into::into)),
            _ => self.as_big(value),
        };
        let beyond_ints = |value: Value| {
            if value.is_int() {
                0.0
            } else {
                self.as_float(value).unwrap_or_default()
            }
        };
        Ok(Some(match exact(a)?.zip(exact(b)?) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => beyond_ints(a).partial_cmp(&beyond_ints(b)),
        }))
    }
}
