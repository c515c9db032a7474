//! `std:math`

use std::cmp::Ordering;
use std::f64::consts::LN_2;

use limits_core::internal::fixed::vm::MOST_FIXED_DECIMALS;
use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed, ToPrimitive};
use toolbound_syntax::internal::BinaryOp;

use super::arguments::{for_message, whole};
use super::strings::trimmed;
use crate::cost;
use crate::heap::Big;
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Two, Zero};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule {
    source: "export let nan = math_nan()
             export let infinity = math_infinity()
             export let neg_infinity = math_neg_infinity()",
    ..StdModule::native(
        "math",
        &[
            Native::global("math_nan", Zero(|_| Ok(f64::NAN.into()))),
            Native::global("math_infinity", Zero(|_| Ok(f64::INFINITY.into()))),
            Native::global("math_neg_infinity", Zero(|_| Ok(f64::NEG_INFINITY.into()))),
            primitive!("math", "abs", One(abs)),
            primitive!("math", "min", Two(|vm, a, b| extreme(vm, &MIN, a, b))).optional(1),
            primitive!("math", "max", Two(|vm, a, b| extreme(vm, &MAX, a, b))).optional(1),
            primitive!(
                "math",
                "floor",
                One(|vm, x| to_int(vm, "math.floor(x)", x, f64::floor))
            ),
            primitive!(
                "math",
                "ceil",
                One(|vm, x| to_int(vm, "math.ceil(x)", x, f64::ceil))
            ),
            primitive!(
                "math",
                "round",
                One(|vm, x| to_int(vm, "math.round(x)", x, f64::round_ties_even))
            ),
            primitive!(
                "math",
                "to_int",
                One(|vm, x| to_int(vm, "math.to_int(n)", x, f64::trunc))
            ),
            primitive!(
                "math",
                "to_float",
                One(|vm, x| float(vm, "math.to_float(n)", x).map(Value::from))
            ),
            primitive!("math", "sqrt", One(sqrt)),
            primitive!("math", "log", Two(log)).optional(1),
            primitive!("math", "pow", Two(pow)),
            primitive!("math", "idiv", Two(idiv)),
            primitive!(
                "math",
                "random",
                Zero(|vm| Ok(vm.state::<fastrand::Rng>().f64().into()))
            ),
            primitive!("math", "parse_int", One(parse_int)),
            Native::member("parse_float", One(parse_float)),
            Native::member("to_fixed", Two(to_fixed)),
            primitive!("math", "is_int", One(|_, x| Ok(x.is_int().into()))),
            primitive!(
                "math",
                "is_float",
                One(|_, x| Ok(matches!(x, Value::Float(_)).into()))
            ),
            primitive!("math", "is_numeric", One(|_, x| Ok(x.is_number().into()))),
            primitive!(
                "math",
                "is_nan",
                One(|vm, x| classify(vm, "math.is_nan(x)", x, f64::is_nan))
            ),
            primitive!(
                "math",
                "is_inf",
                One(|vm, x| classify(vm, "math.is_inf(x)", x, f64::is_infinite))
            ),
            primitive!(
                "math",
                "is_finite",
                One(|vm, x| classify(vm, "math.is_finite(x)", x, f64::is_finite))
            ),
            primitive!(
                "math",
                "bit_and",
                Two(|vm, a, b| bitwise(vm, "bit_and", [a, b], |a, b| a & b, |a, b| a & b))
            ),
            primitive!(
                "math",
                "bit_or",
                Two(|vm, a, b| bitwise(vm, "bit_or", [a, b], |a, b| a | b, |a, b| a | b))
            ),
            primitive!(
                "math",
                "bit_xor",
                Two(|vm, a, b| bitwise(vm, "bit_xor", [a, b], |a, b| a ^ b, |a, b| a ^ b))
            ),
            primitive!("math", "bit_not", One(bit_not)),
            primitive!("math", "bit_lshift", Two(shift_left)),
            primitive!("math", "bit_rshift", Two(shift_right)),
        ],
    )
};

/// Decimal digits that always fit in an `i64`.
const SMALL_INT_DIGITS: usize = 18;

#[inline]
fn number(vm: &Vm, call: &str, value: Value) -> Result<f64> {
    vm.as_float(value).ok_or_else(|| {
        let hint = match value {
            Value::Str(_) => {
                Some("read text with `math.parse_int` or `math.parse_float`".to_owned())
            }
            _ => None,
        };
        vm.wrong_type(&format!("{call} expects a number"), value, hint)
    })
}

/// Like [`number`], but an int that no float can hold is an error.
#[inline]
fn float(vm: &Vm, call: &str, value: Value) -> Result<f64> {
    match number(vm, call, value)? {
        float if float.is_infinite() && value.is_int() => Err(Unwind::error(
            "runtime",
            "int too large to convert to float",
        )),
        float => Ok(float),
    }
}

fn abs(vm: &mut Vm, x: Value) -> Result<Value> {
    if number(vm, "math.abs(x)", x)?.is_sign_negative() {
        vm.negate(x)
    } else {
        Ok(x)
    }
}

/// What tells `min` and `max` apart.
struct Extreme {
    wanted: Ordering,
    of_two: &'static str,
    of_list: &'static str,
}

const MIN: Extreme = Extreme {
    wanted: Ordering::Less,
    of_two: "math.min(a, b)",
    of_list: "math.min(items)",
};
const MAX: Extreme = Extreme {
    wanted: Ordering::Greater,
    of_two: "math.max(a, b)",
    of_list: "math.max(items)",
};

/// The least or greatest of two numbers, or of the list `a`.
fn extreme(vm: &mut Vm, kind: &Extreme, a: Value, b: Value) -> Result<Value> {
    let (Value::List(items), Value::Nil) = (a, b) else {
        return pick(vm, kind.of_two, a, b, kind.wanted);
    };
    let Some(mut best) = vm.item(items, 0)? else {
        return Err(Unwind::error(
            "value",
            format!("{} expects a list that is not empty", kind.of_list),
        ));
    };
    for position in 0..vm.list_len(items) {
        let item = vm.item(items, position)?.unwrap_or_default();
        best = pick(vm, kind.of_list, best, item, kind.wanted)?;
    }
    Ok(best)
}

fn pick(vm: &mut Vm, call: &str, a: Value, b: Value, wanted: Ordering) -> Result<Value> {
    number(vm, call, a)?;
    number(vm, call, b)?;
    Ok(if vm.order(b, a)? == Some(wanted) {
        b
    } else {
        a
    })
}

fn to_int(vm: &mut Vm, call: &str, x: Value, round: fn(f64) -> f64) -> Result<Value> {
    if x.is_int() {
        return Ok(x);
    }
    let rounded = round(number(vm, call, x)?);
    if let Some(small) = Value::from(rounded).as_whole() {
        return Ok(Value::Int(small));
    }
    let name = if rounded.is_nan() { "NaN" } else { "infinity" };
    let refusal = || Unwind::error("runtime", format!("cannot convert float {name} to integer"));
    vm.int_from(BigInt::from_f64(rounded).ok_or_else(refusal)?)
}

fn classify(vm: &mut Vm, call: &str, x: Value, test: fn(f64) -> bool) -> Result<Value> {
    let float = number(vm, call, x)?;
    Ok(test(if x.is_int() { 0.0 } else { float }).into())
}

fn out_of_domain(vm: &mut Vm, rule: &str, value: Value) -> Result<Value> {
    let message = format!("{rule}, got {}", vm.excerpt(value)?);
    vm.error_value("value_error", &message)
}

fn sqrt(vm: &mut Vm, x: Value) -> Result<Value> {
    match float(vm, "math.sqrt(x)", x)? {
        negative if negative < 0.0 => {
            out_of_domain(vm, "math.sqrt requires a non-negative number", x)
        }
        float => Ok(float.sqrt().into()),
    }
}

fn log(vm: &mut Vm, x: Value, base: Value) -> Result<Value> {
    if number(vm, "math.log(n)", x)? <= 0.0 {
        return out_of_domain(vm, "math.log requires a positive number", x);
    }
    if base.is_nil() {
        return natural_log(vm, x).map(Value::from);
    }
    match number(vm, "math.log(n, base)", base)? {
        bad if bad <= 0.0 || bad == 1.0 => {
            out_of_domain(vm, "math.log base must be positive and not 1", base)
        }
        _ => Ok((natural_log(vm, x)? / natural_log(vm, base)?).into()),
    }
}

/// Also of an int that no float can hold, which is scaled down by a power of two first.
fn natural_log(vm: &Vm, x: Value) -> Result<f64> {
    let float = vm.as_float(x).unwrap_or_default();
    let big = match vm.as_big(x)? {
        Some(big) if float.is_infinite() => big,
        _ => return Ok(float.ln()),
    };
    let leading = (&*big >> (big.bits() - 64)).to_f64().unwrap_or_default();
    Ok((leading / 2f64.powi(64)).ln() + big.bits() as f64 * LN_2)
}

fn pow(vm: &mut Vm, base: Value, exponent: Value) -> Result<Value> {
    const CALL: &str = "math.pow(base, exp)";
    let base = float(vm, CALL, base)?;
    let exponent = float(vm, CALL, exponent)?;
    let power = base.powf(exponent);
    let is_ordinary = base.is_finite() && exponent.is_finite();
    let message = if is_ordinary && (power.is_nan() || (power.is_infinite() && base == 0.0)) {
        "math.pow error: math domain error"
    } else if !power.is_infinite() {
        return Ok(power.into());
    } else if is_ordinary {
        "math.pow error: math range error"
    } else {
        "math.pow overflow: result is infinite"
    };
    vm.error_value("math_error", message)
}

/// Division that rounds towards zero.
fn idiv(vm: &mut Vm, a: Value, b: Value) -> Result<Value> {
    if !a.is_int() || !b.is_int() {
        let a = vm.type_name(a);
        let b = vm.type_name(b);
        return vm.error_value(
            "type_error",
            &format!("math.idiv requires int args, got {a} and {b}"),
        );
    }
    if matches!(b, Value::Int(0)) {
        return vm.error_value("math_error", "division by zero");
    }
    let is_negative = |x| vm.as_float(x).is_some_and(|float| float < 0.0);
    if is_negative(a) == is_negative(b) {
        return vm.arithmetic(BinaryOp::Divide, a, b);
    }
    let opposite = vm.negate(a)?;
    let quotient = vm.arithmetic(BinaryOp::Divide, opposite, b)?;
    vm.negate(quotient)
}

/// The int that `text` spells: a sign if any, then ASCII digits.
pub(super) fn read_int(vm: &mut Vm, text: &str) -> Result<Option<Value>> {
    if text.len() <= SMALL_INT_DIGITS {
        return Ok(text.parse().ok().map(Value::Int));
    }
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    vm.pay(digits.len() / cost::SCANNED_BYTES_PER_STEP)?;
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    let magnitude = vm.parse_digits(digits)?;
    Ok(Some(if text.starts_with('-') {
        vm.negate(magnitude)?
    } else {
        magnitude
    }))
}

pub(super) fn parse_error(vm: &mut Vm, cause: &str, text: &str) -> Result<Value> {
    vm.error_value(
        "parse_error",
        &format!("{cause}: \"{}\"", for_message(vm, text)),
    )
}

fn parse_int(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "math.parse_int(s) expects a string")?;
    if text.len() <= SMALL_INT_DIGITS
        && let Ok(int) = text.parse()
    {
        return Ok(Value::Int(int));
    }
    match read_int(vm, trimmed(vm, &text)?)? {
        Some(int) => Ok(int),
        None => parse_error(vm, "not an integer", &text),
    }
}

fn parse_float(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "math.parse_float(s) expects a string")?;
    vm.pay(cost::CONVERSION_SETUP + text.len() / cost::CONVERTED_BYTES_PER_STEP)?;
    // Rust would also read words such as `nan`, which in a log stand for a missing figure.
    match trimmed(vm, &text)?.parse::<f64>() {
        Ok(float) if float.is_finite() => Ok(float.into()),
        _ => parse_error(vm, "not a number", &text),
    }
}

fn to_fixed(vm: &mut Vm, x: Value, decimals: Value) -> Result<Value> {
    let float = number(vm, "math.to_fixed(x, decimals)", x)?;
    let decimals = match whole(
        vm,
        decimals,
        "math.to_fixed(x, decimals) expects whole decimals",
    )? {
        decimals @ 0..=MOST_FIXED_DECIMALS => decimals as usize,
        _ => {
            let message =
                format!("math.to_fixed(x, decimals) expects 0 to {MOST_FIXED_DECIMALS} decimals");
            return Err(Unwind::error("value", message));
        }
    };
    if x.is_int() {
        let mut text = String::new();
        vm.write_value(&mut text, x)?;
        vm.write(&mut text, &format!("{:.decimals$}", 0.0)[1..])?;
        return vm.string_from(text);
    }
    if !float.is_finite() {
        return vm.show(x);
    }
    let text = format!("{float:.decimals$}");
    vm.pay(cost::EXACT_FLOAT_DIGIT * text.len())?;
    vm.string(&text)
}

/// An operand of a bit operation, with room reserved for a result of its size.
fn bits(vm: &mut Vm, name: &str, value: Value, role: &str) -> Result<Big> {
    let Some(big) = vm.as_big(value)? else {
        let message = format!("{name}() expects int, got {}{role}", vm.type_name(value));
        return Err(vm.wrong_type(
            &message,
            value,
            Some("an int has the suffix `i`, as in `255i`".to_owned()),
        ));
    };
    vm.reserve(big.bits() as usize / 4)?;
    Ok(big)
}

fn bitwise(
    vm: &mut Vm,
    name: &str,
    operands: [Value; 2],
    small: fn(i64, i64) -> i64,
    big: fn(&BigInt, &BigInt) -> BigInt,
) -> Result<Value> {
    if let [Value::Int(a), Value::Int(b)] = operands {
        return Ok(Value::Int(small(a, b)));
    }
    let a = bits(vm, name, operands[0], " as argument 1")?;
    let b = bits(vm, name, operands[1], " as argument 2")?;
    vm.int_from(big(&a, &b))
}

fn bit_not(vm: &mut Vm, x: Value) -> Result<Value> {
    let x = bits(vm, "bit_not", x, "")?;
    vm.int_from(!&*x)
}

fn shift_amount(vm: &mut Vm, name: &str, amount: Value) -> Result<usize> {
    let Some(big) = vm.as_big(amount)? else {
        let message = format!(
            "{name}() expects int shift amount, got {}",
            vm.type_name(amount)
        );
        return Err(vm.wrong_type(&message, amount, None));
    };
    if big.is_negative() {
        let message = format!(
            "{name}() shift amount must be non-negative, got {}",
            vm.excerpt(amount)?
        );
        return Err(Unwind::error("runtime", message));
    }
    Ok(big.to_usize().unwrap_or(usize::MAX))
}

fn shift_left(vm: &mut Vm, x: Value, amount: Value) -> Result<Value> {
    if let (Value::Int(x), Value::Int(amount @ 0..64)) = (x, amount)
        && (x << amount) >> amount == x
    {
        return Ok(Value::Int(x << amount));
    }
    let big = bits(vm, "bit_lshift", x, " as argument 1")?;
    let amount = shift_amount(vm, "bit_lshift", amount)?;
    if big.bits() == 0 {
        return Ok(x);
    }
    vm.reserve(amount / 8)?;
    vm.pay_for_bytes(amount / 8)?;
    let shifted = &*big << amount;
    vm.release(amount / 8);
    vm.int_from(shifted)
}

fn shift_right(vm: &mut Vm, x: Value, amount: Value) -> Result<Value> {
    if let (Value::Int(x), Value::Int(amount @ 0..)) = (x, amount) {
        return Ok(Value::Int(x >> amount.min(63)));
    }
    let big = bits(vm, "bit_rshift", x, " as argument 1")?;
    let amount = shift_amount(vm, "bit_rshift", amount)?;
    vm.int_from(&*big >> amount)
}
