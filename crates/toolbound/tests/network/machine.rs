//! Runs Toolbound as different users and on machines that lack things, with made-up host names.

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, fs, thread};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde_json::Value;

use crate::mcp::StdioClient;
use crate::scene::shell;
use crate::support::Project;

const NAMES: &str = "127.0.0.1 localhost\n127.0.0.2 pkg.test other.test\n";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Machine {
    /// Toolbound may make namespaces without a user namespace.
    Root,
    User,
    /// As in Docker.
    NoNamespaces,
    /// The same, and something else already listens to seccomp.
    NoListener,
}

/// The two ways in which names work.
pub(crate) const BOTH_WAYS: [Machine; 2] = [Machine::User, Machine::NoNamespaces];

/// A project with a sandboxed shell for each of `rows`, which is a name and its options.
pub(crate) fn project(rows: &[(&str, &str)], limits: &str) -> Project {
    let row = |(name, options): &(&str, &str)| {
        format!("{name} | /bin/bash | GREEN | -c {{script:any}} | sandbox=on write=out {options}\n")
    };
    let project = Project::allowing(&String::from_iter(rows.iter().map(row)));
    project.configure(&format!("[limits]\nedge_window = \"1m\"\n{limits}\n"));
    fs::create_dir(project.workspace().join("out")).unwrap();
    fs::write(project.root().join("hosts"), NAMES).unwrap();
    fs::write(project.root().join("sources"), "hosts: files\n").unwrap();
    project
}

impl Machine {
    /// `toolbound` with `args`. Start it through [`start`](Self::start).
    pub(crate) fn command(self, project: &Project, args: &[&str]) -> Command {
        let user = match self {
            Self::Root => "",
            _ => "unshare --map-user=1000 --map-group=1000",
        };
        let script = format!(
            "mount --bind ../hosts /etc/hosts; mount --bind ../sources /etc/nsswitch.conf
             exec {user} \"$0\" \"$@\""
        );
        let mut command = project.program("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", &script]);
        command.arg(env!("CARGO_BIN_EXE_toolbound")).args(args);
        for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
            command.env_remove(name);
        }
        command
    }

    /// Runs `spawn` on a thread whose children lack what this machine lacks.
    pub(crate) fn start<T: Send>(self, spawn: impl FnOnce() -> T + Send) -> T {
        let limited = || {
            if matches!(self, Self::NoNamespaces | Self::NoListener) {
                refuse(libc::SYS_clone, 0, libc::CLONE_NEWPID as u64);
            }
            if self == Self::NoListener {
                refuse(libc::SYS_seccomp, 1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
            }
            spawn()
        };
        thread::scope(|scope| scope.spawn(limited).join().unwrap())
    }

    pub(crate) fn serve(self, project: &Project) -> StdioClient {
        self.serve_with(project, &[])
    }

    pub(crate) fn serve_with(self, project: &Project, variables: &[(&str, &str)]) -> StdioClient {
        let mut command = self.command(project, &["serve"]);
        self.start(|| StdioClient::spawn(command.envs(variables.iter().copied())))
    }

    pub(crate) fn json(self, project: &Project, args: &[&str]) -> Value {
        self.start(|| project.feed(&mut self.command(project, args), b""))
            .json()
    }
}

/// Makes `call` fail on this thread when its argument number `index` has `flag`.
fn refuse(call: i64, index: u8, flag: u64) {
    let test = SeccompCmpOp::MaskedEq(flag);
    let has_flag = SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, flag).unwrap();
    let rules = BTreeMap::from([(call, vec![SeccompRule::new(vec![has_flag]).unwrap()])]);
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let processor = env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, processor).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

/// The output of a script that must succeed, and be refused nothing.
#[track_caller]
pub(crate) fn printed(client: &mut StdioClient, tool: &str, script: &str) -> String {
    let result = client.call(tool, shell(script));
    assert!(
        result["ok"] == true && denied(&result).is_empty(),
        "{script}: {result}"
    );
    result["output"].as_str().unwrap().to_owned()
}

/// Each refused host of `result`, and the option that would allow it.
pub(crate) fn denied(result: &Value) -> Vec<String> {
    let mut hosts = Vec::new();
    for denial in result["denied"].as_array().into_iter().flatten() {
        if denial["kind"] == "host" {
            let [name, allow] = ["name", "allow"].map(|field| denial[field].as_str().unwrap());
            hosts.push(format!("{name} {allow}"));
        }
    }
    hosts
}

#[track_caller]
pub(crate) fn assert_note(result: &Value, part: &str) {
    let notes = result["notes"].to_string();
    assert!(notes.contains(part), "expected {part:?} in {result}");
}
