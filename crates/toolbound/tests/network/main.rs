//! `net=private`, `listen=` and host names, through the real binary and real clients.
//!
//! Every server here is started by a test, on the loopback. Toolbound runs with an `/etc/hosts` of
//! its own and without DNS, so no real name can be looked up.
#![allow(clippy::unwrap_used, reason = "the helpers fail as the tests do")]

#[path = "../support/mcp.rs"]
mod mcp;
#[allow(dead_code, reason = "the server's tests use the rest")]
#[path = "../server/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod bounds;
mod clients;
mod machine;
mod names;
mod private;
mod stand_ins;
