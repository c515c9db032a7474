//! Keeps Toolbound's jobs, output, changes, tokens, approvals and audit log in PostgreSQL.
//!
//! Invariant: each change is one statement, so a process that stalls or dies between two of them
//! holds no row and leaves nothing half done. Every wait for the database has a deadline.
//!
//! This crate has the SQL and the connections, and treats results and records as opaque text. Its
//! functions block; the driver's async code stays inside. `schema.sql` describes the tables.
//!
//! This crate serves `toolbound-runtime`, and promises nothing to other programs.
#![forbid(unsafe_code)]

mod address;
mod approvals;
mod audit;
mod changes;
mod database;
mod jobs;
mod output;
mod replicas;
mod schema;
mod session;
mod tls;
mod tokens;

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::address::{Address, has_password};
    pub use crate::changes::ChangeSession;
    pub use crate::database::{Database, is_permanent, was_not_sent};
    pub use crate::jobs::{JobRow, QueueFull};
    pub use crate::replicas::{Listener, Renewal, Topic};
    pub use crate::tokens::Revocation;
}
