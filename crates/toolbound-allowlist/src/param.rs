//! What a caller may give a row.

use std::fmt;

use crate::value::{Scalar, Value};

pub(crate) static ARGS: Param<'static> = Param {
    name: "args",
    kind: ParamType::Any,
    presence: Presence::List,
};
pub(crate) static STDIN: Param<'static> = Param {
    name: "stdin",
    kind: ParamType::Any,
    presence: Presence::Optional,
};

/// One named value that a row takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Param<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: ParamType<'a>,
    pub(crate) presence: Presence<'a>,
}

/// The type of a [`Param`], or of each item if it is a list.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParamType<'a> {
    /// Text without NUL that cannot begin an argument with `-` or `@`.
    Text,
    /// Any text without NUL.
    Any,
    /// An ASCII letter, digit or `_`, then those or `. : / -`, with no `..`.
    Word,
    /// A whole number.
    #[non_exhaustive]
    Int {
        /// The least allowed, if the row says.
        min: Option<i64>,
        /// The most allowed, if the row says.
        max: Option<i64>,
    },
    /// One of these words.
    Enum(Vec<&'a str>),
    /// A path inside the workspace, counted from the tool's working folder.
    Path,
    /// A bool that adds this argument when true.
    Flag(&'a str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence<'a> {
    Required,
    Optional,
    Default(&'a str),
    List,
}

impl<'a> Param<'a> {
    /// The key under which a caller gives it.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// What it takes.
    pub fn kind(&self) -> &ParamType<'a> {
        &self.kind
    }

    /// Whether a call without it is refused.
    pub fn is_required(&self) -> bool {
        self.presence == Presence::Required
    }

    /// Whether it takes a list, which may be empty or left out.
    pub fn is_list(&self) -> bool {
        self.presence == Presence::List
    }

    /// The value that stands in when a caller gives none: text, an int or a bool.
    pub fn default_value(&self) -> Option<Value<'a>> {
        let Presence::Default(text) = self.presence else {
            return None;
        };
        Some(match self.kind.accept(&Value::Text(text)).ok()? {
            Scalar::Int(number) => Value::Int(number),
            Scalar::Bool(on) => Value::Bool(on),
            Scalar::Text(_) => Value::Text(text),
        })
    }

    /// Whether leaving it out drops the argument that holds it.
    pub(crate) fn may_be_absent(&self) -> bool {
        matches!(self.presence, Presence::Optional | Presence::List)
    }
}

impl ParamType<'_> {
    /// Whether the caller, not the row, decides what the characters are.
    pub(crate) fn is_free_text(&self) -> bool {
        matches!(self, Self::Text | Self::Any)
    }
}

/// A short form for usage lines: `<pattern>`, `<glob?>`, `<lines=10>`, `<files...>`.
impl fmt::Display for Param<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        match self.presence {
            Presence::Required => write!(f, "<{name}>"),
            Presence::Optional => write!(f, "<{name}?>"),
            Presence::Default(value) => write!(f, "<{name}={value}>"),
            Presence::List => write!(f, "<{name}...>"),
        }
    }
}
