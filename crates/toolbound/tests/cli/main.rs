//! The real binary, as a person at a shell uses it.
#![allow(clippy::unwrap_used)]

mod call;
mod conventions;
mod history;
mod init;
mod manual;
mod policy;
mod run;
mod sandbox;
#[path = "../support/mod.rs"]
mod support;
