//! Plain data, as it passes between a script and its host.

use serde::{Serialize, Serializer};

/// A value that belongs to no script. Records arrive as maps, and map keys as text.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Data {
    /// `nil`
    #[default]
    Nil,
    /// `true` or `false`
    Bool(bool),
    /// An int. A script cannot pass one that does not fit.
    Int(i64),
    /// A float, which is what a number without the `i` suffix is.
    Float(f64),
    /// A string.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// A list.
    List(Vec<Data>),
    /// A map, in the order of insertion.
    Map(Vec<(String, Data)>),
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => serializer.serialize_unit(),
            Self::Bool(truth) => serializer.serialize_bool(*truth),
            Self::Int(int) => serializer.serialize_i64(*int),
            Self::Float(float) => serializer.serialize_f64(*float),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::List(items) => serializer.collect_seq(items),
            Self::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

macro_rules! data_from {
    ($($source:ty => $variant:ident),+) => {$(
        impl From<$source> for Data {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

data_from!(bool => Bool, i64 => Int, f64 => Float, &str => Text, String => Text, Vec<Data> => List);
