//! Bounds that no operator needs to set, by the crate that uses them.
//!
//! A bound that an operator could want to change is a key instead. A key is a promise to users;
//! a constant here can change in any release.

pub mod allowlist;
pub mod cgroups;
pub mod changes;
pub mod command;
pub mod exec;
pub mod files;
pub mod js;
pub mod net;
pub(crate) mod own;
pub mod replicas;
pub mod runtime;
pub mod sampling;
pub mod server;
pub mod syntax;
pub mod vm;
