//! `std:secrets`: random values from the operating system.

use limits_core::internal::fixed::vm::PIECE_BYTES;
use num_bigint::{BigInt, BigUint};
use num_traits::FromPrimitive;
use toolbound_syntax::internal::BinaryOp;

use super::arguments::whole;
use super::encoding::Encoding;
use crate::cost;
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Two, Zero};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "secrets",
    &[
        primitive!("secrets", "random_bytes", One(random_bytes)),
        primitive!("secrets", "random_int", Two(random_int)),
        Native::member("randbelow", One(randbelow)),
        primitive!(
            "secrets",
            "token_hex",
            One(|vm, size| token(vm, "token_hex", size, Encoding::Hex))
        ),
        primitive!(
            "secrets",
            "token_base64",
            One(|vm, size| token(vm, "token_base64", size, Encoding::Base64))
        ),
        primitive!(
            "secrets",
            "token_urlsafe",
            One(|vm, size| token(vm, "token_urlsafe", size, Encoding::Base64Url))
        ),
        primitive!("secrets", "token_alphanumeric", One(token_alphanumeric)),
        primitive!("secrets", "uuid_v4", Zero(|vm| uuid(vm, 4, &[]))),
        primitive!("secrets", "uuid_v7", Zero(uuid_v7)),
    ],
);

fn entropy(vm: &mut Vm, count: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    vm.grow(&mut bytes, count)?;
    while bytes.len() < count {
        let filled = bytes.len();
        bytes.resize(count.min(filled + PIECE_BYTES), 0);
        vm.pay(cost::RANDOM_BYTES_SETUP + bytes.len() - filled)?;
        getrandom::fill(&mut bytes[filled..]).map_err(|error| {
            Unwind::error(
                "runtime",
                format!("The system gave no random bytes: {error}"),
            )
        })?;
    }
    Ok(bytes)
}

/// A size of `least` or more.
fn size(vm: &Vm, name: &str, value: Value, least: i64, rule: &str) -> Result<usize> {
    match whole(vm, value, &format!("secrets.{name}: expected integer"))? {
        size if size < least => Err(Unwind::error("value", format!("secrets.{name}: {rule}"))),
        size => Ok(usize::try_from(size).unwrap_or(usize::MAX)),
    }
}

fn random_bytes(vm: &mut Vm, count: Value) -> Result<Value> {
    let bytes = entropy(
        vm,
        size(vm, "random_bytes", count, 0, "n must be non-negative")?,
    )?;
    vm.bytes_from(bytes)
}

fn token(vm: &mut Vm, name: &str, count: Value, code: Encoding) -> Result<Value> {
    let bytes = entropy(vm, size(vm, name, count, 1, "n_bytes must be positive")?)?;
    code.string(vm, &bytes)
}

fn token_alphanumeric(vm: &mut Vm, length: Value) -> Result<Value> {
    let length = size(
        vm,
        "token_alphanumeric",
        length,
        1,
        "n_chars must be positive",
    )?;
    let mut token = String::new();
    vm.grow(&mut token, length)?;
    while token.len() < length {
        // Dropping the other characters favours none, which taking a remainder would.
        let bytes = entropy(
            vm,
            (length - token.len())
                .saturating_mul(3)
                .clamp(64, PIECE_BYTES),
        )?;
        let ascii = bytes.iter().map(|byte| char::from(byte >> 1));
        token.extend(
            ascii
                .filter(char::is_ascii_alphanumeric)
                .take(length - token.len()),
        );
        vm.free(bytes);
    }
    vm.string_from(token)
}

fn int_argument(vm: &mut Vm, value: Value) -> Result<Value> {
    whole(vm, value, "secrets.random_int: expected integer")?;
    match value {
        Value::Float(float) => vm.int_from(BigInt::from_f64(float.get()).unwrap_or_default()),
        _ => Ok(value),
    }
}

/// From `least` to `most`, both included.
fn random_int(vm: &mut Vm, least: Value, most: Value) -> Result<Value> {
    let least = int_argument(vm, least)?;
    let most = int_argument(vm, most)?;
    if vm.order(least, most)?.is_some_and(|order| order.is_gt()) {
        let message = format!(
            "secrets.random_int: min ({}) > max ({})",
            vm.excerpt(least)?,
            vm.excerpt(most)?
        );
        return Err(Unwind::error("value", message));
    }
    let span = vm.arithmetic(BinaryOp::Subtract, most, least)?;
    let span = vm.as_big(span)?.unwrap_or_default();
    let length = span.bits().div_ceil(8);
    vm.reserve(2 * length as usize)?;
    // Each try has at least an even chance.
    loop {
        let bytes = entropy(vm, length as usize)?;
        let offset = BigUint::from_bytes_le(&bytes) >> (8 * length - span.bits());
        vm.free(bytes);
        if offset <= *span.magnitude() {
            let offset = vm.int_from(offset.into())?;
            return vm.arithmetic(BinaryOp::Add, least, offset);
        }
    }
}

fn randbelow(vm: &mut Vm, end: Value) -> Result<Value> {
    let one = if end.is_int() {
        Value::Int(1)
    } else {
        1.0.into()
    };
    let most = vm.arithmetic(BinaryOp::Subtract, end, one)?;
    random_int(vm, Value::Int(0), most)
}

fn uuid_v7(vm: &mut Vm) -> Result<Value> {
    uuid(
        vm,
        7,
        &jiff::Timestamp::now().as_millisecond().to_be_bytes()[2..],
    )
}

/// The layout of RFC 9562: `start`, then random bits around the version and the variant.
fn uuid(vm: &mut Vm, version: u8, start: &[u8]) -> Result<Value> {
    let mut bytes = entropy(vm, 16)?;
    bytes[..start.len()].copy_from_slice(start);
    bytes[6] = version << 4 | bytes[6] & 0x0f;
    bytes[8] = 0x80 | bytes[8] & 0x3f;
    let mut text = String::new();
    for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
        vm.write(&mut text, if group.start > 0 { "-" } else { "" })?;
        Encoding::Hex.write(vm, &mut text, &bytes[group])?;
    }
    vm.string_from(text)
}
