//! Values as text.

use std::fmt::{self, Write};

use arrayvec::ArrayString;
use limits_core::internal::fixed::vm::TEXT_PIECE_BYTES;

use super::Vm;
use super::compare::Path;
use crate::bytecode::Reg;
use crate::cost;
use crate::heap::{List, Map, Record, Ref, Symbol};
use crate::outcome::shortened;
use crate::unwind::Result;
use crate::value::Value;

/// A float as scripts see it: `100.0`, `1e+16`, `1e-05`, `inf`, `nan`.
pub(crate) struct FloatText(pub(crate) f64);

impl fmt::Display for FloatText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `Debug` has the right digits, and turns to an exponent at the same sizes.
        let mut text = ArrayString::<32>::new();
        write!(text, "{:?}", self.0)?;
        match text.split_once('e') {
            _ if self.0.is_nan() => f.write_str("nan"),
            Some((digits, exponent)) => write!(
                f,
                "{digits}e{:+03}",
                exponent.parse::<i32>().unwrap_or_default()
            ),
            None => f.write_str(&text),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    List(Ref<List>),
    Map(Ref<Map>),
    Record(Ref<Record>),
}

struct Printer<'a> {
    out: &'a mut String,
    /// Stops soon after the text is this long.
    enough: usize,
    path: Path<Container>,
    /// The names still to print of the records on the path; the next is last.
    names: Vec<Symbol>,
}

impl Vm<'_> {
    /// `str(value)`
    pub(crate) fn show(&mut self, value: Value) -> Result<Value> {
        match value {
            Value::Str(_) => Ok(value),
            Value::Int(int) => self.string(itoa::Buffer::new().format(int)),
            _ => {
                let mut text = String::new();
                self.write_value(&mut text, value)?;
                self.string_from(text)
            }
        }
    }

    /// Appends `str(value)` to a builtin's own buffer.
    pub(crate) fn write_value(&mut self, out: &mut String, value: Value) -> Result<()> {
        match value {
            Value::Str(string) => self.write(out, &self.heap.text(string)),
            _ => self.write_nested(out, value, usize::MAX),
        }
    }

    /// A value as it would print within a list, cut to a length that suits a message.
    pub(crate) fn excerpt(&mut self, value: Value) -> Result<String> {
        let mut text = String::new();
        let length = self.limits().max_error_length() / 2;
        self.write_nested(&mut text, value, length * char::MAX_LEN_UTF8)?;
        let excerpt = shortened(&text, length);
        self.free(text);
        Ok(excerpt)
    }

    pub(crate) fn print(&mut self, value: Value) -> Result<()> {
        let Value::Str(string) = self.show(value)? else {
            return Ok(());
        };
        let text = self.heap.text(string);
        for piece in pieces(&text).chain(["\n"]) {
            self.pay_for_bytes(piece.len())?;
            self.window.push(piece);
            self.host.printed(piece);
        }
        Ok(())
    }

    pub(super) fn interpolate(&mut self, first: Reg, count: u8) -> Result<Value> {
        // A long string at the front is appended to, as it would be by `+`.
        let head = match self.reg(first) {
            Value::Str(head) if self.heap.strings[head].buffer().is_some() => Some(head),
            _ => None,
        };
        let mut text = String::new();
        self.grow(&mut text, 16 * usize::from(count))?;
        for part in first + u8::from(head.is_some())..first + count {
            self.write_value(&mut text, self.reg(part))?;
        }
        match (head, self.string_from(text)?) {
            (Some(head), Value::Str(tail)) => self.concatenate(head, tail),
            (_, whole) => Ok(whole),
        }
    }

    fn write_nested(&mut self, out: &mut String, value: Value, enough: usize) -> Result<()> {
        let mut printer = Printer {
            out,
            enough,
            path: Path::new(),
            names: Vec::new(),
        };
        let mut next = Some(value);
        while let Some(value) = next
            && printer.out.len() <= enough
        {
            printer.open(self, value)?;
            next = printer.advance(self)?;
        }
        printer.path.free(self);
        self.free(printer.names);
        Ok(())
    }
}

impl Printer<'_> {
    /// Writes a value, or only the opening of one that holds others.
    fn open(&mut self, vm: &mut Vm, value: Value) -> Result<()> {
        vm.pay(cost::SHOW_VALUE)?;
        let (container, opening) = match value {
            Value::List(list) => (Container::List(list), "["),
            Value::Map(map) => (Container::Map(map), "{"),
            Value::Record(record) => {
                if let Some(field) = vm.class(record).and_then(|class| class.shown_as)
                    && let Some(Value::Str(shown)) = vm.field(record, field)?
                {
                    let text = vm.heap.text(shown);
                    return vm.write(self.out, &text[..text.ceil_char_boundary(self.enough)]);
                }
                let Record { shape, ref fields } = vm.heap.records[record];
                let count = fields.len();
                vm.grow(&mut self.names, count)?;
                vm.pay(count)?;
                self.names
                    .extend(vm.shapes.fields_backwards(shape).map(|(name, _)| name));
                (Container::Record(record), "record {")
            }
            _ => return self.leaf(vm, value),
        };
        self.path.enter(vm, container)?;
        vm.write(self.out, opening)
    }

    /// Writes what comes before the next value, closing the containers that have no more.
    fn advance(&mut self, vm: &mut Vm) -> Result<Option<Value>> {
        while let Some((container, cursor)) = self.path.innermost() {
            let container = *container;
            let position = *cursor;
            let next = match container {
                Container::Map(map) => vm.heap.maps[map].next_entry(cursor),
                Container::List(list) => vm.heap.lists[list]
                    .get(position)
                    .map(|&item| (Value::Nil, item)),
                Container::Record(record) => vm.heap.records[record]
                    .fields
                    .get(position)
                    .map(|&field| (Value::Nil, field)),
            };
            *cursor = (*cursor).max(position + 1);
            let Some((key, value)) = next else {
                self.path.leave();
                vm.write(
                    self.out,
                    if matches!(container, Container::List(_)) {
                        "]"
                    } else {
                        "}"
                    },
                )?;
                continue;
            };
            if position > 0 {
                vm.write(self.out, ", ")?;
            }
            match container {
                Container::List(_) => return Ok(Some(value)),
                Container::Map(_) => self.leaf(vm, key)?,
                Container::Record(_) => {
                    let name = self.names.pop().map(|name| vm.shapes.name(name).clone());
                    self.quoted(vm, &name.unwrap_or_default())?;
                }
            }
            vm.write(self.out, ": ")?;
            return Ok(Some(value));
        }
        Ok(None)
    }

    fn leaf(&mut self, vm: &mut Vm, value: Value) -> Result<()> {
        let out = &mut *self.out;
        match value {
            Value::Nil => vm.write(out, "nil"),
            Value::True => vm.write(out, "true"),
            Value::False => vm.write(out, "false"),
            Value::Int(int) => vm.write(out, itoa::Buffer::new().format(int)),
            Value::Float(float) => {
                vm.pay(cost::SHOW_FLOAT)?;
                vm.write(out, &FloatText(float.get()).to_string())
            }
            Value::BigInt(big) if vm.heap.bigs[big].bits() as usize > self.enough => {
                vm.write(out, "<a very large int>")
            }
            Value::BigInt(big) => vm.write_big(out, &vm.heap.bigs[big].clone()),
            Value::Str(string) => self.quoted(vm, &vm.heap.text(string)),
            Value::Bytes(bytes) => {
                let bytes = vm.heap.bytes[bytes].clone();
                let shown = &bytes[..bytes.len().min(self.enough)];
                vm.grow(out, 2 * shown.len())?;
                for piece in shown.chunks(TEXT_PIECE_BYTES) {
                    vm.pay(piece.len())?;
                    out.push_str(&hex::encode(piece));
                }
                Ok(())
            }
            Value::Coroutine(coroutine) => {
                vm.write(out, &format!("<coroutine {}>", vm.status(coroutine)))
            }
            Value::Module(module) => vm.write(
                out,
                &format!("<module {}>", vm.program.modules[module].name),
            ),
            _ => match vm.signature(value) {
                Some((name, _)) if !name.starts_with('<') => {
                    vm.write(out, &format!("<function {name}>"))
                }
                _ => vm.write(out, &format!("<{}>", vm.type_name(value))),
            },
        }
    }

    fn quoted(&mut self, vm: &mut Vm, text: &str) -> Result<()> {
        vm.write(self.out, "\"")?;
        for piece in pieces(&text[..text.ceil_char_boundary(self.enough)]) {
            vm.pay(piece.len() / cost::SCANNED_BYTES_PER_STEP)?;
            let mut written = 0;
            for (position, byte) in piece.bytes().enumerate() {
                let escape = match byte {
                    b'\\' => "\\\\",
                    b'"' => "\\\"",
                    b'\n' => "\\n",
                    b'\t' => "\\t",
                    _ => continue,
                };
                vm.write(self.out, &piece[written..position])?;
                vm.write(self.out, escape)?;
                written = position + 1;
            }
            vm.write(self.out, &piece[written..])?;
        }
        vm.write(self.out, "\"")
    }
}

/// `text` in pieces that are small enough to work on between two payments.
pub(crate) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (piece, rest) = text.split_at(text.floor_char_boundary(TEXT_PIECE_BYTES));
        text = rest;
        Some(piece)
    })
}
