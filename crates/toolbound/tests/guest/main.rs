//! Tests that need a real old kernel, or that could harm the machine: fork bombs, cgroups and
//! kernel settings. They run only in an emulated guest, by `cargo xtask guest --test guest`.
#![allow(clippy::unwrap_used)]

/// Pairs each test function with its name.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => { &[$((concat!(module_path!(), "::", stringify!($case)), $case)),+] };
}

mod bounds;
mod cgroups;
mod delegation;
mod machine;
#[path = "../support/mcp.rs"]
mod mcp;
mod sandbox;
mod scene;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};

type Cases = &'static [(&'static str, fn())];

/// What runs as the unprivileged user.
const USER_CASES: &[Cases] = &[
    machine::CASES,
    sandbox::CASES,
    delegation::CASES,
    delegation::USER_CASES,
    cgroups::CASES,
    cgroups::USER_CASES,
    bounds::CASES,
    bounds::USER_CASES,
];

/// What runs as root. A case that changes a kernel setting puts it back.
const ROOT_CASES: &[Cases] = &[
    machine::CASES,
    sandbox::CASES,
    delegation::CASES,
    delegation::ROOT_CASES,
    cgroups::CASES,
    bounds::CASES,
];

fn main() -> ExitCode {
    toolbound_runtime::init();
    let kernel_options = fs::read_to_string("/proc/cmdline").unwrap_or_default();
    if !kernel_options.starts_with("toolbound_guest ") {
        eprintln!("These tests could harm this machine. Run `cargo xtask guest --test guest`.");
        return ExitCode::FAILURE;
    }
    if env::args().any(|word| word == delegation::AS_EMBEDDER) {
        delegation::embed();
        return ExitCode::SUCCESS;
    }
    let groups = if rustix::process::geteuid().is_root() {
        ROOT_CASES
    } else {
        USER_CASES
    };
    let mut trials = Vec::new();
    for (name, case) in groups.concat() {
        trials.push(Trial::test(name.trim_start_matches("guest::"), move || {
            case();
            Ok(())
        }));
    }
    // A case may use up the whole machine, so they take turns.
    let mut arguments = Arguments::from_args();
    arguments.test_threads = Some(1);
    libtest_mimic::run(&arguments, trials).exit_code()
}
