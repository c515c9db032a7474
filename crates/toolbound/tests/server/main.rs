//! `toolbound serve`, tested through the real binary: on its stdio, and over HTTP on loopback.
#![allow(clippy::unwrap_used, reason = "the helpers fail as the tests do")]

#[path = "../support/mcp.rs"]
mod mcp;
#[path = "../support/mod.rs"]
mod support;

mod approval;
mod batches;
mod cancelling;
mod crashes;
mod elicitation;
mod file_size_limit;
mod files;
mod folders;
mod hosts;
mod http;
mod http_bounds;
mod job_store;
mod jobs;
mod lanes;
mod line_breaks;
mod listing;
mod log;
mod loose_calls;
mod mask_guarantees;
mod masks;
mod memory;
mod mounts;
mod refused_arguments;
mod result_size;
mod saving;
mod scene;
mod stdio;
mod stdio_bounds;
mod swapped_folders;
mod tasks;
mod tokens;
mod undo;
