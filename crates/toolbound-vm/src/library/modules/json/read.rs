//! Reads JSON straight onto the script's heap, at any depth, paying as it goes.
//!
//! A general JSON crate would recurse, could not stop at a deadline, and would round large ints.

use limits_core::internal::fixed::vm::PIECE_BYTES;
use memchr::{memchr, memchr_iter, memrchr};

use super::{JsonError, JsonResult};
use crate::cost;
use crate::heap::{Map, Ref};
use crate::library::modules::arguments::list_of;
use crate::library::modules::math::read_int;
use crate::machine::Vm;
use crate::value::Value;

/// Slots for keys that were seen lately. Rows of a table repeat a few keys, and then share them.
const RECENT_KEYS: usize = 64;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    /// Every number becomes a float.
    Floats,
    /// A number with no fraction and no exponent becomes an int.
    Exact,
}

pub(super) fn document(vm: &mut Vm, text: &str, numbers: Numbers) -> JsonResult<Value> {
    Reader::new(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text), numbers).whole_value(vm)
}

/// JSON Lines: one value on each line that is not blank.
pub(super) fn lines(vm: &mut Vm, text: &str) -> JsonResult<Value> {
    let mut reader = Reader::new("", Numbers::Exact);
    reader.is_by_line = true;
    let mut values = Vec::new();
    while reader.position < text.len() {
        vm.pay(cost::JSON_LINE)?;
        // Files that were joined may each have brought one.
        if text[reader.position..].starts_with(BYTE_ORDER_MARK) {
            reader.position += BYTE_ORDER_MARK.len();
        }
        let rest = &text.as_bytes()[reader.position..];
        reader.text = &text[..reader.position + memchr(b'\n', rest).unwrap_or(rest.len())];
        if reader.next_token(vm)?.is_some() {
            let value = reader.whole_value(vm)?;
            vm.push_to(&mut values, value)?;
        }
        reader.position += 1;
    }
    Ok(vm.list_from(values)?)
}

/// A container that has not been closed yet.
enum Open {
    /// Its items so far are those of [`Reader::items`] from this position on.
    List(usize),
    /// With the key whose value is being read.
    Map(Ref<Map>, Value),
}

struct Reader<'t> {
    text: &'t str,
    position: usize,
    numbers: Numbers,
    /// It reads JSON Lines, so `text` ends where the current line does.
    is_by_line: bool,
    open: Vec<Open>,
    items: Vec<Value>,
    recent_keys: [Option<(&'t str, Value)>; RECENT_KEYS],
}

impl<'t> Reader<'t> {
    fn new(text: &'t str, numbers: Numbers) -> Self {
        Self {
            text,
            position: 0,
            numbers,
            is_by_line: false,
            open: Vec::new(),
            items: Vec::new(),
            recent_keys: [None; RECENT_KEYS],
        }
    }

    fn rest(&self) -> &'t [u8] {
        &self.text.as_bytes()[self.position..]
    }

    /// Moves past the bytes that pass `test`, and gives the first that does not.
    #[inline]
    fn skip(&mut self, vm: &Vm, test: impl Fn(u8) -> bool) -> JsonResult<Option<u8>> {
        loop {
            let piece = &self.rest()[..self.rest().len().min(PIECE_BYTES)];
            let passed = piece
                .iter()
                .position(|&byte| !test(byte))
                .unwrap_or(piece.len());
            self.position += passed;
            vm.pay(passed / cost::SCANNED_BYTES_PER_STEP)?;
            if passed < PIECE_BYTES {
                return Ok(piece.get(passed).copied());
            }
        }
    }

    fn next_token(&mut self, vm: &Vm) -> JsonResult<Option<u8>> {
        self.skip(vm, |byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'))
    }

    fn eat(&mut self, vm: &Vm, symbol: u8) -> JsonResult<bool> {
        let found = self.next_token(vm)? == Some(symbol);
        self.position += usize::from(found);
        Ok(found)
    }

    fn expect(&mut self, vm: &Vm, symbol: u8, cause: &str) -> JsonResult<()> {
        if self.eat(vm, symbol)? {
            Ok(())
        } else {
            Err(self.error(self.position, cause))
        }
    }

    fn place(&self, position: usize) -> String {
        let before = &self.text.as_bytes()[..position];
        let line = memchr_iter(b'\n', before).count() + 1;
        let line_start = memrchr(b'\n', before).map_or(0, |end| end + 1);
        let column = self.text[line_start..position].chars().count() + 1;
        format!("invalid JSON at line {line} column {column}")
    }

    #[cold]
    fn error(&self, position: usize, cause: &str) -> JsonError {
        JsonError::Invalid {
            kind: "parse_error",
            message: format!("{}: {cause}", self.place(position)),
            hint: self.likely_cause(position),
        }
    }

    /// Recognises what people and programs often write that is not JSON.
    fn likely_cause(&self, position: usize) -> Option<&'static str> {
        let (before, rest) = self.text.as_bytes().split_at(position);

        Some(match rest {
            [] if before.is_empty() => "the text is empty",
            [] if self.is_by_line => {
                "each value must be on one line; for one that spans lines, use `json.decode`"
            }
            [b'`', ..] => "remove the Markdown fence around it",
            [b'#', ..] | [b'/', b'/' | b'*', ..] => "JSON has no comments",
            [b'\'', ..] => "JSON strings are in double quotes",
            [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..] | [b'-', b'I', ..] => {
                "JSON has no NaN or Infinity"
            }
            [b']' | b'}', ..] if before.trim_ascii_end().ends_with(b",") => {
                "JSON has no comma after the last item"
            }
            [b'{' | b'[', ..]
                if self.open.is_empty() && before.trim_ascii_end().ends_with(b"}") =>
            {
                "for one value on each line, use `json.decode_lines`; its lines end in LF or CRLF"
            }
            _ => return None,
        })
    }

    /// For the errors whose message, by the language's rules, gives only the place.
    #[cold]
    fn malformed(&self, position: usize, hint: &'static str) -> JsonError {
        JsonError::Invalid {
            kind: "parse_error",
            message: self.place(position),
            hint: Some(hint),
        }
    }

    fn whole_value(&mut self, vm: &mut Vm) -> JsonResult<Value> {
        loop {
            let mut finished = self.start_value(vm)?;
            while let Some(value) = finished {
                if self.open.is_empty() {
                    return match self.next_token(vm)? {
                        None => Ok(value),
                        Some(_) => {
                            Err(self.error(self.position, "unexpected content after JSON value"))
                        }
                    };
                }
                finished = self.add_to_innermost(vm, value)?;
            }
        }
    }

    /// Reads a value, or only the opening of a container that is not empty.
    fn start_value(&mut self, vm: &mut Vm) -> JsonResult<Option<Value>> {
        vm.pay(cost::JSON_VALUE)?;
        let opened = if self.eat(vm, b'[')? {
            if self.eat(vm, b']')? {
                return Ok(Some(vm.list_from(Vec::new())?));
            }
            Open::List(self.items.len())
        } else if self.eat(vm, b'{')? {
            let map = vm.new_map()?;
            if self.eat(vm, b'}')? {
                return Ok(Some(Value::Map(map)));
            }
            Open::Map(map, self.key(vm)?)
        } else {
            return self.scalar(vm).map(Some);
        };
        vm.push_to(&mut self.open, opened)?;
        Ok(None)
    }

    /// Gives the container if `value` was its last.
    fn add_to_innermost(&mut self, vm: &mut Vm, value: Value) -> JsonResult<Option<Value>> {
        let still_open = match self.open.pop() {
            None => return Ok(Some(value)),
            Some(Open::List(first)) => {
                vm.push_to(&mut self.items, value)?;
                if self.eat(vm, b']')? {
                    let list = list_of(vm, &self.items[first..])?;
                    self.items.truncate(first);
                    return Ok(Some(list));
                }
                self.expect(vm, b',', "expected `,` separator")?;
                Open::List(first)
            }
            Some(Open::Map(map, key)) => {
                vm.insert(map, key, value)?;
                if self.eat(vm, b'}')? {
                    return Ok(Some(Value::Map(map)));
                }
                self.expect(vm, b',', "expected `,` separator")?;
                Open::Map(map, self.key(vm)?)
            }
        };
        self.open.push(still_open);
        Ok(None)
    }

    fn scalar(&mut self, vm: &mut Vm) -> JsonResult<Value> {
        let (value, length) = match self.rest() {
            [b'"', ..] => return self.string(vm, |_, vm, text| Ok(vm.string(text)?)),
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => return self.number(vm),
            [b't', b'r', b'u', b'e', ..] => (Value::True, 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Value::False, 5),
            [b'n', b'u', b'l', b'l', ..] => (Value::Nil, 4),

            _ => return Err(self.error(self.position, "expected a value")),
        };
        self.position += length;
        Ok(value)
    }

    fn number(&mut self, vm: &mut Vm) -> JsonResult<Value> {
        let is_digit = |byte: u8| byte.is_ascii_digit();
        let start = self.position;
        self.position += usize::from(self.rest().starts_with(b"-"));
        match self.rest() {
            [b'0', ..] => self.position += 1,
            _ => {
                self.skip(vm, is_digit)?;
            }
        }
        let whole_end = self.position;
        if let [b'.', b'0'..=b'9', ..] = self.rest() {
            self.position += 1;
            self.skip(vm, is_digit)?;
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
            self.rest()
        {
            self.position += 2;
            self.skip(vm, is_digit)?;
        }
        let text = &self.text[start..self.position];
        let number = match self.numbers {
            Numbers::Exact if self.position == whole_end => read_int(vm, text)?,
            // An int has no negative zero, whatever type it then takes.
            Numbers::Floats if text == "-0" => Some(0.0.into()),
            _ => text.parse::<f64>().ok().map(Value::from),
        };
        number.ok_or_else(|| self.error(start, "expected a value"))
    }

    /// A key and its colon.
    fn key(&mut self, vm: &mut Vm) -> JsonResult<Value> {
        if self.next_token(vm)? != Some(b'"') {
            return Err(self.error(self.position, "expected property name"));
        }
        let key = self.string(vm, Self::shared_key)?;
        self.expect(vm, b':', "expected `:` after key")?;
        Ok(key)
    }

    fn shared_key(&mut self, vm: &mut Vm, text: &'t str) -> JsonResult<Value> {
        let sample = text.bytes().take(8).chain(text.bytes().next_back());
        let hash = sample.fold(text.len(), |hash, byte| {
            hash.wrapping_mul(31).wrapping_add(byte.into())
        });
        let slot = &mut self.recent_keys[hash % RECENT_KEYS];
        Ok(match *slot {
            Some((known, key)) if known == text => key,
            _ => slot.insert((text, vm.string(text)?)).1,
        })
    }

    /// Reads from an opening quote. A string with no escapes is made by `plain`.
    fn string(
        &mut self,
        vm: &mut Vm,
        plain: fn(&mut Self, &mut Vm, &'t str) -> JsonResult<Value>,
    ) -> JsonResult<Value> {
        let opening = self.position;
        let mut unescaped = String::new();
        self.position += 1;
        loop {
            let start = self.position;
            let stop = self.skip(vm, |byte| byte != b'"' && byte != b'\\' && byte >= b' ')?;
            let run = &self.text[start..self.position];
            match (stop, self.rest().len()) {
                (Some(b'"'), _) => {
                    self.position += 1;
                    if unescaped.is_empty() {
                        return plain(self, vm, run);
                    }
                    vm.write(&mut unescaped, run)?;
                    return Ok(vm.string_from(unescaped)?);
                }
                (None, _) | (Some(b'\\'), 1) => {
                    return Err(self.error(opening, "unterminated string"));
                }
                (Some(b'\\'), _) => {
                    vm.write(&mut unescaped, run)?;
                    vm.write(&mut unescaped, self.escape()?.encode_utf8(&mut [0; 4]))?;
                }
                _ => {
                    return Err(self.malformed(
                        self.position,
                        "a control character must be escaped within a string",
                    ));
                }
            }
        }
    }

    fn escape(&mut self) -> JsonResult<char> {
        let character = match self.rest()[1] {
            same @ (b'"' | b'\\' | b'/') => same.into(),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => return self.unicode_escape(),
            _ => return Err(self.error(self.position, "invalid escape sequence")),
        };
        self.position += 2;
        Ok(character)
    }

    /// Half of a surrogate pair is valid JSON but no character, so it becomes U+FFFD.
    fn unicode_escape(&mut self) -> JsonResult<char> {
        let code_unit = |bytes: &[u8]| {
            let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
            digits.iter().try_fold(0, |unit, &digit| {
                Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
            })
        };
        let first = code_unit(self.rest())
            .ok_or_else(|| self.malformed(self.position + 1, "`\\u` needs four hex digits"))?;
        let units = [first].into_iter().chain(code_unit(&self.rest()[6..]));
        let character = char::decode_utf16(units).next().and_then(Result::ok);
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        self.position += 6 * character.len_utf16();
        Ok(character)
    }
}
