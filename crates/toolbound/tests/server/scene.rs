//! The project that these tests serve, and ways to see what became of its processes and jobs.

use std::fs;

use serde_json::{Value, json};

use crate::mcp::HttpClient;
use crate::support::{Project, poll};

pub(crate) const ROWS: &str = "\
echo | /bin/echo | GREEN
sh | /bin/sh | GREEN | -c {script:any}
sh_auto | /bin/sh | GREEN | -c {script:any} | lane=auto
sh_job | /bin/sh | GREEN | -c {script:any} | lane=job
off | /bin/echo | RED
";

/// Keeps a call of `sh` running until the test [releases](release) it.
pub(crate) const UNTIL_RELEASED: &str = "until [ -e released ]; do sleep 0.1; done";

/// Two processes that never end, one of which leaves its process group and session.
pub(crate) const SPREAD: &str = "setsid sleep 600 & sleep 600";

/// A project with [`ROWS`], and `limits` as its `[limits]` table.
pub(crate) fn project(limits: &str) -> Project {
    let project = Project::allowing(ROWS);
    project.configure(&format!("[limits]\n{limits}\n"));
    project
}

pub(crate) fn shell(script: &str) -> Value {
    json!({"script": script})
}

pub(crate) fn initialize(revision: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
    json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
}

pub(crate) fn declaring_tasks(mut params: Value) -> Value {
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": capabilities});
    params
}

pub(crate) fn release(project: &Project) {
    project.write("released", "");
}

pub(crate) fn issue(project: &Project, tools: &str, ttl: &str) -> String {
    let issued = project.run(&["token", "issue", "--tools", tools, "--ttl", ttl]);
    assert_eq!(issued.code, Some(0), "{issued:?}");
    issued.stdout.trim().to_owned()
}

pub(crate) fn revoke(project: &Project, token: &str) {
    assert_eq!(project.run(&["token", "revoke", token]).code, Some(0));
}

pub(crate) fn audit(project: &Project) -> Vec<Value> {
    project
        .run(&["audit", "--json"])
        .json()
        .as_array()
        .unwrap()
        .clone()
}

/// The names of the living processes that have this project's home: servers, supervisors and tools.
pub(crate) fn processes(project: &Project) -> Vec<String> {
    let mark = format!("HOME={}", project.home().display());
    let folders = fs::read_dir("/proc")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let name_if_ours = |folder: std::path::PathBuf| {
        let environment = fs::read(folder.join("environ")).unwrap_or_default();
        let is_ours = environment
            .split(|&byte| byte == 0)
            .any(|entry| entry == mark.as_bytes())
            || fs::read_link(folder.join("cwd")).is_ok_and(|cwd| cwd.starts_with(project.root()));
        is_ours.then(|| fs::read_to_string(folder.join("comm")).ok())?
    };
    folders
        .filter_map(name_if_ours)
        .map(|name| name.trim().to_owned())
        .collect()
}

#[track_caller]
pub(crate) fn await_sleepers(project: &Project, count: usize) {
    let sleepers = || {
        processes(project)
            .iter()
            .filter(|name| *name == "sleep")
            .count()
    };
    assert!(
        poll(|| (sleepers() == count).then_some(())).is_some(),
        "{:?}",
        processes(project)
    );
}

#[track_caller]
pub(crate) fn await_no_process(project: &Project) {
    assert!(
        poll(|| processes(project).is_empty().then_some(())).is_some(),
        "{:?}",
        processes(project)
    );
}

/// The arguments that ask about the job of an earlier result.
#[track_caller]
pub(crate) fn about(job: &Value) -> Value {
    assert!(job["job_id"].is_string(), "no job in {job}");
    json!({"job_id": job["job_id"]})
}

/// The job, once `reached` holds of it.
#[track_caller]
pub(crate) fn await_job(
    client: &HttpClient,
    job: &Value,
    reached: impl Fn(&Value) -> bool,
) -> Value {
    let look = || client.call("job_status", about(job));
    poll(|| Some(look()).filter(&reached)).unwrap_or_else(|| panic!("the job is still {}", look()))
}

#[track_caller]
pub(crate) fn await_end(client: &HttpClient, job: &Value) -> Value {
    await_job(client, job, |job| !job["ok"].is_null())
}

/// Asserts that `actual` has every field of `expected`, at any depth.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match expected.as_object() {
            Some(fields) => {
                actual.is_object() && fields.iter().all(|(name, field)| has(&actual[name], field))
            }
            None => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected} in {actual}");
}

#[track_caller]
pub(crate) fn assert_says(text: &Value, part: &str) {
    assert!(
        text.as_str().is_some_and(|text| text.contains(part)),
        "expected {part:?} in {text}"
    );
}
