//! The arithmetic operators.

use num_bigint::BigInt;
use toolbound_syntax::internal::BinaryOp;

use super::Vm;
use crate::hints;
use crate::unwind::{Result, Unwind};
use crate::value::Value;

/// Runs `$then` with the result of an operator, if both operands and the result are machine
/// numbers. Each case has its own copy of `$then`, which keeps the inner loop free of merging
/// jumps.
macro_rules! on_small_numbers {
    ($op:expr, $a:expr, $b:expr, |$result:ident| $then:expr) => {{
        use $crate::machine::arithmetic::{as_small_float, on_floats, on_ints};
        let (a, b) = ($a, $b);
        if let (Value::Int(a), Value::Int(b)) = (a, b) {
            if let Some($result) = on_ints($op, a, b).map(Value::Int) {
                $then
            }
            std::hint::cold_path();
        } else if let (Value::Float(a), Value::Float(b)) = (a, b) {
            if let Some($result) = on_floats($op, a.get(), b.get()).map(Value::from) {
                $then
            }
            std::hint::cold_path();
        } else {
            std::hint::cold_path();
            if let Some((a, b)) = as_small_float(a).zip(as_small_float(b))
                && let Some($result) = on_floats($op, a, b).map(Value::from)
            {
                $then
            }
        }
    }};
}
pub(super) use on_small_numbers;

/// Runs `$then` with the order of two numbers, if machine arithmetic gives it exactly.
macro_rules! order_of_small_numbers {
    ($a:expr, $b:expr, |$order:ident| $then:expr) => {{
        use $crate::machine::arithmetic::as_exact_float;
        let (a, b) = ($a, $b);
        if let (Value::Int(a), Value::Int(b)) = (a, b) {
            let $order = Some(a.cmp(&b));
            $then
        }
        std::hint::cold_path();
        if let Some((a, b)) = as_exact_float(a).zip(as_exact_float(b)) {
            let $order = a.partial_cmp(&b);
            $then
        }
    }};
}
pub(super) use order_of_small_numbers;

#[inline(always)]
pub(super) fn as_small_float(value: Value) -> Option<f64> {
    match value {
        Value::Float(float) => Some(float.get()),
        Value::Int(int) => Some(int as f64),
        _ => None,
    }
}

#[inline(always)]
pub(super) fn as_exact_float(value: Value) -> Option<f64> {
    const SPARE_BITS: u32 = i64::BITS - f64::MANTISSA_DIGITS;
    match value {
        Value::Int(int) if int << SPARE_BITS >> SPARE_BITS != int => None,
        _ => as_small_float(value),
    }
}

/// `None` on overflow or a zero divisor. Division rounds down.
#[inline(always)]
pub(super) fn on_ints(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    let rounds_up = |remainder: i64| remainder != 0 && (remainder < 0) != (b < 0);
    // Most operands are small and not negative. Those need no rounding, and processors divide
    // 32 bits faster than 64.
    let narrow = if (a | b) >> 32 == 0 {
        Some((a as u32, b as u32))
    } else {
        None
    };
    match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Subtract => a.checked_sub(b),
        BinaryOp::Multiply => a.checked_mul(b),
        BinaryOp::Divide if let Some((a, b @ 1..)) = narrow => Some((a / b).into()),
        BinaryOp::Divide => Some(a.checked_div(b)? - i64::from(rounds_up(a % b))),
        _ if let Some((a, b @ 1..)) = narrow => Some((a % b).into()),
        _ => a.checked_rem(b).map(|remainder| {
            if rounds_up(remainder) {
                remainder + b
            } else {
                remainder
            }
        }),
    }
}

/// `None` for a zero divisor. A remainder takes the divisor's sign.
#[inline(always)]
pub(super) fn on_floats(op: BinaryOp, a: f64, b: f64) -> Option<f64> {
    match op {
        BinaryOp::Add => Some(a + b),
        BinaryOp::Subtract => Some(a - b),
        BinaryOp::Multiply => Some(a * b),
        _ if b == 0.0 => None,
        BinaryOp::Divide => Some(a / b),
        _ => Some(float_remainder(a, b)),
    }
}

#[inline(never)]
fn float_remainder(a: f64, b: f64) -> f64 {
    // A number without a suffix is a float, so whole ones are the usual case, and `fmod` is slow.
    let whole = Value::from(a).as_whole().zip(Value::from(b).as_whole());
    let remainder = whole
        .and_then(|(a, b)| a.checked_rem(b))
        .map_or_else(|| a % b, |remainder| remainder as f64);
    if remainder == 0.0 {
        0f64.copysign(b)
    } else if (remainder < 0.0) != (b < 0.0) {
        remainder + b
    } else {
        remainder
    }
}

impl Vm<'_> {
    /// `a op b`, for one of `+ - * / %`.
    pub(crate) fn arithmetic(&mut self, op: BinaryOp, a: Value, b: Value) -> Result<Value> {
        on_small_numbers!(op, a, b, |result| return Ok(result));
        match (op, a, b) {
            _ if a.is_int() && b.is_int() => match (op, b) {
                (BinaryOp::Divide | BinaryOp::Modulo, Value::Int(0)) => Err(by_zero("Integer", op)),
                _ => self.big_arithmetic(op, a, b),
            },
            (BinaryOp::Add, Value::Str(a), Value::Str(b)) => self.concatenate(a, b),
            (BinaryOp::Add, Value::List(a), Value::List(b)) => self.join_lists(a, b),
            (BinaryOp::Add, Value::Bytes(a), Value::Bytes(b)) => self.join_bytes(a, b),
            (BinaryOp::Multiply, Value::Str(text), count)
            | (BinaryOp::Multiply, count, Value::Str(text))
                if count.is_int() =>
            {
                self.repeat_string(text, self.repeat_count(count))
            }
            (BinaryOp::Multiply, Value::List(list), count)
            | (BinaryOp::Multiply, count, Value::List(list))
                if count.is_int() =>
            {
                self.repeat_list(list, self.repeat_count(count))
            }
            _ => match self.as_float(a).zip(self.as_float(b)) {
                Some((a, b)) => on_floats(op, a, b)
                    .map(Value::from)
                    .ok_or_else(|| by_zero("Float", op)),
                None => Err(self.mismatch(op, a, b)),
            },
        }
    }

    pub(crate) fn negate(&mut self, value: Value) -> Result<Value> {
        match value {
            Value::Float(float) => Ok((-float.get()).into()),
            _ if value.is_int() => self.arithmetic(BinaryOp::Subtract, Value::Int(0), value),
            _ => Err(self.wrong_type(
                &format!("Cannot negate {}", self.type_name(value)),
                value,
                None,
            )),
        }
    }

    /// Any number as a float; an int beyond their range is infinite.
    pub(crate) fn as_float(&self, value: Value) -> Option<f64> {
        match value {
            Value::BigInt(big) => Some(super::bigint::to_float(&self.heap.bigs[big])),
            _ => as_small_float(value),
        }
    }

    fn repeat_count(&self, count: Value) -> usize {
        match count {
            Value::Int(count) => count.max(0) as usize,
            Value::BigInt(big) if *self.heap.bigs[big] > BigInt::ZERO => usize::MAX,
            _ => 0,
        }
    }

    pub(super) fn mismatch(&self, op: BinaryOp, a: Value, b: Value) -> Unwind {
        let verb = match op {
            BinaryOp::Add => "add",
            BinaryOp::Subtract => "subtract",
            BinaryOp::Multiply => "multiply",
            BinaryOp::Divide => "divide",
            BinaryOp::Modulo => "modulo",
            _ => "compare",
        };
        let (left, right) = (self.type_name(a), self.type_name(b));
        let suspect = if left == super::ERROR.name { a } else { b };
        self.wrong_type(
            &format!("Cannot {verb} {left} and {right}"),
            suspect,
            hints::operands(op, left, right),
        )
    }
}

fn by_zero(number: &str, op: BinaryOp) -> Unwind {
    let operation = if op == BinaryOp::Divide {
        "division"
    } else {
        "modulo"
    };
    Unwind::error("math", format!("{number} {operation} by zero"))
}
