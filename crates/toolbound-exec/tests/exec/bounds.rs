//! Each bound holds at its limit and ends a call past it. Every greedy program here stops by itself
//! at a fixed count and size.

use std::fs;
use std::time::{Duration, Instant};

use limits_core::Limits;
use rustix::mount::{self, MountFlags};
use rustix::process::{Pid, geteuid, getpid};
use tempfile::TempDir;
use toolbound_exec::{
    Bound, Child, Command, Containment, Ending, Enforcement, ErrorKind, Event, Outcome, Sandbox,
};

use crate::child::outcome_of;
use crate::machine::Machine;
use crate::support::{
    LONG_WAIT, children, find_program, holds_within, is_supervisor, limits, limits_with, printed,
    sh, sh_with, text, tool_processes,
};
use crate::unavailable::give_up;

/// Each of these runs with a sandbox and without.
pub(crate) const CASES: crate::Cases = cases![
    processes_are_counted,
    threads_are_counted,
    memory_is_added_up_over_children,
    shared_memory_counts_once_and_file_cache_not_at_all,
    processor_time_is_added_up,
    writes_are_added_up,
    a_spawned_child_is_held_without_a_reader,
];
pub(crate) const UNCONFINED_CASES: crate::Cases = cases![
    a_file_in_memory_counts_as_memory,
    a_child_that_borrows_memory_does_not_double_it,
    children_that_nobody_waits_for_are_counted,
    the_largest_call_is_ended_for_the_share,
    a_fast_allocator_is_ended_near_its_bound,
    watching_a_steady_tool_is_cheap,
];
pub(crate) const MOUNTING_CASES: crate::Cases = cases![only_a_writer_is_ended_on_a_filling_disk];
pub(crate) const ROLES: crate::Cases = cases![fill_a_small_disk];
pub(crate) const CONFINED_CASES: crate::Cases = cases![the_kernel_backs_up_the_bound_on_processes];
pub(crate) const NAMESPACE_CASES: crate::Cases = cases![
    private_folders_count_as_memory,
    reserved_space_counts_though_its_file_is_closed_at_once
];
pub(crate) const UNSUPERVISED_CASES: crate::Cases = cases![a_set_bound_needs_a_supervisor];

const MIB: u64 = 1 << 20;

/// Runs scripts in a folder of their own.
struct Place {
    folder: TempDir,
    is_sandboxed: bool,
}

impl Place {
    fn plain() -> Self {
        find_program("python3");
        Self {
            folder: tempfile::tempdir().unwrap(),
            is_sandboxed: false,
        }
    }

    fn each() -> [Self; 2] {
        crate::sandbox::level();
        let sandboxed = Self {
            is_sandboxed: true,
            ..Self::plain()
        };
        [Self::plain(), sandboxed]
    }

    fn sh(&self, limits: &Limits, script: &str) -> Command<'static> {
        let command = sh_with(limits, script).cwd(self.folder.path());
        if self.is_sandboxed {
            return command.sandbox(Sandbox::new().write(self.folder.path()));
        }
        command
    }

    fn python(&self, limits: &Limits, program: &str) -> Command<'static> {
        let program = format!("import mmap, os, signal, threading, time\nMIB = 1 << 20\n{program}");
        self.sh(limits, r#"exec python3 -IS -uc "$0""#).arg(program)
    }
}

#[track_caller]
fn assert_ended(outcome: &Outcome, bound: Bound) {
    assert_eq!(outcome.ending(), Ending::OverLimit(bound), "{outcome:?}");
    assert_eq!(outcome.ending().exit_code(), 137);
    assert_eq!(
        outcome.usage().unwrap().enforced_by(),
        Enforcement::Sampling
    );
}

#[track_caller]
fn succeeded(command: Command<'_>) -> Outcome {
    let outcome = command.run().unwrap();
    assert!(outcome.success(), "{outcome:?}");
    outcome
}

#[track_caller]
fn assert_succeeds(command: Command<'_>) {
    drop(succeeded(command));
}

fn await_text(child: &mut Child) {
    let event = child.read(LONG_WAIT).unwrap();
    assert!(matches!(event, Event::Text(_)), "{event:?}");
}

fn processes_are_counted() {
    let limits = limits_with(&[("max_processes", "20")]);
    let sleepers =
        |count: usize, then: &str| format!("echo so far; {} {then}", "sleep 60 & ".repeat(count));
    for place in Place::each() {
        let at_cap = succeeded(place.sh(&limits, &sleepers(19, "exec sleep 1")));
        assert!((19..=20).contains(&at_cap.usage().unwrap().peak_processes()));
        for (count, then) in [(20, "wait"), (50, "wait"), (50, "exit")] {
            let outcome = place.sh(&limits, &sleepers(count, then)).run().unwrap();
            assert_ended(&outcome, Bound::MaxProcesses);
            assert_eq!(text(&outcome), "so far\n");
            assert!(outcome.usage().unwrap().peak_processes() > 20);
            assert_eq!(tool_processes(), []);
        }
    }
}

fn threads_are_counted() {
    let limits = limits_with(&[("max_processes", "20")]);
    let threads = |count, seconds| {
        format!(
            "for _ in range({count}): threading.Thread(target=time.sleep, args=[{seconds}]).start()"
        )
    };
    for place in Place::each() {
        assert_succeeds(place.python(&limits, &threads(19, 1)));
        let outcome = place.python(&limits, &threads(20, 60)).run().unwrap();
        assert_ended(&outcome, Bound::MaxProcesses);
    }
}

fn memory_is_added_up_over_children() {
    let limits = limits_with(&[("max_tool_memory", "100MiB")]);
    let hogs = |count, seconds| {
        format!(
            "signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range({count}):
    if os.fork() == 0:
        held = b'x' * (25 * MIB); time.sleep({seconds}); os._exit(0)
for _ in range({count}): os.wait()"
        )
    };
    for place in Place::each() {
        assert_succeeds(place.python(&limits, &hogs(3, 1)));
        let outcome = place.python(&limits, &hogs(4, 60)).run().unwrap();
        assert_ended(&outcome, Bound::MaxToolMemory);
        let peak = outcome.usage().unwrap().peak_memory();
        assert!((100 * MIB..130 * MIB).contains(&peak), "{peak}");
    }
}

fn shared_memory_counts_once_and_file_cache_not_at_all() {
    let limits = limits_with(&[("max_tool_memory", "100MiB")]);
    let program = "file = open('cached', 'w+b'); file.truncate(120 * MIB)
cached, shared = mmap.mmap(file.fileno(), 0), mmap.mmap(-1, 30 * MIB)
for page in range(0, 30 * MIB, 4096): shared[page] = 1
inherited = b'x' * (30 * MIB)
if os.popen('stat -fc %T .').read() != 'tmpfs\\n': cached[::4096]
os.fork(); os.fork(); shared[::4096]; time.sleep(1.5)";
    for place in Place::each() {
        let outcome = succeeded(place.python(&limits, program));
        let peak = outcome.usage().unwrap().peak_memory();
        assert!((60 * MIB..100 * MIB).contains(&peak), "{peak}");
    }
}

fn a_file_in_memory_counts_as_memory() {
    let limits = limits_with(&[("max_tool_memory", "50MiB")]);
    let program = "file = os.memfd_create('held')
for _ in range(60): os.write(file, b'x' * MIB)
time.sleep(60)";
    let outcome = Place::plain().python(&limits, program).run().unwrap();
    assert_ended(&outcome, Bound::MaxToolMemory);
}

fn private_folders_count_as_memory() {
    let [_, place] = Place::each();
    if crate::sandbox::level() != Containment::Namespace {
        give_up("there are no namespaces");
    }
    let limits = limits_with(&[("max_tool_memory", "50MiB"), ("max_disk_write", "8MiB")]);
    let fill = |size| format!("head -c {size} /dev/zero | tee /tmp/held >/dev/shm/held; sleep 1");
    assert_succeeds(place.sh(&limits, &fill("20M")));
    let outcome = place.sh(&limits, &fill("30M")).run().unwrap();
    assert_ended(&outcome, Bound::MaxToolMemory);
    assert_succeeds(place.sh(&limits, &fill("20M")));
}

fn a_child_that_borrows_memory_does_not_double_it() {
    let limits = limits_with(&[("max_tool_memory", "100MiB")]);
    // The child waits to open the pipe, in its parent's memory, until the shell opens the other end.
    let program = "os.system('mkfifo pipe; (sleep 2; : >pipe) &')
held = b'x' * (70 * MIB)
os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'pipe', 0, 0)])";
    assert_succeeds(Place::plain().python(&limits, program));
}

/// Six children in turn, each of which computes for a fifth of a second.
const WORKERS: &str = "for _ in range(6):
    done, held = os.pipe()
    if os.fork() == 0:
        while time.process_time() < 0.2: pass
        time.sleep(REST); os._exit(0)
    os.close(held); os.read(done, 1)
    if not REST: os.wait()";

fn processor_time_is_added_up() {
    let program = format!("REST = 0\n{WORKERS}");
    for place in Place::each() {
        let outcome = succeeded(place.python(&limits_with(&[("max_cpu_time", "10s")]), &program));
        assert!(outcome.usage().unwrap().cpu_time() >= Duration::from_millis(1200));

        let limits = limits_with(&[("max_cpu_time", "500ms")]);
        assert_succeeds(place.sh(&limits, "sleep 1"));
        let outcome = place.python(&limits, &program).run().unwrap();
        assert_ended(&outcome, Bound::MaxCpuTime);
        let spent = outcome.usage().unwrap().cpu_time().as_millis();
        assert!((500..1200).contains(&spent), "{spent}");
    }
}

fn children_that_nobody_waits_for_are_counted() {
    let limits = limits_with(&[("max_cpu_time", "700ms")]);
    let program = format!("REST = 0.3; signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n{WORKERS}");
    let outcome = Place::plain().python(&limits, &program).run().unwrap();
    assert_ended(&outcome, Bound::MaxCpuTime);
}

fn writes_are_added_up() {
    let limits = limits_with(&[("max_disk_write", "8MiB")]);
    let files = |count| {
        format!("for n in $(seq {count}); do head -c 1M /dev/zero >{count}.$n; sleep 0.05; done")
    };
    for place in Place::each() {
        assert_succeeds(place.sh(&limits, &files(7)));
        assert_succeeds(place.sh(&limits, "head -c 50M /dev/zero | cat >/dev/null; sleep 0.3"));
        for script in [&files(20), "exec 3>big; fallocate -l 9M big; sleep 60"] {
            let outcome = place.sh(&limits, script).run().unwrap();
            assert_ended(&outcome, Bound::MaxDiskWrite);
        }
    }
}

fn reserved_space_counts_though_its_file_is_closed_at_once() {
    let [_, sandboxed] = Place::each();
    let limits = limits_with(&[("max_disk_write", "8MiB")]);
    assert_succeeds(sandboxed.sh(&limits, "for n in 1 2 3; do fallocate -l 6M same; done"));
    let script = "for n in 1 2 3; do fallocate -l 3M file$n; done";
    let outcome = sandboxed.sh(&limits, script).run().unwrap();
    assert_ended(&outcome, Bound::MaxDiskWrite);
}

fn a_spawned_child_is_held_without_a_reader() {
    let limits = limits_with(&[("max_processes", "20")]);
    let script = format!("echo ready; read _; {} wait", "sleep 60 & ".repeat(50));
    for place in Place::each() {
        let mut child = place.sh(&limits, &script).spawn().unwrap();
        await_text(&mut child);
        drop(child.take_input());
        let is_gone = || tool_processes().is_empty();
        assert!(holds_within(LONG_WAIT, is_gone));
        assert_ended(&outcome_of(&mut child), Bound::MaxProcesses);
    }
}

fn the_largest_call_is_ended_for_the_share() {
    let (place, limits) = (Place::plain(), limits_with(&[("tool_memory_share", "1")]));
    // A hog that is ended alone shows how much one percent is here, container or not.
    let creeping = "held = []
for _ in range(512): held.append(b'x' * (2 * MIB)); time.sleep(0.01)";
    let alone = place.python(&limits, creeping).run().unwrap();
    if alone.success() {
        give_up("one percent of this machine's memory is more than a test may take");
    }
    assert_ended(&alone, Bound::ToolMemoryShare);
    let share = alone.usage().unwrap().peak_memory();

    let holding = |percent: u64| {
        let bytes = share * percent / 100;
        let program = format!("held = b'x' * {bytes}; print('held'); os.read(0, 1)");
        let mut child = place.python(&limits, &program).spawn().unwrap();
        await_text(&mut child);
        child
    };
    // The largest is idle, and it is a smaller call that takes the sum past the share.
    let mut largest = holding(65);
    let mut smaller = holding(45);
    let outcome = outcome_of(&mut largest);
    assert_ended(&outcome, Bound::ToolMemoryShare);
    drop(smaller.take_input());
    assert!(outcome_of(&mut smaller).success());
}

fn a_fast_allocator_is_ended_near_its_bound() {
    let limits = limits_with(&[("max_tool_memory", "128MiB")]);
    let program = "time.sleep(0.5); held = []
for count in range(1, 65): held.append(b'x' * (8 * MIB)); print(count * 8)
time.sleep(60)";
    let outcome = Place::plain().python(&limits, program).run().unwrap();
    assert_ended(&outcome, Bound::MaxToolMemory);
    let reached: u64 = text(&outcome).lines().last().unwrap().parse().unwrap();
    assert!(reached < 128 + 256, "{reached} MiB");
}

fn watching_a_steady_tool_is_cheap() {
    let script = format!("{} echo ready; wait", "sleep 60 & ".repeat(30));
    let mut child = sh(&script).spawn().unwrap();
    await_text(&mut child);
    let mut supervisors = children(getpid()).into_iter();
    let supervisor: Pid = supervisors.find(|&pid| is_supervisor(pid)).unwrap();
    let nanoseconds = || {
        let figures = fs::read_to_string(format!("/proc/{supervisor}/schedstat")).unwrap();
        figures.split(' ').next().unwrap().parse::<u128>().unwrap()
    };
    let (start, before) = (Instant::now(), nanoseconds());
    std::thread::sleep(Duration::from_secs(5));
    let (spent, elapsed) = (nanoseconds() - before, start.elapsed().as_nanos());
    assert!(
        spent > 0 && spent < elapsed / 100,
        "{spent} of {elapsed} ns"
    );
}

fn only_a_writer_is_ended_on_a_filling_disk() {
    // In namespaces of its own, any user can mount a small disk that nobody else sees.
    let role = concat!(module_path!(), "::fill_a_small_disk");
    let status = std::process::Command::new(find_program("unshare"))
        .args(["--map-root-user", "--mount"])
        .arg(std::env::current_exe().unwrap())
        .envs([Machine::current().variable(role)])
        .status();
    assert!(status.unwrap().success());
}

fn fill_a_small_disk() {
    let folder = tempfile::tempdir().unwrap();
    mount::mount(
        "small",
        folder.path(),
        "tmpfs",
        MountFlags::empty(),
        c"size=64m",
    )
    .unwrap();
    let on_disk = |script: &str| sh(script).cwd(folder.path());
    let files = |name, count| {
        format!("for n in $(seq {count}); do head -c 1M /dev/zero >{name}$n; sleep 0.03; done")
    };

    assert_succeeds(on_disk(&format!("{}; rm few*", files("few", 30))));
    let talking = "exec 3>log; while [ ! -e stop ]; do echo still here; sleep 0.05; done";
    let mut bystander = on_disk(talking).spawn().unwrap();
    await_text(&mut bystander);
    let outcome = on_disk(&files("many", 60)).run().unwrap();
    assert_ended(&outcome, Bound::MinFreeDisk);
    assert!(!folder.path().join("many55").exists());

    // The disk is far below `min_free_disk`, and a modest writer still gets its turn.
    assert_succeeds(on_disk(&format!("{}; touch stop", files("later", 2))));
    assert!(outcome_of(&mut bystander).success());
    mount::unmount(folder.path(), mount::UnmountFlags::DETACH).unwrap();
}

fn the_kernel_backs_up_the_bound_on_processes() {
    let [plain, sandboxed] = Place::each();
    let limits = limits_with(&[("max_processes", "20")]);
    let limit_in = |place: &Place| printed(place.sh(&limits, "grep processes /proc/self/limits"));
    let own = fs::read_to_string("/proc/self/limits").unwrap();
    assert!(own.contains(&limit_in(&plain)));
    if crate::sandbox::level() == Containment::Namespace && !geteuid().is_root() {
        let words = limit_in(&sandboxed);
        let words: Vec<_> = words.split_whitespace().collect();
        assert_eq!(words, ["Max", "processes", "104", "104", "processes"]);
    } else {
        assert!(own.contains(&limit_in(&sandboxed)));
    }
}

fn a_set_bound_needs_a_supervisor() {
    for (key, value) in [
        ("max_processes", "4096"),
        ("max_tool_memory", "1GiB"),
        ("tool_memory_share", "50"),
        ("max_cpu_time", "1s"),
        ("max_disk_write", "1GiB"),
        ("min_free_disk", "1GiB"),
    ] {
        let error = sh_with(&limits_with(&[(key, value)]), ":")
            .run()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BoundUnavailable);
        assert!(error.to_string().contains(key), "{error}");
    }
    for limits in [limits(), limits_with(&[("max_processes", "unlimited")])] {
        assert_eq!(succeeded(sh_with(&limits, "sleep 0.1")).usage(), None);
    }
}
