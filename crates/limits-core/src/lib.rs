//! Every Toolbound limit and its default, the lanes, and the head/tail output window.
//!
//! Invariant: a [`Limits`] always starts from the defaults in this crate and holds a valid value
//! for every key. Unset means the default, and zero never means "unlimited".
//!
//! ```
//! use limits_core::{Limits, Overrides, Source, Window};
//!
//! let overrides = Overrides::new().set("max_output", 200)?.set("max_memory", "64MiB")?;
//! let limits = Limits::default().with(&overrides, Source::Library);
//! assert_eq!(limits.max_frames(), 10_000);
//! assert!(Overrides::new().set("max_frames", "unlimited").is_err());
//!
//! let mut window = Window::new(limits.max_output());
//! window.push(&"a long log line\n".repeat(10_000));
//! let rendered = window.render("");
//! assert!(rendered.truncated());
//! assert_eq!(rendered.text().chars().count(), 200);
//! # Ok::<(), limits_core::LimitError>(())
//! ```
#![forbid(unsafe_code)]

mod allowance;
mod cancel;
mod error;
mod fixed;
mod keys;
mod lane;
mod limits;
mod links;
mod overrides;
mod parameters;
mod units;
mod value;
mod window;
mod wording;

pub use cancel::Cancel;
pub use error::LimitError;
pub use keys::Key;
pub use lane::Lane;
pub use limits::{Limits, Source};
pub use overrides::Overrides;
pub use value::{Budget, Value};
pub use window::{Rendered, Window};

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    /// Bounds that no operator needs to set, by the crate that uses them.
    pub mod fixed {
        pub use crate::fixed::*;
    }

    pub use crate::allowance::{Allowance, Reservation};
    pub use crate::cancel::{Subscription, on_cancel};
    pub use crate::error::cause_and_remedy;
    pub use crate::keys::key;
    pub use crate::links::{Obstacle, Resolved, resolve_links, resolve_links_with};
    pub use crate::overrides::shared_key;
    pub use crate::parameters::likely_parameter;
    pub use crate::units::{format_duration, format_size, parse_duration, parse_size};
    pub use crate::window::{INTERRUPTED_SUFFIX, shorten, split_suffix, timeout_suffix};
    pub use crate::wording::{escape_controls, is_hidden, is_utf16, nearest, quote, underline};
}
