//! Which cgroups Toolbound takes for its own, and which it leaves alone.

use std::path::Path;
use std::process::{Child, Stdio};
use std::{env, fs};

use serde_json::{Value, json};
use toolbound_runtime::{Call, Runtime};

use crate::mcp::{Process, StdioClient};
use crate::scene::{Cgroup, TOOLBOUND, assert_only_sampled, printed, project, run, wait_until};
use crate::support::Project;

pub(crate) const CASES: crate::Cases = cases![
    a_writable_cgroup_is_left_alone_unless_delegated,
    a_delegated_cgroup_is_used_and_put_back,
];
pub(crate) const USER_CASES: crate::Cases = cases![
    no_other_program_is_moved_and_no_limit_escaped,
    an_embedding_program_is_never_moved,
    the_users_systemd_gives_a_cgroup,
];
pub(crate) const ROOT_CASES: crate::Cases = cases![a_cgroup_can_be_delegated_by_its_owner_alone];

/// The argument that makes this test program an embedding program.
pub(crate) const AS_EMBEDDER: &str = "--embed";

#[track_caller]
fn assert_untouched(cgroup: &Cgroup) {
    assert_eq!(cgroup.children(), [""; 0]);
    assert_eq!(cgroup.read("cgroup.subtree_control"), "");
}

fn a_writable_cgroup_is_left_alone_unless_delegated() {
    let (project, cgroup) = (project(""), Cgroup::undelegated());
    assert_only_sampled(&cgroup.doctor(&project), "no cgroup is delegated");
    let mut client = cgroup.serve(&project);
    let result = run(&mut client, "plain", "sleep 0.1; cat /proc/self/cgroup");
    assert_eq!(result["usage"]["enforced_by"], "sampling", "{result}");
    assert!(result["output"].as_str().unwrap().ends_with("/start\n"));
    assert_untouched(&cgroup);
    assert_eq!(Cgroup(cgroup.0.join("..")).children(), ["start"]);
}

fn a_delegated_cgroup_is_used_and_put_back() {
    let (project, cgroup) = (project(""), Cgroup::delegated());
    let report = cgroup.doctor(&project);
    assert_eq!(report["enforced_by"], "cgroup", "{report}");
    assert_eq!(report["how_to_get_a_cgroup"], Value::Null);
    assert_untouched(&cgroup);

    let mut client = cgroup.serve(&project);
    let [plain, sandboxed] =
        ["plain", "sandboxed"].map(|shell| printed(&mut client, shell, "cat /proc/self/cgroup"));
    assert!(plain.contains("/start/toolbound-tools-"), "{plain}");
    assert!(sandboxed.contains("/start/toolbound-tools-"), "{sandboxed}");
    assert_ne!(plain, sandboxed);
    drop(client.stdin.take());
    assert!(client.process.wait().success());
    assert_untouched(&cgroup);
}

fn a_cgroup_can_be_delegated_by_its_owner_alone() {
    let (project, cgroup) = (project(""), Cgroup::undelegated());
    let hand_over = "chown tester . cgroup.procs cgroup.threads cgroup.subtree_control";
    let script =
        format!(r#"chown -R tester "$1" && (cd "$0" && {hand_over}) && shift && exec "$@""#);
    let mut command = cgroup.command(&project, "/bin/sh");
    command
        .args(["-c", &script])
        .args([&cgroup.0, project.root()])
        .args("setpriv --reuid tester --regid tester --clear-groups".split(' '))
        .args([TOOLBOUND, "doctor", "--json"]);
    let report = project.feed(&mut command, b"").json();
    assert_eq!(report["enforced_by"], "cgroup", "{report}");
}

fn no_other_program_is_moved_and_no_limit_escaped() {
    let (project, shared) = (project(""), Cgroup::delegated());
    let _other = Process(shared.command(&project, "cat").spawn().unwrap());
    wait_until(|| shared.is_populated());
    assert_only_sampled(&shared.doctor(&project), "other programs share");
    assert_untouched(&shared);

    let parent = Cgroup::delegated();
    parent.write("cgroup.subtree_control", "+memory +pids");
    let limited = parent.child("limited");
    limited.write("memory.max", "1G");
    for cgroup in [limited, parent.child("unit.service")] {
        assert_only_sampled(&cgroup.doctor(&project), "no cgroup is delegated");
    }
}

/// Calls a tool through the library, and prints the result with this process's cgroup.
pub(crate) fn embed() {
    let runtime = Runtime::builder().allowlist("tool_allowlist.conf");
    let call = Call::tool("plain").arg("script", "sleep 0.1");
    let result = runtime.build().unwrap().call(call);
    let cgroup = fs::read_to_string("/proc/self/cgroup").unwrap();
    println!("{}", json!({"result": result, "cgroup": cgroup.trim_end()}));
}

fn an_embedding_program_is_never_moved() {
    let project = project("");
    let enforcement_in = |cgroup: &Cgroup| {
        let mut command = cgroup.command(&project, env::current_exe().unwrap());
        let report = project.feed(command.arg(AS_EMBEDDER), b"").json();
        let own = report["cgroup"]
            .as_str()
            .unwrap()
            .replace("0::", "/sys/fs/cgroup");
        assert_eq!(Path::new(&own), cgroup.0);
        assert_untouched(cgroup);
        report["result"]["usage"]["enforced_by"].clone()
    };
    let home = Cgroup::delegated();
    assert_eq!(enforcement_in(&home), "sampling");
    assert_eq!(enforcement_in(&home.child("program")), "cgroup");
    wait_until(|| home.children() == ["program"]);
}

fn the_users_systemd_gives_a_cgroup() {
    let (project, managed) = (project(""), Cgroup::delegated());
    let _systemd = Process(start_systemd(&project, &managed));
    wait_until(|| Path::new("/run/user/1000/bus").exists());
    let in_scope = |properties: &[&str], words: &[&str]| {
        let mut command = project.program("systemd-run");
        command
            .args(["--user", "--scope", "--quiet"])
            .args(properties);
        // As under an MCP host, nothing tells the command where the bus is.
        command
            .args(["env", "--unset=XDG_RUNTIME_DIR", TOOLBOUND])
            .args(words);
        command.env("XDG_RUNTIME_DIR", "/run/user/1000");
        command
    };
    let doctor = |properties| {
        let mut command = in_scope(properties, &["doctor", "--json"]);
        project.feed(&mut command, b"").json()
    };

    let mut client = StdioClient::spawn(&mut in_scope(&["-pTasksMax=500"], &["serve"]));
    let script =
        "read own </proc/self/cgroup; echo $own; cat /sys/fs/cgroup${own#0::}/../../pids.max";
    let output = printed(&mut client, "sandboxed", script);
    assert!(output.contains("/app.slice/toolbound-"), "{output}");
    assert!(output.ends_with("\n500"), "{output}");
    drop(client);
    let slice = Cgroup(managed.0.join("app.slice"));
    wait_until(|| !slice.children().concat().contains("toolbound"));

    assert_only_sampled(&doctor(&["-pMemoryMax=1G"]), "could escape the limit");
    let report = doctor(&["-pMemoryMax=1G", "-pDelegate=yes"]);
    assert_eq!(report["enforced_by"], "cgroup", "{report}");
    managed.write("cgroup.kill", "1");
}

fn start_systemd(project: &Project, cgroup: &Cgroup) -> Child {
    let mut command = cgroup.command(project, "/lib/systemd/systemd");
    command
        .args(["--user", "--unit=dbus.service", "--log-level=warning"])
        .env("XDG_RUNTIME_DIR", "/run/user/1000")
        // Its generators take long, and make nothing that is needed here.
        .env("SYSTEMD_GENERATOR_PATH", "/nonexistent")
        .env("SYSTEMD_ENVIRONMENT_GENERATOR_PATH", "/nonexistent")
        .stdout(Stdio::inherit())
        .stderr(Stdio::inherit());
    command.spawn().unwrap()
}
