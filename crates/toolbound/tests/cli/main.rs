//! The real binary, as a person at a shell uses it.
#![allow(clippy::unwrap_used)]

mod approval;
mod call;
mod coding;
mod conventions;
mod denials;
mod git_commit;
mod git_settings;
mod git_write;
mod history;
mod init;
mod lasting_program;
mod manual;
mod notes;
mod places;
mod policy;
mod run;
mod sandbox;
mod starter;
mod starter_builds;
mod starter_git;
#[path = "../support/mod.rs"]
mod support;
