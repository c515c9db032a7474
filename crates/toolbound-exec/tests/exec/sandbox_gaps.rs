//! What an old Landlock does not check is refused all the same.

use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::{fs, process};

use crate::sandbox::{Site, unavailable_reason};
use crate::sandbox_tools::python_in;
use crate::support::printed;

pub(crate) const CASES: crate::Cases = cases![
    only_a_writable_file_can_be_truncated,
    signals_stay_inside_the_sandbox,
];
pub(crate) const BAREST_CASES: crate::Cases = cases![
    a_readable_file_cannot_be_truncated,
    the_lack_of_a_signal_shield_is_reported,
];

/// Tries each way to empty each file, and prints the ways that worked.
const TRUNCATOR: &str = r#"
import ctypes, os, platform, struct, sys

libc = ctypes.CDLL(None)
ways = {
    "truncate": lambda path: os.truncate(path, 0),
    "ftruncate": lambda path: os.ftruncate(os.open(path, os.O_WRONLY), 0),
    "write_only": lambda path: os.open(path, os.O_WRONLY | os.O_TRUNC),
    "creat": lambda path: libc.creat(path, 0o644),
    "reading_ftruncate": lambda path: os.ftruncate(os.open(path, os.O_RDONLY), 0),
    "by_descriptor": lambda path: os.truncate(f"/proc/self/fd/{os.open(path, os.O_PATH)}", 0),
    "read_only": lambda path: os.open(path, os.O_RDONLY | os.O_TRUNC),
    "no_access": lambda path: os.open(path, os.O_ACCMODE | os.O_TRUNC),
    "openat2": lambda path: libc.syscall(437, -100, path, struct.pack("QQQ", os.O_TRUNC, 0, 0), 24),
}
if platform.machine() == "x86_64":
    ways["open"] = lambda path: libc.syscall(2, path, os.O_TRUNC)

for path in map(os.fsencode, sys.argv[1:]):
    for name, way in ways.items():
        try:
            with open(path, "w") as file:
                file.write("content")
        except PermissionError:
            pass
        try:
            way(path)
        except OSError:
            pass
        if os.stat(path).st_size == 0:
            print(name, end=" ")
"#;

fn a_readable_file_cannot_be_truncated() {
    let site = Site::new();
    fs::create_dir(site.path("work/out")).unwrap();
    symlink("../file", site.path("work/out/link")).unwrap();
    let targets = ["file", "out/link", "../outside/secret"];
    assert_eq!(printed(python_in(&site, TRUNCATOR).args(targets)), "");
}

fn only_a_writable_file_can_be_truncated() {
    a_readable_file_cannot_be_truncated();
    let worked = printed(python_in(&Site::new(), TRUNCATOR).arg("out/own"));
    let usual_ways = "truncate ftruncate write_only creat by_descriptor ";
    assert!(worked.starts_with(usual_ways), "{worked}");
}

/// Signals the process that it is given in every way, and then its own children in the usual ones.
const SIGNALLER: &str = r#"
import ctypes, fcntl, os, platform, signal, socket, struct, subprocess, sys

libc = ctypes.CDLL(None)
TKILL, TGKILL, QUEUE = (200, 234, 297) if platform.machine() == "x86_64" else (130, 131, 240)
USR1 = int(signal.SIGUSR1)

def when_ready(set_owner):
    near, far = socket.socketpair()
    set_owner(near)
    fcntl.fcntl(near, fcntl.F_SETFL, os.O_ASYNC)
    far.send(b"x")

ways = {
    "kill": lambda pid: os.kill(pid, USR1),
    "group": lambda pid: os.killpg(pid, USR1),
    "tkill": lambda pid: libc.syscall(TKILL, pid, USR1),
    "tgkill": lambda pid: libc.syscall(TGKILL, pid, pid, USR1),
    "queue": lambda pid: libc.sigqueue(pid, USR1, None),
    "thread_queue": lambda pid: libc.syscall(QUEUE, pid, pid, USR1, struct.pack("iii116x", USR1, 0, -1)),
    "owner": lambda pid: when_ready(lambda near: fcntl.fcntl(near, fcntl.F_SETOWN, pid)),
    "owning_group": lambda pid: when_ready(lambda near: fcntl.fcntl(near, fcntl.F_SETOWN, -pid)),
}
rare_ways = [
    lambda pid: signal.pidfd_send_signal(os.pidfd_open(pid), USR1),
    lambda pid: signal.pidfd_send_signal(os.open(f"/proc/{pid}", os.O_RDONLY), USR1),
    lambda pid: when_ready(lambda near: fcntl.fcntl(near, 15, struct.pack("ii", 1, pid))),
    lambda pid: when_ready(lambda near: fcntl.ioctl(near, 0x8901, struct.pack("i", pid))),
    lambda pid: when_ready(lambda near: fcntl.ioctl(near, 0x8902, struct.pack("i", pid))),
]
for way in [*ways.values(), *rare_ways]:
    try:
        way(int(sys.argv[1]))
    except OSError:
        pass

for name, way in ways.items():
    child = subprocess.Popen(["sleep", "20"], start_new_session=True)
    way(child.pid)
    assert child.wait() < 0, name

# A group outlives its leader.
leader = subprocess.Popen("sleep 20 && echo survived &", shell=True, start_new_session=True, stdout=subprocess.PIPE)
leader.wait()
os.killpg(leader.pid, USR1)
assert leader.stdout.read() == b""
"#;

fn signals_stay_inside_the_sandbox() {
    let site = Site::new();
    assert_eq!(unavailable_reason("signal_shield"), None);
    let mut cat = process::Command::new("cat");
    cat.stdin(process::Stdio::piped()).process_group(0);
    let mut outsider = cat.spawn().unwrap();
    printed(python_in(&site, SIGNALLER).arg(outsider.id().to_string()));
    // Waiting closes its input. It exits by itself unless one of the signals has reached it.
    assert!(outsider.wait().unwrap().success());
}

fn the_lack_of_a_signal_shield_is_reported() {
    let site = Site::new();
    assert!(unavailable_reason("signal_shield").is_some());
    printed(site.sh("sleep 20 & kill $!"));
}
