//! Runs tests and commands on Debian's kernels, in an emulated machine that nothing can harm.

mod guest;
mod packages;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::guest::{Guest, Job};
use crate::shell::{Run, cargo, root};
use crate::tools;

#[derive(Debug, Clone, Copy)]
struct Kernel {
    version: &'static str,
    /// The package that depends on the latest build of this version.
    package: &'static str,
}

impl Kernel {
    const ALL: [Self; 2] = [
        Self {
            version: "6.1",
            package: "linux-image-amd64",
        },
        Self {
            version: "6.12",
            package: "linux-image-6.12-amd64",
        },
    ];

    fn named(version: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|known| known.version == version);
        found.with_context(|| format!("there is no kernel {version:?}; choose 6.1 or 6.12"))
    }
}

/// Filters for the cases of toolbound-exec that run in a guest: those whose result depends on the
/// kernel. Emulation is too slow for all of them.
const SANDBOX_CASES: &[&str] = &[
    "sandbox::only_granted",
    "sandbox::attributes_can_be_changed",
    "sandbox::other_processes",
    "sandbox_gaps::",
    "sandbox_network::",
    "network_link::",
    "sandbox_sockets::own_sockets",
    "sandbox_sockets::no_swap",
    "sandbox_runtimes::a_static_musl",
    "private_folders::each_call",
    "private_folders::python",
    "private_folders::a_workspace",
    "masks::stand_ins",
    "masks::a_protected_program",
    "masks::a_file_replaced_during",
];

/// The guest's kernel is old already, so the machines that simulate one are left out.
const REAL_KERNEL_ONLY: [&str; 3] = ["--skip=Ubuntu2404", "--skip=Debian12", "--skip=Barest"];

/// Arguments for the guest's own tests, as the user and as root. Each case runs on one kernel at
/// least, and the slow ones on no more.
fn cases_left_out(kernel: Kernel) -> (&'static [&'static str], &'static [&'static str]) {
    match kernel.version {
        "6.1" => (&["--skip=default_limits", "--skip=delegation::"], &[]),
        _ => (
            &["--skip=by_sampling", "--skip=in_a_container"],
            &["--skip=bounds::", "--skip=delegation::"],
        ),
    }
}

/// The step `kernels` of `cargo xtask ci --full`.
pub(crate) fn check() -> Result<()> {
    let (exec, guest) = (build_test("exec")?, build_test("guest")?);
    tools::debian_program("musl-gcc", "musl-tools")?;
    tools::debian_program("systemd-run", "systemd")?;
    tools::debian_program("dbus-daemon", "dbus-user-session")?;
    let mut failed = Vec::new();
    for kernel in Kernel::ALL {
        eprintln!("Linux {}", kernel.version);
        let (as_user, as_root) = cases_left_out(kernel);
        let mut jobs = vec![
            test_job(&guest, as_user, false),
            test_job(&guest, as_root, true),
        ];
        for &filter in SANDBOX_CASES {
            let arguments = [&[filter], &REAL_KERNEL_ONLY[..]].concat();
            jobs.push(test_job(&exec, &arguments, false));
        }
        let machine = Guest {
            kernel,
            delegates_cgroup: true,
            allows_namespaces: true,
            programs: programs_beside(&guest)?,
        };
        if let Err(error) = run_tests(&machine, &jobs) {
            failed.push(format!("on Linux {}, {error:#}", kernel.version));
        }
    }
    ensure!(failed.is_empty(), "{}", failed.join("; "));
    Ok(())
}

/// `cargo xtask guest`.
pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let mut machine = Guest {
        kernel: Kernel::named("6.12")?,
        delegates_cgroup: true,
        allows_namespaces: true,
        programs: PathBuf::new(),
    };
    let (mut as_root, mut test) = (false, None);
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value = || {
            words
                .next()
                .with_context(|| format!("{word} needs a value"))
        };
        match word {
            "--kernel" => machine.kernel = Kernel::named(value()?)?,
            "--test" => test = Some(value()?),
            "--root" => as_root = true,
            "--no-cgroup" => machine.delegates_cgroup = false,
            "--no-namespaces" => machine.allows_namespaces = false,
            "--" => break,
            _ => bail!("there is no option {word:?}; put the command or the filter after `--`"),
        }
    }
    let rest: Vec<_> = words.collect();

    if let Some(name) = test {
        let program = build_test(name)?;
        machine.programs = programs_beside(&program)?;
        return run_tests(&machine, &[test_job(&program, &rest, as_root)]);
    }
    ensure!(!rest.is_empty(), "give a shell command after `--`");
    machine.programs = build("build --package toolbound", "toolbound")?;
    machine.programs.pop();
    let words = vec!["/bin/sh".to_owned(), "-c".to_owned(), rest.join(" ")];
    let code = machine.run(&[Job { as_root, words }])?.exit_codes[0];
    ensure!(code == 0, "the command exited with {code}");
    Ok(())
}

fn test_job(program: &Path, arguments: &[&str], as_root: bool) -> Job {
    let mut words = vec![program.to_string_lossy().into_owned()];
    words.extend(arguments.iter().map(|&word| word.to_owned()));
    Job { as_root, words }
}

/// Fails unless each job ran some tests, ignored none and passed them all.
fn run_tests(machine: &Guest, jobs: &[Job]) -> Result<()> {
    let report = machine.run(jobs)?;
    ensure!(
        report.exit_codes.iter().all(|&code| code == 0),
        "some tests failed"
    );
    let complete = report
        .test_summaries
        .iter()
        .filter(|line| is_complete(line));
    ensure!(complete.count() == jobs.len(), "some tests did not run");
    Ok(())
}

fn is_complete(summary: &str) -> bool {
    summary.contains("; 0 failed; 0 ignored;") && !summary.contains(" 0 passed;")
}

/// Builds the test target with this name, whichever crate has it.
fn build_test(name: &str) -> Result<PathBuf> {
    for entry in fs::read_dir(root().join("crates"))? {
        let entry = entry?;
        let source = entry.path().join("tests").join(name);
        if source.join("main.rs").exists() || source.with_extension("rs").exists() {
            let package = entry.file_name();
            let package = package.display();
            return build(
                &format!("test --no-run --package {package} --test {name}"),
                name,
            );
        }
    }
    bail!("no crate has a test target {name:?}")
}

/// Runs cargo, and returns the program that it built for `target`.
fn build(arguments: &str, target: &str) -> Result<PathBuf> {
    let messages = cargo(arguments)
        .args(["--locked", "--message-format=json-render-diagnostics"])
        .read()?;
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line)?;
        if message["target"]["name"] == target
            && let Some(program) = message["executable"].as_str()
        {
            return Ok(program.into());
        }
    }
    bail!("cargo built no program for {target}")
}

/// The folder that holds `toolbound`, given a test program in its `deps`.
fn programs_beside(test: &Path) -> Result<PathBuf> {
    let folder = test.ancestors().nth(2);
    Ok(folder.context("a test lies outside cargo's folder")?.into())
}

#[cfg(test)]
mod tests {
    use super::is_complete;

    #[test]
    fn a_run_that_ignores_a_test_or_finds_none_is_not_complete() {
        let summary = |passed, ignored| {
            format!("test result: ok. {passed} passed; 0 failed; {ignored} ignored; 0 measured;")
        };
        assert!(is_complete(&summary(10, 0)));
        assert!(!is_complete(&summary(10, 10)));
        assert!(!is_complete(&summary(0, 0)));
    }
}
