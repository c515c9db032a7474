//! What the cases of bounds and cgroups share: a project with shells for tools, and cgroups to start
//! the command in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, fs};

use rustix::fs::{XattrFlags, setxattr};
use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params, outcome};
use crate::support::{Project, poll};

pub(crate) const TOOLBOUND: &str = env!("CARGO_BIN_EXE_toolbound");

pub(crate) const MIB: u64 = 1 << 20;

pub(crate) const SHELLS: [&str; 2] = ["plain", "sandboxed"];

const TOOLS: &str = "plain | /bin/sh | GREEN | -c {script:text}
sandboxed | /bin/sh | GREEN | -c {script:text} | sandbox=on write=/var/tmp
echo | /bin/echo | GREEN | answered";

/// Emulation is slow.
const TIMES: &str = "edge_window = '15m'\nkill_wait = '5m'\nsupervisor_wait = '2m'";

/// A little more than `edge_window` above.
pub(crate) const LONGEST_CALL: Duration = Duration::from_secs(930);

/// A project that has the default limits, but for the times and these lines of `toolbound.toml`.
pub(crate) fn project(limits: &str) -> Project {
    let project = Project::allowing(TOOLS);
    project.configure(&format!("[limits]\n{TIMES}\n{limits}"));
    project
}

/// Starts `script` in one of the [`SHELLS`], and returns the request's id.
pub(crate) fn begin(client: &mut StdioClient, shell: &str, script: &str) -> u64 {
    client.send("tools/call", call_params(shell, json!({"script": script})))
}

/// The result of the call `id`, which must be the next to end.
#[track_caller]
pub(crate) fn result_of(client: &mut StdioClient, id: u64) -> Value {
    let answer = client.next_within(LONGEST_CALL);
    assert_eq!(answer["id"], id, "{answer}");
    outcome(&answer)
}

#[track_caller]
pub(crate) fn run(client: &mut StdioClient, shell: &str, script: &str) -> Value {
    let id = begin(client, shell, script);
    result_of(client, id)
}

/// The output of a script that must succeed.
#[track_caller]
pub(crate) fn printed(client: &mut StdioClient, shell: &str, script: &str) -> String {
    let result = run(client, shell, script);
    assert_eq!(result["ok"], true, "{result}");
    result["output"].as_str().unwrap().trim_end().to_owned()
}

#[track_caller]
pub(crate) fn assert_over(result: &Value, limit: &str, enforced_by: &str) {
    assert_eq!(result["status"], "over_limit", "{result}");
    assert_eq!(result["error"]["limit"], limit, "{result}");
    assert_eq!(result["usage"]["enforced_by"], enforced_by, "{result}");
    assert_ne!(result["containment"], "incomplete", "{result}");
}

#[track_caller]
pub(crate) fn wait_until(condition: impl Fn() -> bool) {
    poll(|| condition().then_some(())).expect("the condition never held");
}

pub(crate) struct Cgroup(pub(crate) PathBuf);

impl Cgroup {
    /// The cgroup that is delegated to this user. The tests run in its child `main`.
    pub(crate) fn of_user() -> Self {
        Self(env::var_os("TOOLBOUND_GUEST_CGROUP").unwrap().into())
    }

    /// A new cgroup that this user can write to, though neither it nor its parent is delegated.
    pub(crate) fn undelegated() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("case{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let parent = Self::of_user().child(&name);
        parent.write("cgroup.subtree_control", "+cpu +memory +pids");
        parent.child("start")
    }

    /// A new cgroup, as systemd's `Delegate=yes` makes it.
    pub(crate) fn delegated() -> Self {
        let cgroup = Self::undelegated();
        setxattr(&cgroup.0, "user.delegate", b"1", XattrFlags::empty()).unwrap();
        cgroup
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        let path = self.0.join(name);
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub(crate) fn read(&self, file: &str) -> String {
        let text = fs::read_to_string(self.0.join(file)).unwrap();
        text.trim_end().to_owned()
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::write(self.0.join(file), text).unwrap();
    }

    /// The names of its children, in order.
    pub(crate) fn children(&self) -> Vec<String> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.0).unwrap().flatten() {
            if entry.path().is_dir() {
                names.push(entry.file_name().into_string().unwrap());
            }
        }
        names.sort();
        names
    }

    pub(crate) fn is_populated(&self) -> bool {
        self.read("cgroup.events").contains("populated 1")
    }

    /// `program` in `project`, started in this cgroup.
    pub(crate) fn command(&self, project: &Project, program: impl AsRef<Path>) -> Command {
        let mut command = project.program("/bin/sh");
        command
            .args(["-c", r#"echo 0 >"$0/cgroup.procs" && exec "$@""#])
            .args([&self.0, program.as_ref()]);
        command
    }

    pub(crate) fn serve(&self, project: &Project) -> StdioClient {
        StdioClient::spawn(self.command(project, TOOLBOUND).arg("serve"))
    }

    pub(crate) fn doctor(&self, project: &Project) -> Value {
        let mut command = self.command(project, TOOLBOUND);
        project.feed(command.args(["doctor", "--json"]), b"").json()
    }
}

/// Checks that a report of `doctor` says that calls are only sampled, why, and what to do.
#[track_caller]
pub(crate) fn assert_only_sampled(report: &Value, reason: &str) {
    assert_eq!(report["enforced_by"], "sampling", "{report}");
    let mut features = report["features"].as_array().unwrap().iter();
    let cgroup = features.find(|feature| feature["name"] == "cgroup");
    let lack = cgroup.unwrap()["lack"].as_str().unwrap();
    assert!(lack.contains(reason), "{lack}");
    let advice = report["how_to_get_a_cgroup"].as_str().unwrap();
    assert!(advice.contains("Delegate=yes"), "{advice}");
}
