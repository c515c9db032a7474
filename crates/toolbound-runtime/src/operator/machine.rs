//! What `toolbound init` asks of the machine.

use std::env;
use std::path::Path;

use limits_core::internal::fixed::runtime::SETTINGS_QUERY_TIMEOUT;
use limits_core::{Budget, Limits};
use toolbound_exec::Command;

/// Runs one of the user's own programs, and returns its stdout and its stderr, however it exited.
///
/// It gets the user's variables, and then `variables`. It runs in `/`, since a project's files can
/// name a program for a package manager to run.
pub fn query_program(
    program: &Path,
    arguments: &[&str],
    variables: &[(&str, &str)],
) -> Option<(String, String)> {
    let mut command = Command::new(program, &Limits::default())
        .args(arguments)
        .cwd("/")
        .timeout(Budget::Limited(SETTINGS_QUERY_TIMEOUT));
    for (name, value) in env::vars_os() {
        command = command.env(name, value);
    }
    for (name, value) in variables {
        command = command.env(name, value);
    }
    let outcome = command.run().inspect_err(|error| {
        tracing::info!(?program, %error, "cannot ask a program for its settings");
    });
    let output = outcome.ok()?.into_output();
    let (stdout, stderr) = output.streams()?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Some((text(stdout), text(stderr)))
}
