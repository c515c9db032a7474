//! The allowlist through its public interface, against real folders and links.
#![allow(clippy::unwrap_used)]

mod binding;
mod built_in;
mod caps;
mod faults;
mod git_syntax;
mod paths;
mod properties;
mod rows;
mod saved_files;
mod settings;
mod support;
mod vet;
mod warnings;
