//! What becomes of a case that needs something which this machine lacks: it is never a pass.

use std::{env, process};

use crate::machine::{Kernel, Machine};
use crate::sandbox::Site;
use crate::support::find_program;

pub(crate) const CASES: crate::Cases = cases![a_case_that_cannot_run_is_ignored_or_fails];
pub(crate) const ROLES: crate::Cases = cases![needs_a_sandbox, needs_a_missing_program];

/// With this set to 1, as it is in CI, a case that cannot run fails.
const REQUIRE: &str = "TOOLBOUND_REQUIRE_SANDBOX";

/// The exit code by which a case's process says that it could not run.
pub(crate) const IGNORED: i32 = 77;

/// Ends the case as ignored, or as failed where everything is required.
#[track_caller]
pub(crate) fn give_up(reason: &str) -> ! {
    let is_required = env::var_os(REQUIRE).is_some_and(|value| value == "1");
    assert!(!is_required, "{REQUIRE} is set, but {reason}");
    eprintln!("{reason}");
    process::exit(IGNORED)
}

fn a_case_that_cannot_run_is_ignored_or_fails() {
    let machine = Machine {
        kernel: Kernel::NoLandlock,
        ..Machine::USUAL
    };
    for (&(role, _), missing) in ROLES.iter().zip(["Landlock", "no-such-program"]) {
        for (required, code) in [("", IGNORED), ("1", 101)] {
            let output = machine.command(role).env(REQUIRE, required).output();
            let output = output.unwrap();
            assert_eq!(output.status.code(), Some(code), "{role}");
            assert!(String::from_utf8_lossy(&output.stderr).contains(missing));
        }
    }
}

fn needs_a_sandbox() {
    Site::new();
}

fn needs_a_missing_program() {
    find_program("no-such-program");
}
