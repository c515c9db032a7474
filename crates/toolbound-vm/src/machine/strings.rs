//! Making and reading strings and bytes.

use std::rc::Rc;

use super::Vm;
use crate::cost;
use crate::heap::{Buffer, Bytes, Growable, Ref, Str, Text};
use crate::hints;
use crate::outcome::shortened;
use crate::unwind::{Result, Unwind};
use crate::value::Value;

impl Vm<'_> {
    /// The text of a string, paid for as one pass over it.
    #[inline]
    pub(crate) fn text(&self, string: Ref<Str>) -> Result<Text> {
        self.pay_for_bytes(self.byte_len(string))?;
        Ok(self.heap.text(string))
    }

    /// [`text`](Self::text), or a `type` error with this message if `value` is no string.
    #[inline]
    pub(crate) fn expect_text(&self, value: Value, message: &str) -> Result<Text> {
        match value {
            Value::Str(string) => self.text(string),
            _ => Err(self.wrong_type(message, value, None)),
        }
    }

    /// The characters of a string from `start` up to `end`, paid for by their own size.
    pub(crate) fn substring(
        &mut self,
        string: Ref<Str>,
        start: usize,
        end: usize,
    ) -> Result<Value> {
        let start = self.byte_offset(string, start.min(end))?;
        let end = self.byte_offset(string, end)?;
        self.string(&self.heap.text(string)[start..end])
    }

    #[inline]
    pub(crate) fn byte_len(&self, string: Ref<Str>) -> usize {
        self.heap.str(string).len()
    }

    /// `len(string)`. It is counted once.
    #[inline]
    pub(crate) fn char_count(&self, string: Ref<Str>) -> Result<usize> {
        let object = &self.heap.strings[string];
        if let Some(count) = object.known_chars() {
            return Ok(count);
        }
        let text = self.heap.str(string);
        self.pay_for_bytes(text.len())?;
        let count = if text.is_ascii() {
            text.len()
        } else {
            text.chars().count()
        };
        object.remember_chars(count);
        Ok(count)
    }

    /// Where a character starts, or the end for a position past the last. Takes constant time once
    /// a string has been indexed that far.
    pub(crate) fn byte_offset(&mut self, string: Ref<Str>, position: usize) -> Result<usize> {
        let count = self.char_count(string)?;
        let len = self.byte_len(string);
        if position >= count || count == len {
            return Ok(if position >= count { len } else { position });
        }
        let Some(buffer) = self.heap.strings[string].buffer() else {
            self.pay(position / cost::SKIPPED_CHARS_PER_STEP)?;
            return Ok(self
                .heap
                .str(string)
                .char_indices()
                .nth(position)
                .map_or(len, |(offset, _)| offset));
        };
        let missing =
            Buffer::marks_needed(position).saturating_sub(self.heap.buffers[buffer].marks.len());
        self.make_room_in(missing, |vm| &mut vm.heap.buffers[buffer].marks)?;
        self.pay(cost::STRING_MARK * (missing + 1))?;
        Ok(self.heap.buffers[buffer].offset_of(position))
    }

    /// A new string, copied from `text`.
    #[inline]
    pub(crate) fn string(&mut self, text: &str) -> Result<Value> {
        self.pay(1 + text.len() / cost::BYTES_PER_STEP)?;
        self.new_string(text)
    }

    #[inline]
    pub(super) fn new_string(&mut self, text: &str) -> Result<Value> {
        if text.len() <= Str::UNBUFFERED {
            return self.store(Str::new(text)).map(Value::Str);
        }
        self.reserve(text.len())?;
        self.string_from(text.to_owned())
    }

    /// A new string that takes over a buffer which was made with [`grow`](Self::grow) or
    /// [`write`](Self::write), or [reserved](Self::reserve).
    pub(crate) fn string_from(&mut self, mut text: String) -> Result<Value> {
        self.release(Growable::bytes(&text));
        if text.len() <= Str::UNBUFFERED {
            return self.string(&text);
        }
        self.pay_for_bytes(text.len())?;
        text.shrink_to_fit();
        let len = text.len();
        let buffer = self.store(Buffer {
            text: Rc::new(text),
            marks: Vec::new(),
        })?;
        self.store(Str::prefix(buffer, len)).map(Value::Str)
    }

    /// Appends to a builtin's own `String`.
    #[inline]
    pub(crate) fn write(&mut self, out: &mut String, text: &str) -> Result<()> {
        self.grow(out, text.len())?;
        out.push_str(text);
        self.pay(1)
    }

    #[inline(never)]
    pub(super) fn concatenate(&mut self, left: Ref<Str>, right: Ref<Str>) -> Result<Value> {
        let head = self.heap.str(left);
        let tail = self.heap.str(right);
        if head.len() + tail.len() > Str::UNBUFFERED {
            return self.concatenate_long(left, right);
        }
        self.pay_for_bytes(head.len() + tail.len())?;
        self.store(Str::joined(head, tail)).map(Value::Str)
    }

    #[inline(never)]
    fn concatenate_long(&mut self, left: Ref<Str>, right: Ref<Str>) -> Result<Value> {
        let head_len = self.byte_len(left);
        let tail = self.text(right)?;
        let len = head_len + tail.len();
        // The buffer is shared if `tail` is in it, or if a builtin is reading it.
        let is_extensible =
            |text: &Rc<String>| text.len() == head_len && Rc::strong_count(text) == 1;
        let joined = match self.heap.strings[left]
            .buffer()
            .filter(|&buffer| is_extensible(&self.heap.buffers[buffer].text))
        {
            Some(buffer) => {
                self.make_room_in(tail.len(), |vm| {
                    Rc::make_mut(&mut vm.heap.buffers[buffer].text)
                })?;
                Rc::make_mut(&mut self.heap.buffers[buffer].text).push_str(&tail);
                Value::Str(self.store(Str::prefix(buffer, len))?)
            }
            None => {
                self.reserve(len)?;
                self.string_from([&*self.text(left)?, &*tail].concat())?
            }
        };
        // Otherwise `len(s)` in a loop that appends to `s` would count from the start each time.
        if let (Some(count), Value::Str(joined)) = (self.heap.strings[left].known_chars(), joined) {
            self.heap.strings[joined].remember_chars(count + self.char_count(right)?);
        }
        Ok(joined)
    }

    /// `string * count`
    pub(crate) fn repeat_string(&mut self, string: Ref<Str>, count: usize) -> Result<Value> {
        let len = self.byte_len(string).saturating_mul(count);
        self.reserve(len)?;
        self.pay_for_bytes(len)?;
        self.string_from(if len == 0 {
            String::new()
        } else {
            self.heap.str(string).repeat(count)
        })
    }

    pub(super) fn char_at(&mut self, string: Ref<Str>, index: Value) -> Result<Value> {
        let position = self.position_in("String", self.char_count(string)?, index)?;
        let start = self.byte_offset(string, position)?;
        let text = self.heap.str(string);
        self.store(Str::new(&text[start..text.ceil_char_boundary(start + 1)]))
            .map(Value::Str)
    }

    /// The content of a `bytes` value, paid for as one pass over it.
    pub(crate) fn bytes(&self, bytes: Ref<Bytes>) -> Result<Bytes> {
        self.pay_for_bytes(self.heap.bytes[bytes].len())?;
        Ok(self.heap.bytes[bytes].clone())
    }

    pub(super) fn join_bytes(&mut self, a: Ref<Bytes>, b: Ref<Bytes>) -> Result<Value> {
        let a = self.bytes(a)?;
        let b = self.bytes(b)?;
        let mut joined = Vec::new();
        self.grow(&mut joined, a.len() + b.len())?;
        joined.extend_from_slice(&a);
        joined.extend_from_slice(&b);
        self.bytes_from(joined)
    }

    /// A new `bytes` value that takes over a buffer which was grown or reserved.
    pub(crate) fn bytes_from(&mut self, mut bytes: Vec<u8>) -> Result<Value> {
        self.pay_for_bytes(bytes.len())?;
        self.release(bytes.bytes());
        bytes.shrink_to_fit();
        self.store(Rc::new(bytes)).map(Value::Bytes)
    }

    /// A `type` error about `value`. If that is an error which some function returned, what the
    /// script's author needs to know is its message, whatever other hint there is.
    #[cold]
    pub(crate) fn wrong_type(&self, message: &str, value: Value, hint: Option<String>) -> Unwind {
        let error = Unwind::type_error(message);
        if let Some(cause) = self.error_message(value) {
            let cause = shortened(cause, self.limits().max_error_length() / 2);
            return error.hint(format!(
                "the value is an error that a function returned (test with \
                 `type(x) == \"error\"`): {cause}{}",
                self.inherited_hint(value)
            ));
        }
        match (value, hint) {
            (Value::Bytes(_), _) => error.hint(hints::BYTES),
            (_, Some(hint)) => error.hint(hint),
            (_, None) => error,
        }
    }
}
