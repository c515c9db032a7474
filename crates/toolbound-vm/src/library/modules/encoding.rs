//! `std:encoding`

use base64::engine::{GeneralPurpose, general_purpose};
use base64::{Engine, alphabet};
use limits_core::internal::fixed::vm::{ECHOED_INPUT_CHARS, PIECE_BYTES};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::arguments::{Binary, first_chars, list_of, single_quoted};
use super::strings::lossy_string;
use crate::cost;
use crate::heap::Text;
use crate::library::definition::StdModule;
use crate::machine::Run::One;
use crate::machine::{Native, Vm};
use crate::unwind::Result;
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "encoding",
    &[
        primitive!(
            "encoding",
            "base64_encode",
            One(|vm, data| encode(vm, "base64_encode", data, Encoding::Base64))
        ),
        primitive!(
            "encoding",
            "base64_url_encode",
            One(|vm, data| encode(vm, "base64_url_encode", data, Encoding::Base64Url))
        ),
        primitive!(
            "encoding",
            "hex_encode",
            One(|vm, data| encode(vm, "hex_encode", data, Encoding::Hex))
        ),
        primitive!(
            "encoding",
            "hex_encode_upper",
            One(|vm, data| encode(vm, "hex_encode_upper", data, Encoding::UpperHex))
        ),
        primitive!(
            "encoding",
            "base64_decode",
            One(|vm, text| base64_decode(vm, text, false))
        ),
        primitive!(
            "encoding",
            "base64_url_decode",
            One(|vm, text| base64_decode(vm, text, true))
        ),
        primitive!("encoding", "hex_decode", One(hex_decode)),
        primitive!("encoding", "url_encode", One(url_encode)),
        primitive!("encoding", "url_decode", One(url_decode)),
        primitive!("encoding", "url_encode_form", One(url_encode_form)),
        primitive!("encoding", "url_decode_form", One(url_decode_form)),
    ],
);

/// All but the unreserved characters of RFC 3986.
const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A way to write bytes as text.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Hex,
    UpperHex,
    Base64,
    Base64Url,
}

impl Encoding {
    /// Appends to a builtin's own buffer.
    pub(super) fn write(self, vm: &mut Vm, out: &mut String, data: &[u8]) -> Result<()> {
        for piece in data.chunks(PIECE_BYTES) {
            vm.pay(cost::CONVERSION_SETUP + piece.len() / cost::CONVERTED_BYTES_PER_STEP)?;
            let text: String = match self {
                Self::Hex => hex::encode(piece),
                Self::UpperHex => hex::encode_upper(piece),
                Self::Base64 => general_purpose::STANDARD.encode(piece),
                Self::Base64Url => general_purpose::URL_SAFE_NO_PAD.encode(piece),
            };
            vm.write(out, &text)?;
        }
        Ok(())
    }

    pub(super) fn string(self, vm: &mut Vm, data: &[u8]) -> Result<Value> {
        let mut out = String::new();
        self.write(vm, &mut out, data)?;
        vm.string_from(out)
    }
}

fn encode(vm: &mut Vm, name: &str, data: Value, code: Encoding) -> Result<Value> {
    let refusal = || {
        vm.wrong_type(
            &format!("encoding.{name}: expected string or bytes"),
            data,
            None,
        )
    };
    let data = Binary::of(vm, data)?.ok_or_else(refusal)?;
    code.string(vm, &data)
}

fn text_argument(vm: &Vm, name: &str, text: Value) -> Result<Text> {
    vm.expect_text(text, &format!("encoding.{name}: expected a string"))
}

fn decode_error(vm: &mut Vm, message: &str, input: &str) -> Result<Value> {
    let payload = [
        ("category", vm.string("decode_error")?),
        ("input", vm.string(first_chars(input, ECHOED_INPUT_CHARS))?),
    ];
    let payload = vm.map_of(&payload)?;
    vm.error_value_with("encoding_error", message, payload, None)
}

fn invalid(vm: &mut Vm, code: &str, input: &str) -> Result<Value> {
    let message = format!(
        "invalid {code}: {}",
        single_quoted(vm, first_chars(input, ECHOED_INPUT_CHARS))
    );
    decode_error(vm, &message, input)
}

fn base64_decode(vm: &mut Vm, text: Value, is_url: bool) -> Result<Value> {
    let (name, code, short_code) = if is_url {
        ("base64_url_decode", "URL-safe base64", "base64url")
    } else {
        ("base64_decode", "base64", "base64")
    };
    let text = text_argument(vm, name, text)?;
    let Some(bytes) = base64_bytes(vm, &text, is_url)? else {
        return invalid(vm, code, &text);
    };
    vm.pay(bytes.len() / cost::SCANNED_BYTES_PER_STEP)?;
    match String::from_utf8(bytes) {
        Ok(decoded) => vm.string_from(decoded),
        Err(_) => {
            let message = format!(
                "{short_code} decoded to non-UTF-8 bytes; use encoding.hex_encode for binary data"
            );
            decode_error(vm, &message, &text)
        }
    }
}

/// Decodes `text`, which may be several padded messages in a row. As in MIME, ASCII that is in no
/// alphabet, such as a line break, is skipped.
fn base64_bytes(vm: &mut Vm, text: &str, is_url: bool) -> Result<Option<Vec<u8>>> {
    const ENGINE: GeneralPurpose = GeneralPurpose::new(
        &alphabet::STANDARD,
        general_purpose::NO_PAD.with_decode_allow_trailing_bits(true),
    );
    if !text.is_ascii() {
        return Ok(None);
    }
    let mut rest = text.as_bytes();
    let mut symbols = Vec::new();
    let mut bytes = Vec::new();
    while !rest.is_empty() {
        let (body, after) = rest.split_at(memchr::memchr(b'=', rest).unwrap_or(rest.len()));
        let next_symbol = after.iter().position(|&byte| is_base64_symbol(byte));
        let (padding, next) = after.split_at(next_symbol.unwrap_or(after.len()));
        rest = next;

        symbols.clear();
        vm.grow(&mut symbols, body.len())?;
        for piece in body.chunks(PIECE_BYTES) {
            vm.pay(piece.len() / cost::CONVERTED_BYTES_PER_STEP)?;
            for &byte in piece {
                match byte {
                    b'-' if is_url => symbols.push(b'+'),
                    b'_' if is_url => symbols.push(b'/'),
                    // The engine refuses a `-` or `_`, which skipping would turn into wrong data.
                    _ if is_base64_symbol(byte) => symbols.push(byte),
                    _ => {}
                }
            }
        }
        let lacking = symbols.len().next_multiple_of(4) - symbols.len();
        if !is_url && memchr::memchr_iter(b'=', padding).count() < lacking {
            return Ok(None);
        }
        for piece in symbols.chunks(PIECE_BYTES) {
            vm.pay(piece.len() / cost::SCANNED_BYTES_PER_STEP)?;
            let Ok(decoded) = ENGINE.decode(piece) else {
                return Ok(None);
            };
            vm.grow(&mut bytes, decoded.len())?;
            bytes.extend(decoded);
        }
    }
    Ok(Some(bytes))
}

/// Whether `byte` is in the standard or the URL-safe alphabet.
fn is_base64_symbol(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

fn hex_decode(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = text_argument(vm, "hex_decode", text)?;
    let mut bytes = Vec::new();
    let mut chars = text.chars();
    while let Some(first) = chars.next() {
        vm.pay(1)?;
        if first.is_ascii_whitespace() {
            continue;
        }
        match first
            .to_digit(16)
            .zip(chars.next().and_then(|second| second.to_digit(16)))
        {
            Some((high, low)) => vm.push_to(&mut bytes, (high << 4 | low) as u8)?,
            None => return invalid(vm, "hex string", &text),
        }
    }
    vm.bytes_from(bytes)
}

/// Appends `text` with its reserved bytes escaped, and `space` for each space.
fn escape(vm: &mut Vm, out: &mut String, text: &str, space: &str) -> Result<()> {
    for piece in text.as_bytes().chunks(PIECE_BYTES) {
        vm.pay(piece.len() / cost::CONVERTED_BYTES_PER_STEP)?;
        for run in percent_encode(piece, URL_RESERVED) {
            vm.write(out, if run == "%20" { space } else { run })?;
        }
    }
    Ok(())
}

/// `text` with its escapes read, and `plus` for each `+`. What is not UTF-8 becomes U+FFFD.
fn unescape(vm: &mut Vm, text: &str, plus: u8) -> Result<Value> {
    let mut bytes = Vec::new();
    for (position, part) in text.split('+').enumerate() {
        if position > 0 {
            vm.push_to(&mut bytes, plus)?;
        }
        for byte in percent_decode_str(part) {
            vm.push_to(&mut bytes, byte)?;
        }
    }
    let text = lossy_string(vm, &bytes)?;
    vm.free(bytes);
    Ok(text)
}

fn url_encode(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = text_argument(vm, "url_encode", text)?;
    let mut out = String::new();
    escape(vm, &mut out, &text, "%20")?;
    vm.string_from(out)
}

fn url_decode(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = text_argument(vm, "url_decode", text)?;
    unescape(vm, &text, b'+')
}

fn url_encode_form(vm: &mut Vm, form: Value) -> Result<Value> {
    let form = vm.expect_map(form, "encoding.url_encode_form: expected a map")?;
    let mut out = String::new();
    let mut shown = String::new();
    let mut cursor = 0;
    while let Some((key, value)) = vm.entry(form, &mut cursor)? {
        let values = match value {
            Value::List(list) => vm.items(list)?,
            _ => vec![value],
        };
        for &value in &values {
            for (separator, part) in [(if out.is_empty() { "" } else { "&" }, key), ("=", value)] {
                shown.clear();
                match part {
                    // The language spells these as Python does.
                    Value::Nil => vm.write(&mut shown, "None"),
                    Value::True => vm.write(&mut shown, "True"),
                    Value::False => vm.write(&mut shown, "False"),
                    _ => vm.write_value(&mut shown, part),
                }?;
                vm.write(&mut out, separator)?;
                escape(vm, &mut out, &shown, "+")?;
            }
        }
        if let Value::List(_) = value {
            vm.free(values);
        }
    }
    vm.string_from(out)
}

fn url_decode_form(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = text_argument(vm, "url_decode_form", text)?;
    let form = vm.new_map()?;
    if text.is_empty() {
        return Ok(Value::Map(form));
    }
    for pair in text.split('&') {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let key = unescape(vm, key, b' ')?;
        let value = unescape(vm, value, b' ')?;
        let value = match vm.get(form, key)? {
            None => value,
            Some(list @ Value::List(_)) => vm.push_checked(list, value)?,
            Some(first) => list_of(vm, &[first, value])?,
        };
        vm.insert(form, key, value)?;
    }
    Ok(Value::Map(form))
}
