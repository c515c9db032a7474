//! Interactive jobs and following a job's output, through the real binary and real programs.
#![allow(clippy::unwrap_used, reason = "the helpers fail as the tests do")]

#[allow(dead_code, reason = "the network's tests use the rest")]
#[path = "../network/machine.rs"]
mod machine;
#[path = "../support/mcp.rs"]
mod mcp;
#[allow(dead_code, reason = "the server's tests use the rest")]
#[path = "../server/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod following;
mod input;
mod lifetime;
mod talk;
