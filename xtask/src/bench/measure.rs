//! What a process costs.

use std::fs;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use wait4::Wait4;

pub(super) const TRUE: &str = "/usr/bin/true";

pub(super) struct Cost {
    /// Seconds of CPU time in the main thread, and so none of any child's.
    pub(super) cpu: f64,
    pub(super) peak_bytes: f64,
    pub(super) succeeded: bool,
    pub(super) stdout: String,
}

pub(super) fn cost_of(command: &mut Command) -> Result<Cost> {
    let mut child = spawn(command)?;
    let mut stdout = Vec::new();
    child
        .stdout
        .take()
        .context("no stdout")?
        .read_to_end(&mut stdout)?;
    // A process's own figures can be read until it is reaped.
    waitid(
        WaitId::Pid(Pid::from_child(&child)),
        WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
    )?;
    let cpu = cpu_seconds(child.id())?;
    let used = child.wait4()?;
    Ok(Cost {
        cpu,
        peak_bytes: used.rusage.maxrss as f64,
        succeeded: used.status.success(),
        stdout: String::from_utf8_lossy(&stdout).into_owned(),
    })
}

/// The CPU time of a process's main thread so far.
pub(super) fn cpu_seconds(process: u32) -> Result<f64> {
    let schedule = fs::read_to_string(format!("/proc/{process}/schedstat"))?;
    let nanoseconds: f64 = schedule.split(' ').next().unwrap_or_default().parse()?;
    Ok(nanoseconds / 1e9)
}

pub(super) fn spawn(command: &mut Command) -> Result<Child> {
    let child = command.stdout(Stdio::piped()).spawn();
    child.with_context(|| {
        format!(
            "cannot start {:?}; install it, as docs/performance.md says",
            command.get_program()
        )
    })
}

pub(super) fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

/// Each contender's median over `rounds` turns. Taking turns spreads the machine's moods evenly.
pub(super) fn medians<const N: usize>(
    rounds: usize,
    mut sample: impl FnMut(usize) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, samples) in samples.iter_mut().enumerate() {
            samples.push(sample(contender)?);
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[rounds / 2]
    }))
}

/// The median seconds of a bare spawn of [`TRUE`], and then of each of the quick calls that `call`
/// makes. Those are numbered from 0.
pub(super) fn spawn_and_call_medians<const N: usize>(
    mut call: impl FnMut(usize) -> Result<()>,
) -> Result<[f64; N]> {
    // `Command` is a bare `posix_spawn` when nothing is set, and a tool gets few variables too.
    let mut bare = Command::new(TRUE);
    bare.env_clear();
    medians(21, |contender| {
        let mut once = || match contender.checked_sub(1) {
            None => bare.status().map(drop).map_err(Into::into),
            Some(number) => call(number),
        };
        medians(101, |_| seconds(&mut once)).map(|[median]| median)
    })
}
