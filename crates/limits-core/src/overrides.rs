//! Changes to limits, checked as they are made.

use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};

use crate::keys::CALL_TIMEOUT;
use crate::{Key, LimitError, Value};

/// Values for some limits. A limit that is not set here keeps what it had.
///
/// It deserializes from a map of keys to values, as in the `[limits]` table of `toolbound.toml`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Overrides {
    pub(crate) values: Vec<(Key, u64)>,
    pub(crate) timeout: Option<u64>,
}

impl Overrides {
    /// Changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limit named `key`.
    ///
    /// # Errors
    /// If there is no such limit, or it cannot have this value.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Result<Self, LimitError> {
        self.insert(key.parse()?, &value.into())?;
        Ok(self)
    }

    /// Sets the time for a call in whichever lane it runs. It cannot lift the sync lane's budget.
    ///
    /// # Errors
    /// If the value is neither a duration above zero nor `"unlimited"`.
    pub fn timeout(mut self, value: impl Into<Value>) -> Result<Self, LimitError> {
        self.timeout = Some(value.into().to_raw(&CALL_TIMEOUT)?);
        Ok(self)
    }

    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.timeout.is_none()
    }

    fn insert(&mut self, key: Key, value: &Value) -> Result<(), LimitError> {
        let raw = value.to_raw(key.spec())?;
        self.values.retain(|&(earlier, _)| earlier != key);
        self.values.push((key, raw));
        Ok(())
    }
}

/// The first key in `overrides` that cannot differ from one call to the next.
pub fn shared_key(overrides: &Overrides) -> Option<Key> {
    let mut keys = overrides.values.iter().map(|&(key, _)| key);
    keys.find(|key| !key.is_per_call())
}

impl<'de> Deserialize<'de> for Overrides {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TableVisitor)
    }
}

struct TableVisitor;

impl<'de> Visitor<'de> for TableVisitor {
    type Value = Overrides;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of limits")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Overrides, A::Error> {
        let mut overrides = Overrides::new();
        while let Some(key) = table.next_key_seed(KeySeed)? {
            table.next_value_seed(ValueSeed {
                key,
                overrides: &mut overrides,
            })?;
        }
        Ok(overrides)
    }
}

// Failing inside a seed lets the format point at the key or value instead of the whole table.
struct KeySeed;

impl<'de> DeserializeSeed<'de> for KeySeed {
    type Value = Key;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Key, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)
    }
}

struct ValueSeed<'a> {
    key: Key,
    overrides: &'a mut Overrides,
}

impl<'de> DeserializeSeed<'de> for ValueSeed<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let value = Value::deserialize(deserializer)?;
        self.overrides
            .insert(self.key, &value)
            .map_err(de::Error::custom)
    }
}
