//! Strings: short ones inside their slot, and long ones in buffers that can grow.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::Deref;
use std::rc::Rc;

use arrayvec::ArrayString;

use super::objects::SHARED_HEADER;
use super::{Growable, Heap, Object, Ref, block};
use crate::cost;

const INLINE: usize = 24;

const _: () = assert!(
    INLINE < cost::BYTES_PER_STEP,
    "`join_fast` charges no steps"
);

/// Characters from one of a buffer's `marks` to the next.
const MARK_SPACING: usize = 32;

const UNKNOWN: u32 = u32::MAX;

pub(crate) struct Str {
    content: Content,
    hash: Cell<u32>,
    chars: Cell<u32>,
}

enum Content {
    Inline(ArrayString<INLINE>),
    Boxed(Rc<str>),
    /// The start of a buffer. Appending to a string that ends where its buffer does extends the
    /// buffer, which leaves every shorter string as it was.
    Prefix {
        buffer: Ref<Buffer>,
        len: usize,
    },
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) text: Rc<String>,
    /// Where every [`MARK_SPACING`]th character starts, as far as indexing has needed to know.
    pub(crate) marks: Vec<usize>,
}

impl Str {
    /// The longest text that is stored without a [`Buffer`].
    pub(crate) const UNBUFFERED: usize = 256;

    #[inline(always)]
    fn with(content: Content) -> Self {
        Self {
            content,
            hash: Cell::new(UNKNOWN),
            chars: Cell::new(UNKNOWN),
        }
    }

    /// Text of at most [`UNBUFFERED`](Self::UNBUFFERED) bytes.
    #[inline(always)]
    pub(crate) fn new(text: &str) -> Self {
        Self::with(
            ArrayString::from(text).map_or_else(|_| Content::Boxed(text.into()), Content::Inline),
        )
    }

    /// Two texts of at most [`UNBUFFERED`](Self::UNBUFFERED) bytes together.
    #[inline(always)]
    pub(crate) fn joined(left: &str, right: &str) -> Self {
        #[inline(always)]
        fn join<const N: usize>(left: &str, right: &str) -> ArrayString<N> {
            let mut text = ArrayString::new();
            text.push_str(left);
            text.push_str(right);
            text
        }
        Self::with(if left.len() + right.len() <= INLINE {
            Content::Inline(join(left, right))
        } else {
            Content::Boxed(join::<{ Self::UNBUFFERED }>(left, right).as_str().into())
        })
    }

    pub(crate) fn prefix(buffer: Ref<Buffer>, len: usize) -> Self {
        Self::with(Content::Prefix { buffer, len })
    }

    /// The string that is at `position` among a program's constants.
    #[inline(always)]
    pub(crate) fn constant(position: u32) -> Ref<Self> {
        Ref::new(position as usize)
    }

    pub(crate) fn buffer(&self) -> Option<Ref<Buffer>> {
        match self.content {
            Content::Prefix { buffer, .. } => Some(buffer),
            _ => None,
        }
    }

    /// Its length in characters, if that has been counted.
    #[inline(always)]
    pub(crate) fn known_chars(&self) -> Option<usize> {
        match self.chars.get() {
            UNKNOWN => None,
            count => Some(count as usize),
        }
    }

    pub(crate) fn remember_chars(&self, count: usize) {
        self.chars.set(count.try_into().unwrap_or(UNKNOWN));
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::with(Content::Inline(ArrayString::new()))
    }
}

impl Object for Str {
    #[inline(always)]
    fn footprint(&self) -> usize {
        match &self.content {
            Content::Boxed(text) => block(2 * size_of::<usize>() + text.len()),
            _ => 0,
        }
    }
}

impl Buffer {
    /// How many `marks` it takes to find the character at `position`.
    pub(crate) fn marks_needed(position: usize) -> usize {
        position / MARK_SPACING + 1
    }

    /// Where the character at `position`, which must exist, starts.
    pub(crate) fn offset_of(&mut self, position: usize) -> usize {
        let skip = |from: usize, count: usize| {
            from + self.text[from..]
                .char_indices()
                .nth(count)
                .map_or(0, |(offset, _)| offset)
        };
        while self.marks.len() < Self::marks_needed(position) {
            self.marks.push(
                self.marks
                    .last()
                    .map_or(0, |&last| skip(last, MARK_SPACING)),
            );
        }
        skip(self.marks[position / MARK_SPACING], position % MARK_SPACING)
    }
}

impl Object for Buffer {
    const SLOT: usize = SHARED_HEADER + size_of::<Self>();

    fn footprint(&self) -> usize {
        Growable::bytes(&*self.text) + self.marks.bytes()
    }
}

/// The text of a string. It does not borrow the heap, so a builtin can hold it and allocate.
#[derive(Clone)]
pub(crate) struct Text(TextStorage);

#[derive(Clone)]
enum TextStorage {
    Inline(ArrayString<INLINE>),
    Boxed(Rc<str>),
    Prefix(Rc<String>, usize),
}

impl Deref for Text {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        match &self.0 {
            TextStorage::Inline(text) => text,
            TextStorage::Boxed(text) => text,
            TextStorage::Prefix(text, len) => &text[..*len],
        }
    }
}

impl Heap {
    #[inline(always)]
    pub(crate) fn str(&self, string: Ref<Str>) -> &str {
        match &self.strings[string].content {
            Content::Inline(text) => text,
            Content::Boxed(text) => text,
            Content::Prefix { buffer, len } => &self.buffers[*buffer].text[..*len],
        }
    }

    #[inline(always)]
    pub(crate) fn text(&self, string: Ref<Str>) -> Text {
        Text(match &self.strings[string].content {
            Content::Inline(text) => TextStorage::Inline(*text),
            Content::Boxed(text) => TextStorage::Boxed(text.clone()),
            Content::Prefix { buffer, len } => {
                TextStorage::Prefix(self.buffers[*buffer].text.clone(), *len)
            }
        })
    }

    /// The order of two strings, if one is too short to cost a step.
    #[inline(never)]
    pub(crate) fn order_fast(&self, a: Ref<Str>, b: Ref<Str>) -> Option<Ordering> {
        let a = self.str(a);
        let b = self.str(b);
        if a.len().min(b.len()) >= cost::BYTES_PER_STEP {
            return None;
        }
        // Most strings differ in their first bytes, and a loop finds that sooner than `memcmp`.
        Some(a.bytes().cmp(b.bytes()))
    }

    /// One character of a string that is known to be ASCII, if a slot is free.
    #[inline(never)]
    pub(crate) fn char_fast(&mut self, string: Ref<Str>, position: usize) -> Option<Ref<Str>> {
        let text = self.str(string);
        if self.strings[string].known_chars() != Some(text.len()) {
            return None;
        }
        let mut character = ArrayString::new();
        character.push(char::from(*text.as_bytes().get(position)?));
        if !self.try_make_room::<Str>(0) {
            return None;
        }
        Some(self.insert(Str::with(Content::Inline(character))))
    }

    /// Joins two strings if the result fits in a slot, and a slot is free.
    #[inline(never)]
    pub(crate) fn join_fast(&mut self, left: Ref<Str>, right: Ref<Str>) -> Option<Ref<Str>> {
        let (&Content::Inline(head), &Content::Inline(tail)) =
            (&self.strings[left].content, &self.strings[right].content)
        else {
            return None;
        };
        if head.len() + tail.len() > INLINE || !self.try_make_room::<Str>(0) {
            return None;
        }
        // Append within the slot. Joining first and then copying the result would stall the
        // processor, which must finish the small stores before it can load them as one.
        let joined = self.insert(Str::with(Content::Inline(head)));
        if let Content::Inline(text) = &mut self.strings[joined].content {
            text.push_str(&tail);
        }
        Some(joined)
    }

    #[inline(always)]
    pub(super) fn hash_str(&self, string: Ref<Str>, text: &str) -> u32 {
        let cached = &self.strings[string].hash;
        if cached.get() == UNKNOWN {
            cached.set(self.hasher.hash_one(text) as u32);
        }
        cached.get()
    }
}
