//! Recording and undoing, on real folders.
#![allow(clippy::unwrap_used)]

mod bounds;
mod coverage;
mod failures;
mod overlap;
mod properties;
mod support;
mod undoing;
