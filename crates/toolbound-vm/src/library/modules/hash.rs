//! `std:hash`

use blake2::Blake2b512;
use hmac::SimpleHmac;
use hmac::digest::block_api::BlockSizeUser;
use hmac::digest::{Digest, KeyInit, Mac};
use limits_core::internal::fixed::vm::PIECE_BYTES;
use md5::Md5;
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::arguments::Binary;
use super::encoding::Encoding;
use crate::cost;
use crate::heap::{Class, Record, Ref};
use crate::library::definition::StdModule;
use crate::machine::Run::{LeftOut, One, Two, Zero};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

macro_rules! module {
    ($($name:literal: $hasher:ty),+) => {
        pub(super) static MODULE: StdModule = StdModule::native("hash", &[
            $(
                primitive!("hash", $name, One(|vm, data| hash::<$hasher>(vm, $name, data))),
                primitive!("hash", concat!("hmac_", $name), Two(|vm, key, data| hmac::<$hasher>(vm, $name, key, data))),
                primitive!("hash", concat!($name, "_builder"), Zero(|vm| {
                    static UPDATE: Native = Native::member("update", Two(|vm, builder, data| update(vm, $name, builder, data)));
                    static FINALIZE: Native = Native::member("finalize", One(|vm, builder| finalize::<$hasher>(vm, $name, builder)));
                    builder(vm, $name, &UPDATE, &FINALIZE)
                })),
                primitive!("hash", concat!($name, "_file"), LeftOut("direct file access")),
            )+
            primitive!("hash", "compare", Two(compare)),
        ]);
    };
}

module!("sha256": Sha256, "sha512": Sha512, "blake2b": Blake2b512, "sha1": Sha1, "md5": Md5);

static HASH: Class = Class {
    name: "hash",
    shown_as: None,
    ordered_by: None,
};
static BUILDER: Class = Class {
    name: "hash_builder",
    ..HASH
};

static HASH_METHODS: [Native; 5] = [
    Native::member("to_hex", One(|vm, hash| encoded(vm, hash, Encoding::Hex))),
    Native::member(
        "to_hex_upper",
        One(|vm, hash| encoded(vm, hash, Encoding::UpperHex)),
    ),
    Native::member(
        "to_base64",
        One(|vm, hash| encoded(vm, hash, Encoding::Base64)),
    ),
    Native::member(
        "to_base64_url",
        One(|vm, hash| encoded(vm, hash, Encoding::Base64Url)),
    ),
    Native::member("to_bytes", One(|vm, hash| digest_of(vm, hash))),
];

/// The field of a hash that holds its bytes.
const DIGEST: &str = "digest";

/// The field of a builder that lists its input until it is finalized. Strings are shared, so this
/// copies nothing, and the collector needs to know of no hasher.
const PENDING: &str = "pending";

fn returned_error(vm: &mut Vm, kind: &str, message: &str) -> Result<Value> {
    let payload = [
        ("category", vm.string(kind)?),
        ("input", Value::Nil),
        ("algorithm", Value::Nil),
    ];
    let payload = vm.map_of(&payload)?;
    vm.error_value_with(kind, message, payload, None)
}

/// The error to return if one of `inputs` cannot be hashed.
fn refusal(vm: &mut Vm, function: &str, inputs: &[Value]) -> Result<Option<Value>> {
    for &input in inputs {
        if !matches!(input, Value::Str(_) | Value::Bytes(_)) {
            let found = vm.type_name(input);
            let message = format!("hash.{function}: data must be string or bytes, got {found}");
            return returned_error(vm, "type_error", &message).map(Some);
        }
    }
    Ok(None)
}

fn feed(vm: &Vm, inputs: &[Value], mut update: impl FnMut(&[u8])) -> Result<()> {
    vm.pay(cost::HASH_SETUP)?;
    for &input in inputs {
        vm.pay(cost::CONVERSION_SETUP)?;
        for piece in Binary::of(vm, input)?
            .as_deref()
            .unwrap_or_default()
            .chunks(PIECE_BYTES)
        {
            vm.pay(piece.len() / cost::CONVERTED_BYTES_PER_STEP)?;
            update(piece);
        }
    }
    Ok(())
}

fn digest<D: Digest>(vm: &Vm, inputs: &[Value]) -> Result<Vec<u8>> {
    let mut hasher = D::new();
    feed(vm, inputs, |piece| hasher.update(piece))?;
    Ok(hasher.finalize().to_vec())
}

fn hash_record(vm: &mut Vm, algorithm: &str, digest: Vec<u8>) -> Result<Value> {
    vm.reserve(digest.len())?;
    let mut fields = Vec::new();
    for method in &HASH_METHODS {
        fields.push((method.name(), vm.native_value(method)));
    }
    fields.push(("algorithm", vm.string(algorithm)?));
    fields.push(("length", digest.len().into()));
    fields.push((DIGEST, vm.bytes_from(digest)?));
    vm.record(Some(&HASH), &fields).map(Value::Record)
}

fn hash<D: Digest>(vm: &mut Vm, name: &str, data: Value) -> Result<Value> {
    match refusal(vm, name, &[data])? {
        Some(error) => Ok(error),
        None => hash_record(vm, name, digest::<D>(vm, &[data])?),
    }
}

fn hmac<D: Digest + BlockSizeUser>(
    vm: &mut Vm,
    name: &str,
    key: Value,
    data: Value,
) -> Result<Value> {
    if let Some(error) = refusal(vm, &format!("hmac_{name}"), &[key, data])? {
        return Ok(error);
    }
    // HMAC hashes a key that is longer than a block. Doing that here lets it be paid for.
    let key = match Binary::of(vm, key)? {
        Some(short) if short.len() <= D::block_size() => short.to_vec(),
        _ => digest::<D>(vm, &[key])?,
    };
    let mut mac = SimpleHmac::<D>::new_from_slice(&key).expect("HMAC takes a key of any length");
    feed(vm, &[data], |piece| mac.update(piece))?;
    hash_record(
        vm,
        &format!("hmac-{name}"),
        mac.finalize().into_bytes().to_vec(),
    )
}

fn builder(
    vm: &mut Vm,
    name: &str,
    update: &'static Native,
    finalize: &'static Native,
) -> Result<Value> {
    let fields = [
        ("update", vm.native_value(update)),
        ("finalize", vm.native_value(finalize)),
        ("algorithm", vm.string(name)?),
        (PENDING, vm.list_from(Vec::new())?),
    ];
    vm.record(Some(&BUILDER), &fields).map(Value::Record)
}

/// The record that a method of `class` was called on.
fn receiver(vm: &Vm, value: Value, class: &Class) -> Result<Ref<Record>> {
    match value {
        Value::Record(record) if vm.type_name(value) == class.name => Ok(record),
        _ => Err(Unwind::type_error(format!(
            "this method expects a {}",
            class.name
        ))),
    }
}

fn already_finalized(vm: &mut Vm, name: &str, method: &str) -> Result<Value> {
    returned_error(
        vm,
        "state_error",
        &format!("hash.{name}_builder.{method}: builder already finalized"),
    )
}

fn update(vm: &mut Vm, name: &str, builder: Value, data: Value) -> Result<Value> {
    let Some(pending @ Value::List(_)) = vm.field(receiver(vm, builder, &BUILDER)?, PENDING)?
    else {
        return already_finalized(vm, name, "update");
    };
    match refusal(vm, &format!("{name}_builder.update"), &[data])? {
        Some(error) => Ok(error),
        None => vm.push_checked(pending, data).map(|_| Value::Nil),
    }
}

fn finalize<D: Digest>(vm: &mut Vm, name: &str, builder: Value) -> Result<Value> {
    let builder = receiver(vm, builder, &BUILDER)?;
    let Some(Value::List(pending)) = vm.field(builder, PENDING)? else {
        return already_finalized(vm, name, "finalize");
    };
    let inputs = vm.items(pending)?;
    let digest = digest::<D>(vm, &inputs)?;
    vm.set_field(builder, PENDING, Value::Nil)?;
    hash_record(vm, name, digest)
}

fn digest_of(vm: &Vm, hash: Value) -> Result<Value> {
    Ok(vm
        .field(receiver(vm, hash, &HASH)?, DIGEST)?
        .unwrap_or_default())
}

fn encoded(vm: &mut Vm, hash: Value, code: Encoding) -> Result<Value> {
    let digest = Binary::of(vm, digest_of(vm, hash)?)?;
    code.string(vm, digest.as_deref().unwrap_or_default())
}

/// Compares in constant time, so that the time taken does not reveal where the two differ.
fn compare(vm: &mut Vm, a: Value, b: Value) -> Result<Value> {
    let content = |value| {
        Binary::of(
            vm,
            if vm.type_name(value) == HASH.name {
                digest_of(vm, value)?
            } else {
                value
            },
        )
    };
    let Some((a, b)) = content(a)?
        .zip(content(b)?)
        .filter(|(a, b)| a.len() == b.len())
    else {
        return Ok(Value::False);
    };
    let mut same = subtle::Choice::from(1);
    for (a, b) in a.chunks(PIECE_BYTES).zip(b.chunks(PIECE_BYTES)) {
        vm.pay(a.len())?;
        same &= a.ct_eq(b);
    }
    Ok(bool::from(same).into())
}
