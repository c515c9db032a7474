//! The file tools on real folders.
#![allow(clippy::unwrap_used, reason = "the helpers fail as the tests do")]

mod bounds;
mod changing;
mod editing;
mod paths;
mod reading;
mod searching;
mod support;
