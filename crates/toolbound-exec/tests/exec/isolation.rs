//! What one call cannot do to later calls, or leave behind for other users.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::{getpid, getpriority_process};
use toolbound_exec::{Capture, Command};

use crate::sandbox::{Site, unavailable_reason};
use crate::sandbox_tools::python;
use crate::support::{find_program, limits, printed, sh, text};

pub(crate) const UNCONFINED_CASES: crate::Cases =
    cases![changes_to_a_supervisor_do_not_reach_the_next_call];
pub(crate) const CONFINED_CASES: crate::Cases = cases![
    a_sandbox_can_reschedule_only_its_own_processes,
    a_sandbox_cannot_set_the_id_bits,
];

/// Prints what a process inherits and another process can change.
const SETTINGS: &str = "nice; ionice; chrt -p $$ | cut -d: -f2; taskset -p $$ | cut -d: -f2
    cd /proc/self; cat limits oom_score_adj coredump_filter timerslack_ns | grep -v locks";

/// Each of these changes the scheduling of the process `$target`.
const RESCHEDULINGS: [&str; 4] = [
    "renice -n 19 -p $target",
    "ionice -c 3 -p $target",
    "chrt --idle -p 0 $target",
    "taskset -pc $(taskset -pc $$ | grep -o '[0-9]*$') $target",
];

fn find_scheduling_programs() {
    for name in ["renice", "ionice", "chrt", "taskset"] {
        find_program(name);
    }
}

fn changes_to_a_supervisor_do_not_reach_the_next_call() {
    find_scheduling_programs();
    find_program("prlimit");
    let before = printed(sh(SETTINGS));
    let mut changes = RESCHEDULINGS.to_vec();
    changes.push("prlimit --pid $target --nofile=99");
    changes.push("prlimit --pid $target --fsize=0:");
    // A supervisor's files in `/proc` belong to root.
    if rustix::process::geteuid().is_root() {
        changes.push("echo 777 >/proc/$target/oom_score_adj");
        changes.push("echo 1 >/proc/$target/coredump_filter");
        changes.push("echo 777 >/proc/$target/timerslack_ns");
    }
    for change in changes {
        printed(sh(&format!("target=$PPID; {change}")));
        assert_eq!(printed(sh(SETTINGS)), before, "{change}");
    }
}

fn a_sandbox_can_reschedule_only_its_own_processes() {
    let site = Site::new();
    find_scheduling_programs();
    let before = printed(site.sh(SETTINGS));
    let own_priority = getpriority_process(None).unwrap();
    // The supervisor, another of its threads, and the runner where the sandbox can see it.
    let mut others = vec![
        "$PPID".to_owned(),
        "$(ls /proc/$PPID/task | grep -vx $PPID | tail -1)".to_owned(),
    ];
    if unavailable_reason("namespaces").is_some() {
        others.push(getpid().to_string());
    }
    for change in RESCHEDULINGS {
        for target in &others {
            site.assert_denied(&format!("target={target}; {change}"));
        }
        assert_eq!(printed(site.sh(SETTINGS)), before, "{change}");
        printed(site.sh(&format!("target=$$; {change}")));
        printed(site.sh(&format!(
            "target=$(setsid sleep 30 >&2 & echo $!); {change}"
        )));
    }
    site.assert_denied("renice -n 19 -g $PPID");
    site.assert_denied("ionice -c 3 -P $PPID");
    // No process has this user, so nothing is changed even if the call is let through.
    find_program("perl");
    site.assert_denied("perl -e 'setpriority(2, 1234567, 19) or die $!'");
    site.assert_denied("ionice -c 3 -u 1234567");
    assert_eq!(getpriority_process(None).unwrap(), own_priority);
    assert_eq!(printed(site.sh("nice -n 19 ionice -c 3 nice")), "19\n");
}

/// Tries each way to give a file a mode, first a plain one and then one with each of the bits.
const MODE_SETTER: &str = r#"
import ctypes, os, platform, stat, struct

libc = ctypes.CDLL(None, use_errno=True)
CREATE = os.O_CREAT | os.O_WRONLY

def call(*args: object) -> None:
    if libc.syscall(*args) < 0:
        raise OSError(ctypes.get_errno(), "")

def unnamed(name: bytes, mode: int) -> None:
    file = os.open(".", os.O_TMPFILE | os.O_WRONLY, mode)
    os.link(f"/proc/self/fd/{file}", name, src_dir_fd=file)

ways = {
    "chmod": lambda name, mode: (os.open(name, CREATE), os.chmod(name, mode)),
    "fchmod": lambda name, mode: os.fchmod(os.open(name, CREATE), mode),
    "openat": lambda name, mode: os.open(name, CREATE, mode),
    "mknod": lambda name, mode: os.mknod(name, stat.S_IFREG | mode),
    "tmpfile": unnamed,
    "openat2": lambda name, mode: call(437, -100, name, struct.pack("QQQ", CREATE, mode, 0), 24),
}
if platform.machine() == "x86_64":
    ways["open"] = lambda name, mode: call(2, name, CREATE, mode)
    ways["creat"] = lambda name, mode: call(85, name, mode)
    ways["old_mknod"] = lambda name, mode: call(133, name, stat.S_IFREG | mode, 0)

for way, create in ways.items():
    for mode in 0o755, 0o4755, 0o2755:
        try:
            create(f"{way}-{mode:o}".encode(), mode)
        except OSError:
            assert mode != 0o755 or way == "openat2", way
"#;

fn a_sandbox_cannot_set_the_id_bits() {
    let site = Site::new();
    let (python, home) = python();
    fs::create_dir(site.path("work/out")).unwrap();
    let setter = Command::new(python, &limits())
        .args(["-I", "-c", MODE_SETTER])
        .cwd(site.path("work/out"))
        .capture(Capture::Window);
    printed(setter.sandbox(site.sandbox().read(home)));
    let mut with_a_bit = Vec::new();
    for entry in fs::read_dir(site.path("work/out")).unwrap() {
        let entry = entry.unwrap();
        if entry.metadata().unwrap().mode() & 0o6000 != 0 {
            with_a_bit.push(entry.file_name());
        }
    }
    assert!(with_a_bit.is_empty(), "{with_a_bit:?}");
    site.assert_denied("cp /bin/true out/true && chmod 4755 out/true");

    // On a folder the group's bit only passes the group on, and shared repositories use it.
    let outcome = site.sh("mkdir out/shared; chmod 2770 out/shared; stat -c %a out/shared");
    assert_eq!(text(&outcome.run().unwrap()), "2770\n");
}
