//! A full set of limits, and how overrides change it.

use std::fmt;

use serde::Serialize;

use crate::keys::{KEY_COUNT, key};
use crate::overrides::shared_key;
use crate::value::UNLIMITED;
use crate::{Key, LimitError, Overrides, Value};

/// Where the value of a limit came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// This crate.
    Default,
    /// `[limits]` in `toolbound.toml`.
    Config,
    /// The tool's row in the allowlist.
    Row,
    /// A command-line flag.
    Flag,
    /// A program that embeds Toolbound.
    Library,
    /// A remote caller, who can only lower a limit.
    Caller,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A value for every limit.
///
/// The only way to make one is to start from [`Limits::default`], so no caller can leave a limit
/// out or supply a default of its own:
///
/// ```compile_fail,E0451
/// let limits = limits_core::Limits { call_timeout: 0, ..Default::default() };
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Limits {
    values: [u64; KEY_COUNT],
    sources: [Source; KEY_COUNT],
    /// The call's own timeout, kept here for the sync lane, which has no timeout key to hold it.
    pub(crate) call_timeout: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            values: std::array::from_fn(|index| Key(index).spec().default),
            sources: [Source::Default; KEY_COUNT],
            call_timeout: UNLIMITED,
        }
    }
}

impl Limits {
    /// These limits, with each value in `overrides` replacing the one that was there.
    #[must_use]
    pub fn with(mut self, overrides: &Overrides, source: Source) -> Self {
        for (key, raw) in overrides.entries() {
            self.values[key.0] = raw;
            self.sources[key.0] = source;
        }
        self.call_timeout = overrides.timeout.unwrap_or(self.call_timeout);
        self
    }

    /// These limits, with the values that a remote caller asked for.
    ///
    /// # Errors
    /// If the caller tries to raise a limit, or to set one that is not [per call](Key::is_per_call).
    /// A [timeout](Overrides::timeout) is not refused: each lane takes it if it is shorter.
    pub fn lowered(mut self, asked: &Overrides) -> Result<Self, LimitError> {
        if let Some(key) = shared_key(asked) {
            let cause = format!("`{key}` is shared by all calls");
            return Err(LimitError::new(cause, "only the operator sets it"));
        }
        for &(key, raw) in &asked.values {
            if raw > self.raw(key) {
                let current = self.get(key);
                return Err(LimitError::new(
                    format!("`{key}` is {current} here and a caller can only lower it"),
                    format!("ask for {current} or less, or leave it out"),
                ));
            }
        }
        for (key, raw) in asked.entries() {
            if raw < self.raw(key) {
                self.values[key.0] = raw;
                self.sources[key.0] = Source::Caller;
            }
        }
        self.call_timeout = self.call_timeout.min(asked.timeout.unwrap_or(UNLIMITED));
        Ok(self)
    }

    /// The value of one limit, for showing. Each limit also has a typed getter of its own name.
    pub fn get(&self, key: Key) -> Value {
        key.value(self.raw(key))
    }

    /// Where the value of one limit came from.
    pub fn source(&self, key: Key) -> Source {
        self.sources[key.0]
    }

    pub(crate) fn raw(&self, key: Key) -> u64 {
        self.values[key.0]
    }
}

impl Overrides {
    /// Each key that is set. A call's own timeout counts as `direct_timeout` and `job_timeout`.
    fn entries(&self) -> impl Iterator<Item = (Key, u64)> {
        let lane_timeouts = self
            .timeout
            .into_iter()
            .flat_map(|raw| [(key::direct_timeout, raw), (key::job_timeout, raw)]);
        self.values.iter().copied().chain(lane_timeouts)
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map()
            .entries(Key::all().map(|key| (key, self.get(key).to_string())))
            .finish()
    }
}
