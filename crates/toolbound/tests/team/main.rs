//! The stores and the operator's control of them, and replicas on a real PostgreSQL server.
#![allow(clippy::unwrap_used, reason = "the helpers fail as the tests do")]

#[path = "../support/mcp.rs"]
mod mcp;
#[path = "../server/scene.rs"]
#[allow(dead_code, reason = "the server's tests use the rest")]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod both_stores;
mod chaos;
mod connecting;
mod failures;
mod manual;
mod metrics;
#[path = "../support/postgres.rs"]
mod postgres;
mod replicas;
mod team;
