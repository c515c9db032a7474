//! Ten thousand mixed calls gain no process, zombie, descriptor or memory.

use std::time::Duration;
use std::{fs, thread};

use limits_core::{Budget, Cancel};
use rustix::process::{Pid, getpid};
use toolbound_exec::{
    Capture, Command, Containment, Ending, Hooks, Sandbox, probe, release_supervisors,
};

use crate::support::{descendants, is_alive, is_supervisor, kibibytes, limits, millis, sh};

pub(crate) const CASES: crate::Cases = cases![ten_thousand_calls_leave_nothing_behind];

const THREADS: usize = 2;

struct CancelOnOutput(Cancel);

impl Hooks for CancelOnOutput {
    fn text(&mut self, _: &str) {
        self.0.cancel();
    }
}

fn call(number: usize, can_confine: bool) {
    let cancel = Cancel::new();
    let program = |path| Command::new(path, &limits());
    let (mut command, expected) = match number % 10 {
        0 => (sh("sleep 60 & exit 3"), Ending::Exited(3)),
        1 => (
            program("/usr/bin/yes")
                .capture(Capture::Window)
                .timeout(millis(2)),
            Ending::TimedOut,
        ),
        2 => (sh("echo; exec sleep 60").cancel(&cancel), Ending::Cancelled),
        3 => (
            program("/bin/sleep")
                .arg("60")
                .timeout(Budget::Limited(Duration::from_micros(number as u64 % 997))),
            Ending::TimedOut,
        ),
        4 => (
            program("/bin/cat").stdin(vec![7; 200_000]),
            Ending::Exited(0),
        ),
        5 => (sh("kill -KILL $$"), Ending::Signaled(9)),
        6 => return drop(program("/no/program").run().unwrap_err()),
        _ => (program("/bin/true"), Ending::Exited(0)),
    };
    if can_confine && number.is_multiple_of(7) {
        command = command.sandbox(Sandbox::new());
    }
    let outcome = command.run_with(&mut CancelOnOutput(cancel)).unwrap();
    assert_eq!(outcome.ending(), expected, "{command:?}");
    assert_ne!(outcome.containment(), Some(Containment::Incomplete));
}

fn calls(count: usize, can_confine: bool) {
    thread::scope(|scope| {
        let run = || (0..count / THREADS).for_each(|number| call(number, can_confine));
        // Joined by hand, which also waits for each thread's own descriptors to be closed.
        for thread in [(); THREADS].map(|()| scope.spawn(run)) {
            thread.join().unwrap();
        }
    });
}

/// The size of the table of descriptors, which can be read without privileges and grows by a leak.
fn descriptor_slots(pid: Pid) -> u64 {
    kibibytes(pid, "FDSize")
}

fn ten_thousand_calls_leave_nothing_behind() {
    let can_confine = probe(&limits()).sandbox_containment().is_some();
    let open_descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let heaviest = |measure: fn(Pid) -> u64| descendants().into_iter().map(measure).max().unwrap();
    let memory = |pid| kibibytes(pid, "RssAnon");

    calls(500, can_confine);
    let (supervisor_memory, supervisor_slots) = (heaviest(memory), heaviest(descriptor_slots));
    release_supervisors();
    let (own_memory, own_descriptors) = (memory(getpid()), open_descriptors());

    calls(10_000, can_confine);
    let left = descendants();
    assert!(
        left.len() <= 2 * THREADS && left.iter().all(|&pid| is_supervisor(pid) && is_alive(pid)),
        "{left:?}"
    );
    assert!(heaviest(memory) < supervisor_memory + 128);
    assert_eq!(heaviest(descriptor_slots), supervisor_slots);
    release_supervisors();
    assert_eq!(
        (descendants(), open_descriptors()),
        (vec![], own_descriptors)
    );
    assert!(
        memory(getpid()) < own_memory + 1024,
        "{} KiB after {own_memory}",
        memory(getpid())
    );
    // Without a sandbox only part of the case has run, and this gives up.
    crate::sandbox::level();
}
