//! The layout of a script's values.
//!
//! A [`Value`] is 16 bytes: a tag that gives its type, and 8 bytes of payload. Nil, bools, floats
//! and ints that fit in 64 bits lie wholly within it. Anything larger is an object on the
//! [heap](crate::heap), and the payload is a [`Ref`]: the number of the object's slot among the
//! objects of its type. A value therefore owns nothing. It is `Copy`, has no destructor and no
//! reference count, and copying one shares the object. The collector decides when an object ends.
//!
//! An int is an `Int` whenever it fits, so each number has one form and a `BigInt` is never small.

use crate::heap::{Big, Bytes, Channel, Closure, Coroutine, List, Map, Record, Ref, Str, Variable};

/// A script's value, or a handle to one on the heap.
///
/// Every payload is one integer or pointer of 8 bytes. That lets rustc keep a value in two machine
/// registers, so a `bool` or an `f64` here would slow every instruction down.
///
/// The narrow tag keeps a copy as two moves. One 16-byte move would stall after the two stores that
/// usually come just before it.
#[derive(Debug, Clone, Copy, Default)]
#[repr(u8)]
pub(crate) enum Value {
    #[default]
    Nil,
    False,
    True,
    Int(i64),
    Float(Float),
    Str(Ref<Str>),
    List(Ref<List>),
    Map(Ref<Map>),
    Record(Ref<Record>),
    Function(Ref<Closure>),
    /// An int that does not fit in an `i64`.
    BigInt(Ref<Big>),
    Bytes(Ref<Bytes>),
    Coroutine(Ref<Coroutine>),
    Channel(Ref<Channel>),
    Native(NativeId),
    /// A position in [`Program::modules`](crate::bytecode::Program).
    Module(usize),
    /// A captured variable that is also assigned. Scripts see only its content.
    Variable(Ref<Variable>),
    /// A global before its `let`, or a deleted map key. Scripts never see it.
    Unset,
}

const _: () = assert!(size_of::<Value>() <= 16);

/// A builtin that is written in Rust: its number among the run's
/// [`Natives`](crate::machine::Natives).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct NativeId(pub(crate) usize);

/// The bits of an `f64`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Float(u64);

impl Float {
    #[inline(always)]
    pub(crate) fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl Value {
    pub(crate) fn is_nil(self) -> bool {
        matches!(self, Self::Nil)
    }

    pub(crate) fn is_int(self) -> bool {
        matches!(self, Self::Int(_) | Self::BigInt(_))
    }

    pub(crate) fn is_number(self) -> bool {
        self.is_int() || matches!(self, Self::Float(_))
    }

    pub(crate) fn is_function(self) -> bool {
        matches!(self, Self::Function(_) | Self::Native(_))
    }

    /// An int, or a float with no fraction, that fits in an `i64`.
    #[inline(always)]
    pub(crate) fn as_whole(self) -> Option<i64> {
        match self {
            Self::Int(int) => Some(int),
            Self::Float(float) => {
                // The cast saturates, and only 2^63 would pass for the `i64::MAX` that it gives.
                let whole = float.get() as i64;
                if whole as f64 == float.get() && whole != i64::MAX {
                    Some(whole)
                } else {
                    None
                }
            }
            _ => None,
        }
    }
}

impl From<bool> for Value {
    #[inline(always)]
    fn from(truth: bool) -> Self {
        if truth { Self::True } else { Self::False }
    }
}

impl From<f64> for Value {
    #[inline(always)]
    fn from(float: f64) -> Self {
        Self::Float(Float(float.to_bits()))
    }
}

impl From<usize> for Value {
    /// A length or a position, which memory keeps far below `i64::MAX`.
    #[inline(always)]
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}
