//! What a call's cgroup holds it to, and that none is left behind.

use std::fs;
use std::thread;

use libc::{ENOSYS, SYS_clone3};
use rustix::process::{Pid, Signal, kill_process};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::mcp::{StdioClient, outcome};
use crate::scene::{
    Cgroup, LONGEST_CALL, MIB, SHELLS, assert_over, begin, printed, project, result_of, run,
    wait_until,
};
use crate::support::Project;

pub(crate) const CASES: crate::Cases = cases![
    the_bound_on_processes_is_exact,
    a_sandboxed_tool_cannot_leave_or_raise_its_cgroup,
];
pub(crate) const USER_CASES: crate::Cases = cases![
    an_allocator_is_ended_at_its_bound,
    file_cache_does_not_count,
    no_cgroup_outlives_its_runner,
    a_call_is_not_charged_for_an_earlier_one,
    children_that_nobody_waits_for_spend_processor_time,
    the_largest_call_is_ended_for_the_share,
    the_kernel_backs_up_the_share,
    a_program_joins_its_cgroup_without_clone3,
];

/// Sets `$own` to the folder of the shell's cgroup.
const FIND_OWN: &str = "read line </proc/self/cgroup; own=/sys/fs/cgroup${line#0::}";

fn the_bound_on_processes_is_exact() {
    let project = project("max_processes = 10");
    let mut client = Cgroup::delegated().serve(&project);
    // The children stay as zombies until the last is made, and are then reaped at once.
    let burst =
        |count| format!("exec perl -e 'fork // die or exit for 1..{count}; 1 while wait > 0'");
    for shell in SHELLS {
        let result = run(&mut client, shell, &burst(10));
        assert_over(&result, "max_processes", "cgroup");
        let result = run(&mut client, shell, &burst(9));
        assert_eq!(result["ok"], true, "{result}");
        assert_eq!(result["usage"]["peak_processes"], 10, "{result}");
    }
}

fn an_allocator_is_ended_at_its_bound() {
    let project = project("max_tool_memory = '32MiB'");
    let mut client = Cgroup::delegated().serve(&project);
    let counting =
        "perl -e '$| = 1; for (1..99) { vec($held[$_], 1 << 20, 8) = 1; print qq($_\\n) }'";
    // No sample would find these, in a folder that the call has no file open in.
    let hiding = "for n in 1 2 3 4; do head -c 10M /dev/zero >/dev/shm/held$n; done";
    for shell in SHELLS {
        let result = run(&mut client, shell, &format!("{counting}; sleep 600"));
        assert_over(&result, "max_tool_memory", "cgroup");
        assert_eq!(result["usage"]["peak_memory"], 32 * MIB);
        let last_line = result["output"].as_str().unwrap().lines().last();
        let reached: u64 = last_line.unwrap().parse().unwrap();
        assert!((24..32).contains(&reached), "{reached} MiB");

        let result = run(&mut client, shell, hiding);
        assert_over(&result, "max_tool_memory", "cgroup");
        printed(&mut client, shell, "rm -f /dev/shm/held?");
    }
}

fn file_cache_does_not_count() {
    let project = project("max_tool_memory = '32MiB'");
    let mut client = Cgroup::delegated().serve(&project);
    let script = "cd /var/tmp; dd if=/dev/zero of=cached bs=1M count=80 && cat cached >/dev/null";
    let result = run(&mut client, "sandboxed", script);
    fs::remove_file("/var/tmp/cached").unwrap();
    assert_eq!(result["ok"], true, "{result}");
    assert_eq!(result["usage"]["enforced_by"], "cgroup");
    assert!(result["usage"]["peak_memory"].as_u64().unwrap() < 8 * MIB);
}

fn a_call_is_not_charged_for_an_earlier_one() {
    let project = project("max_tool_memory = '32MiB'");
    let mut client = Cgroup::delegated().serve(&project);
    for name in ["first", "second"] {
        let script = format!("exec fallocate -l 20M /dev/shm/{name}");
        printed(&mut client, "plain", &script);
    }
    printed(&mut client, "plain", "rm /dev/shm/first /dev/shm/second");

    for _ in 0..20 {
        let result = run(&mut client, "plain", "exec sleep 0.02");
        let (usage, duration) = (&result["usage"], result["duration_ms"].as_u64().unwrap());
        assert_eq!(usage["peak_processes"], 1, "{result}");
        // The kernel counts a process's time in ticks.
        assert!(
            usage["cpu_ms"].as_u64().unwrap() <= duration + 20,
            "{result}"
        );
    }
}

fn children_that_nobody_waits_for_spend_processor_time() {
    let project = project("max_cpu_time = '1s'");
    let mut client = Cgroup::delegated().serve(&project);
    // The parent's own time is a small part, and each child is gone before a second sample sees it.
    let script = "perl -e '$SIG{CHLD} = q(IGNORE);
        for (1..60) { fork or do { 1 while (times)[0] + (times)[1] < 0.03; exit }; wait }'";
    let result = run(&mut client, "plain", script);
    assert_over(&result, "max_cpu_time", "cgroup");
}

/// A script that waits for the file `go`, fills `mib` over `parts` processes, and holds that until
/// the file `stop` appears. It makes `NAME.waits` and `NAME.holds` on the way.
fn holder(name: &str, mib: u64, parts: u64) -> String {
    let bytes = mib * MIB / parts;
    format!(
        "perl -e 'sub await {{ select undef, undef, undef, 0.1 until -e $_[0] }}
        open F, q(>{name}.waits); await q(go);
        for (1..{parts}) {{ vec($held, {bytes}, 8) = 1, open(F, qq(>{name}.holds$_)), await(q(stop)), exit unless fork }}
        1 while wait > 0'"
    )
}

fn has_file(project: &Project, name: &str) -> bool {
    project.workspace().join(name).exists()
}

fn the_largest_call_is_ended_for_the_share() {
    let (project, cgroup) = (project("tool_memory_share = 25"), Cgroup::delegated());
    cgroup.write("memory.max", "400M");
    let mut client = cgroup.serve(&project);
    project.write("go", "");
    // The smaller call has the largest process, and it is the one that takes the sum past the share.
    let largest = begin(&mut client, "plain", &holder("largest", 72, 3));
    wait_until(|| (1..=3).all(|part| has_file(&project, &format!("largest.holds{part}"))));
    let smaller = begin(&mut client, "plain", &holder("smaller", 40, 1));
    let result = result_of(&mut client, largest);
    assert_over(&result, "tool_memory_share", "cgroup");
    project.write("stop", "");
    assert_eq!(result_of(&mut client, smaller)["ok"], true);
}

fn the_kernel_backs_up_the_share() {
    let (project, cgroup) = (project("tool_memory_share = 60"), Cgroup::delegated());
    cgroup.write("memory.max", "250M");
    let mut client = cgroup.serve(&project);
    for name in ["first", "second"] {
        begin(&mut client, "plain", &holder(name, 120, 1));
        wait_until(|| has_file(&project, &format!("{name}.waits")));
    }
    // With the supervisors stopped, nothing samples.
    signal_supervisors(&cgroup, &client, Signal::STOP);
    project.write("go", "");
    wait_until(|| !cgroup.read("memory.events").contains("oom_kill 0"));
    assert!(cgroup.read("memory.events.local").contains("oom 0"));
    project.write("stop", "");
    signal_supervisors(&cgroup, &client, Signal::CONT);

    let mut results = [(); 2].map(|()| outcome(&client.next_within(LONGEST_CALL)));
    results.sort_by_key(|result| result["ok"].as_bool());
    assert_over(&results[0], "tool_memory_share", "cgroup");
    assert_eq!(results[1]["ok"], true, "{}", results[1]);
}

fn signal_supervisors(home: &Cgroup, client: &StdioClient, signal: Signal) {
    let server = Pid::from_child(&client.process.0);
    for id in home.read("toolbound/cgroup.procs").lines() {
        let process = Pid::from_raw(id.parse().unwrap()).unwrap();
        if process != server {
            kill_process(process, signal).unwrap();
        }
    }
}

fn a_sandboxed_tool_cannot_leave_or_raise_its_cgroup() {
    let project = project("max_tool_memory = '64MiB'");
    let mut client = Cgroup::delegated().serve(&project);
    // The flag is `CLONE_INTO_CGROUP`, and 17 is SIGCHLD.
    let clone_outside = format!(
        "perl -e 'open F, shift or die; $request = pack q(Q11), 1 << 33, 0, 0, 0, 17, (0) x 5, fileno F;
        exit(syscall({SYS_clone3}, $request, 88) < 0)' $own/../../toolbound"
    );
    let attempts = [
        "echo max >$own/memory.max",
        "echo max >$own/../memory.max",
        "mkdir $own/inner",
        "echo 0 >$own/../../toolbound/cgroup.procs",
        &clone_outside,
    ];
    let mut script = FIND_OWN.to_owned();
    for attempt in attempts {
        script += &format!("\nif ({attempt}) 2>/dev/null; then echo done; else echo refused; fi");
    }
    assert_eq!(
        printed(&mut client, "sandboxed", &script),
        ["refused"; 5].join("\n")
    );
    // The same attempts work without a sandbox, and the next call has its limits again.
    assert_eq!(
        printed(&mut client, "plain", &script),
        ["done"; 5].join("\n")
    );
    let limit = printed(
        &mut client,
        "plain",
        &format!("{FIND_OWN}; cat $own/memory.max"),
    );
    assert_eq!(limit, (64 * MIB).to_string());
}

fn a_program_joins_its_cgroup_without_clone3() {
    let (project, cgroup) = (project("max_processes = 5"), Cgroup::delegated());
    // The filter holds for one thread and what that starts.
    let serve_as_in_docker = || {
        let (rules, refusal) = (
            [(SYS_clone3, Vec::new())],
            SeccompAction::Errno(ENOSYS as u32),
        );
        let processor = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refusal, processor);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        cgroup.serve(&project)
    };
    let mut client = thread::scope(|scope| scope.spawn(serve_as_in_docker).join().unwrap());
    for shell in SHELLS {
        let limit = printed(
            &mut client,
            shell,
            &format!("{FIND_OWN}; cat $own/pids.max"),
        );
        assert_eq!(limit, "6");
    }
}

fn no_cgroup_outlives_its_runner() {
    let (project, home) = (project(""), Cgroup::delegated());
    // A server in here does not have to move, so it can be started again after it was killed.
    let start = home.child("start");
    let serve_with_survivor = |name: &str| {
        let mut client = start.serve(&project);
        let script = format!("setsid sleep 600 & touch {name}; wait");
        begin(&mut client, "plain", &script);
        wait_until(|| has_file(&project, name));
        assert_eq!(home.children().len(), 2);
        client
    };

    drop(serve_with_survivor("server_is_killed"));
    wait_until(|| home.children() == ["start"]);

    let _client = serve_with_survivor("supervisor_is_killed_too");
    start.write("cgroup.kill", "1");
    wait_until(|| !start.is_populated());
    assert!(home.is_populated());
    let later = home.child("later");
    wait_until(|| {
        assert_eq!(later.doctor(&project)["enforced_by"], "cgroup");
        home.children() == ["later", "start"]
    });
    assert!(!home.is_populated());
}
