//! The table of limits. One row gives a key its default, its range, its getter and its manual entry.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::value::{Budget, UNLIMITED, Unit, Value};
use crate::{LimitError, Limits, wording};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const MILLISECOND: u64 = 1;
const SECOND: u64 = 1000 * MILLISECOND;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Declares one group of keys. A row is `name: Kind = default`, then `=>` and any of `at_least(n)`,
/// `at_most(n)`, `fixed()` and `per_call()`. Its doc comment is the text that users see.
macro_rules! limit_group {
    (
        $title:literal, from $offset:expr;
        $($(#[doc = $doc:literal])+ $name:ident: $kind:ident = $default:expr $(=> $($rule:ident($($arg:expr)?)),+)?;)+
    ) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        enum Position { $($name),+ }

        pub(super) const SPECS: &[Spec] = &[$(
            Spec::new::<$kind>($title, stringify!($name), concat!($($doc),+), $default)
                $($(.$rule($($arg)?))+)?
        ),+];
        pub(super) const END: usize = $offset + SPECS.len();

        #[allow(non_upper_case_globals)]
        pub(super) mod by_name {
            use super::*;
            $(
                $(#[doc = $doc])+
                pub const $name: Key = Key($offset + Position::$name as usize);
            )+
        }

        impl Limits {$(
            $(#[doc = $doc])+
            pub fn $name(&self) -> <$kind as Kind>::Typed {
                <$kind as Kind>::typed(self.raw(by_name::$name))
            }
        )+}
    };
}

mod bounds;
mod lanes;
mod network;
mod policy;
mod process;
mod replicas;
mod script;
mod server;
mod source;
mod storage;
mod waiting;

/// Each [`Key`] as a constant of its own name, so that the compiler finds a misspelt one.
pub mod key {
    pub use super::bounds::by_name::*;
    pub use super::lanes::by_name::*;
    pub use super::network::by_name::*;
    pub use super::policy::by_name::*;
    pub use super::process::by_name::*;
    pub use super::replicas::by_name::*;
    pub use super::script::by_name::*;
    pub use super::server::by_name::*;
    pub use super::source::by_name::*;
    pub use super::storage::by_name::*;
    pub use super::waiting::by_name::*;
}

const GROUPS: &[&[Spec]] = &[
    script::SPECS,
    source::SPECS,
    process::SPECS,
    bounds::SPECS,
    network::SPECS,
    lanes::SPECS,
    waiting::SPECS,
    policy::SPECS,
    storage::SPECS,
    replicas::SPECS,
    server::SPECS,
];
pub(crate) const KEY_COUNT: usize = server::END;

static TABLE: [&Spec; KEY_COUNT] = {
    let mut table = [&GROUPS[0][0]; KEY_COUNT];
    let (mut group, mut filled) = (0, 0);
    while group < GROUPS.len() {
        let mut row = 0;
        while row < GROUPS[group].len() {
            table[filled] = &GROUPS[group][row];
            filled += 1;
            row += 1;
        }
        group += 1;
    }
    table
};

/// How a row's stored number is read. The types are reachable from getters but cannot be named.
#[allow(unreachable_pub, missing_debug_implementations)]
mod kinds {
    use super::{Budget, Duration, UNLIMITED, Unit};

    pub trait Kind {
        type Typed;
        const UNIT: Unit;
        const MAY_BE_UNLIMITED: bool = false;
        fn typed(raw: u64) -> Self::Typed;
    }

    pub struct Count;
    pub struct Size;
    pub struct Time;
    pub struct OpenCount;
    pub struct OpenSize;
    pub struct OpenTime;

    impl Kind for Count {
        type Typed = usize;
        const UNIT: Unit = Unit::Count;
        fn typed(raw: u64) -> usize {
            usize::try_from(raw).unwrap_or(usize::MAX)
        }
    }

    impl Kind for Size {
        type Typed = usize;
        const UNIT: Unit = Unit::Bytes;
        fn typed(raw: u64) -> usize {
            Count::typed(raw)
        }
    }

    impl Kind for Time {
        type Typed = Duration;
        const UNIT: Unit = Unit::Milliseconds;
        fn typed(raw: u64) -> Duration {
            Duration::from_millis(raw)
        }
    }

    impl Kind for OpenCount {
        type Typed = Budget<u64>;
        const UNIT: Unit = Unit::Count;
        const MAY_BE_UNLIMITED: bool = true;
        fn typed(raw: u64) -> Budget<u64> {
            if raw == UNLIMITED {
                Budget::Unlimited
            } else {
                Budget::Limited(raw)
            }
        }
    }

    impl Kind for OpenSize {
        type Typed = Budget<u64>;
        const UNIT: Unit = Unit::Bytes;
        const MAY_BE_UNLIMITED: bool = true;
        fn typed(raw: u64) -> Budget<u64> {
            OpenCount::typed(raw)
        }
    }

    impl Kind for OpenTime {
        type Typed = Budget<Duration>;
        const UNIT: Unit = Unit::Milliseconds;
        const MAY_BE_UNLIMITED: bool = true;
        fn typed(raw: u64) -> Budget<Duration> {
            OpenCount::typed(raw).map(Duration::from_millis)
        }
    }
}
pub(crate) use kinds::{Count, Kind, OpenCount, OpenSize, OpenTime, Size, Time};

/// One row of the table.
#[derive(Debug)]
pub(crate) struct Spec {
    pub(crate) name: &'static str,
    group: &'static str,
    about: &'static str,
    pub(crate) unit: Unit,
    pub(crate) default: u64,
    pub(crate) least: u64,
    pub(crate) most: u64,
    pub(crate) may_be_unlimited: bool,
    per_call: bool,
}

/// The rules for a call's own `timeout`, which is no key: it stands for the budget of any lane.
pub(crate) static CALL_TIMEOUT: Spec = Spec::new::<OpenTime>("", "timeout", "", UNLIMITED);

impl Spec {
    const fn new<K: Kind>(
        group: &'static str,
        name: &'static str,
        about: &'static str,
        default: u64,
    ) -> Self {
        // The ceilings leave room to add a time to an `Instant` and to multiply a size by a
        // small factor, so no user of a limit has to think about overflow.
        let most = match K::UNIT {
            Unit::Milliseconds => 36_500 * DAY,
            Unit::Count | Unit::Bytes => 1 << 56,
        };
        Self {
            name,
            group,
            about,
            unit: K::UNIT,
            default,
            least: 1,
            most,
            may_be_unlimited: K::MAY_BE_UNLIMITED,
            per_call: false,
        }
    }

    const fn at_least(self, least: u64) -> Self {
        Self { least, ..self }
    }

    const fn at_most(self, most: u64) -> Self {
        Self { most, ..self }
    }

    const fn fixed(self) -> Self {
        let default = self.default;
        self.at_least(default).at_most(default)
    }

    const fn per_call(self) -> Self {
        Self {
            per_call: true,
            ..self
        }
    }
}

/// The name of one limit, such as `max_frames`. Get one with [`str::parse`] or [`Key::all`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub(crate) usize);

impl Key {
    /// Every key, in the order of the manual.
    pub fn all() -> impl Iterator<Item = Key> {
        (0..KEY_COUNT).map(Key)
    }

    /// The name used in `toolbound.toml` and in results.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The heading under which the manual lists this key.
    pub fn group(self) -> &'static str {
        self.spec().group
    }

    /// What the limit bounds.
    pub fn about(self) -> &'static str {
        self.spec().about.trim_start()
    }

    /// Whether `"unlimited"` is accepted.
    pub fn may_be_unlimited(self) -> bool {
        self.spec().may_be_unlimited
    }

    /// Whether a caller may lower this limit for one call.
    pub fn is_per_call(self) -> bool {
        self.spec().per_call
    }

    pub(crate) fn value(self, raw: u64) -> Value {
        Value::from_raw(self.spec().unit, raw)
    }

    pub(crate) fn spec(self) -> &'static Spec {
        TABLE[self.0]
    }
}

impl FromStr for Key {
    type Err = LimitError;

    fn from_str(name: &str) -> Result<Self, LimitError> {
        Key::all().find(|key| key.name() == name).ok_or_else(|| {
            let remedy = if name.starts_with("sync_") && !name.contains("work") {
                "the sync lane's budget is `edge_window` less 1s, so set that".to_owned()
            } else if name == "timeout" {
                "each lane has its own: set `direct_timeout`, `edge_window` or `job_timeout`"
                    .to_owned()
            } else if let Some(near) = wording::nearest(name, Key::all().map(Key::name)) {
                format!("did you mean `{near}`?")
            } else {
                "`toolbound limits` lists them".to_owned()
            };
            LimitError::new(format!("{} is not a limit", wording::quote(name)), remedy)
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
