//! Today's binary against what each release offered and stored, as recorded in `fixtures/release`.
//!
//! Today's binary may offer more. Do not edit a recording to make a test pass: a failure here means
//! that a user of that release would be broken.
#![allow(clippy::unwrap_used)]

mod interface;
#[path = "../support/mcp.rs"]
mod mcp;
mod recording;
mod stored;
#[path = "../support/mod.rs"]
mod support;
