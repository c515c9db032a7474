//! Changes and undo, for file tools, sandboxed programs and scripts.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::mcp::{HttpServer, StdioClient};
use crate::scene::{assert_has, assert_says, audit, await_end, issue, shell};
use crate::support::{Project, poll};

fn project(settings: &str) -> Project {
    let project = Project::empty();
    let mut rows = String::new();
    for name in ["edit", "write", "move", "delete", "undo"] {
        rows += &format!("{name}\tbuiltin:{name}\tGREEN\t\twrite=.\n");
    }
    rows += "undo_docs\tbuiltin:undo\tGREEN\t\twrite=docs\n";
    for (name, options) in [
        ("sh", ""),
        ("sh_job", "lane=job"),
        ("unrecorded", "undo=off"),
    ] {
        rows +=
            &format!("{name}\t/bin/sh\tGREEN\t-c {{script:any}}\tsandbox=on write=. {options}\n");
    }
    assert_eq!(project.run(&["init"]).code, Some(0));
    let places = project.run(&["doctor", "--json"]).json();
    let allowlist = Path::new(places["allowlist"].as_str().unwrap());
    fs::write(allowlist, rows).unwrap();
    let workspace = project.workspace();
    let settings = format!("workspace = {workspace:?}\nundo = 'on'\n{settings}");
    fs::write(allowlist.with_file_name("toolbound.toml"), settings).unwrap();
    project
}

/// The mode of each path, with a file's bytes or a link's target.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn tree(project: &Project) -> Tree {
    let mut tree = Tree::new();
    let mut folders = vec![project.workspace()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let metadata = path.symlink_metadata().unwrap();
            let mut bytes = Vec::new();
            if metadata.is_dir() {
                folders.push(path.clone());
            } else if metadata.is_symlink() {
                bytes = path.read_link().unwrap().into_os_string().into_vec();
            } else {
                bytes = fs::read(&path).unwrap();
            }
            tree.insert(path, (metadata.mode(), bytes));
        }
    }
    tree
}

fn text_of(project: &Project, file: &str) -> String {
    fs::read_to_string(project.workspace().join(file)).unwrap()
}

fn by_id(change: &Value) -> Value {
    assert!(change["change_id"].is_string(), "no change in {change}");
    json!({"change_id": change["change_id"]})
}

fn random_call(rng: &mut Rng) -> (&'static str, Value) {
    let [path, other] = [(); 2].map(|()| {
        let names = (0..rng.usize(1..3)).map(|_| ["a", "b", "c"][rng.usize(..3)]);
        Vec::from_iter(names).join("/")
    });
    let word = rng.u16(..);
    let script = match rng.u8(..12) {
        0 | 1 => {
            return (
                "write",
                json!({"file": path, "text": format!("x {word}\r\n")}),
            );
        }
        2 => return ("edit", json!({"file": path, "old": "x", "new": "x y"})),
        3 => return ("move", json!({"path": path, "to": other})),
        4 => return ("delete", json!({"path": path, "recursive": true})),
        5 => format!("sed -i 's/x/x{word}/' {path}"),
        6 => format!("rm -r {path}"),
        7 => format!("mv {path} {other}"),
        8 => format!("chmod {} {path}", ["700", "750", "775"][rng.usize(..3)]),
        9 => format!("ln -s {other} {path}"),
        10 => format!("mkdir -p {path}; printf 'x\\377' > {path}/a"),
        _ => format!("echo x > {path}; chmod +x {path}; mv {other} {path}.old"),
    };
    ("sh", shell(&script))
}

#[test]
fn random_calls_undone_in_reverse_leave_the_same_bytes_modes_and_links() {
    let mut undone = 0;
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let project = project("");
        for file in ["a/a", "a/b", "b", "c/c"] {
            project.write(file, format!("x {file}\n"));
        }
        let mut client = StdioClient::start(&project);
        let mut history = Vec::new();
        for _ in 0..40 {
            let before = tree(&project);
            let (tool, arguments) = random_call(&mut rng);
            let result = client.call(tool, arguments.clone());
            let has_changed = tree(&project) != before;
            let has_id = result["change_id"].is_string();
            assert_eq!(has_id, has_changed, "seed {seed}: {arguments} {result}");
            history.extend(has_changed.then_some(before));
        }
        for earlier in history.iter().rev() {
            assert_has(&client.call("undo", json!({})), json!({"ok": true}));
            assert_eq!(tree(&project), *earlier, "seed {seed}");
            undone += 1;
        }
        let nothing_left = client.call("undo", json!({}));
        assert_eq!(nothing_left["error"]["kind"], "unknown_change");
    }
    assert!(undone > 80, "only {undone} calls changed anything");
}

#[test]
fn a_result_lists_its_changes_and_the_command_shows_and_undoes_them() {
    let project = project("hide = ['.env']");
    for file in ["kept", "gone", ".env"] {
        project.write(file, "old\n");
    }
    project.write(".gitignore", "*.log\n");
    let before = tree(&project);
    let mut client = StdioClient::start(&project);
    let script = "echo new > kept; rm gone; echo made > made; echo x > a.log; exit 3";
    let result = client.call("sh", shell(script));
    let listed = json!([
        {"path": "gone", "change": "deleted"},
        {"path": "kept", "change": "modified"},
        {"path": "made", "change": "added"},
    ]);
    assert_has(&result, json!({"exit_code": 3, "changes": listed}));
    assert_has(&audit(&project)[0], by_id(&result));
    let unrecorded = client.call("unrecorded", shell("rm a.log; touch other; rm other"));
    assert_eq!(unrecorded.get("change_id"), None);

    let id = result["change_id"].as_str().unwrap();
    let table = project.run(&["changes"]).stdout;
    assert!(
        table.contains(id) && table.contains("deleted gone"),
        "{table}"
    );
    let diff = project.run(&["changes", id]).stdout;
    assert!(diff.contains("-old\n+new\n"), "{diff}");
    assert_eq!(project.run(&["undo"]).code, Some(0));
    assert_eq!(tree(&project), before);
    assert_eq!(
        project.run(&["changes", "--json"]).json()[0]["undone"],
        true
    );
    assert_eq!(project.run(&["undo", id]).code, Some(1));
}

#[test]
fn a_long_list_is_cut_and_a_job_keeps_its_change() {
    let project = project("");
    let (_server, client) = HttpServer::open(&project);
    let job = client.call("sh_job", shell("seq 1000 1199 | xargs touch"));
    let result = await_end(&client, &job);
    assert_eq!(result["total_changes"], 200);
    assert_eq!(result["changes"].as_array().unwrap().len(), 50);
    assert_eq!(client.call("undo", by_id(&result))["ok"], true);
    assert_eq!(tree(&project), Tree::new());
}

#[test]
fn a_conflict_refuses_the_undo_and_an_undo_can_be_undone() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    let change = client.call("sh", shell("echo 1 > a; echo 1 > b"));
    project.write("b", "a person's\n");
    let refused = client.call("undo", by_id(&change));
    assert_has(
        &refused,
        json!({"status": "refused", "error": {"kind": "conflict"}}),
    );
    assert_says(&refused["error"]["message"], "`b`");
    assert_eq!(text_of(&project, "a"), "1\n");

    let forced = project.run(&["undo", "--force", "--json"]).json();
    assert_eq!(tree(&project), Tree::new());
    assert_eq!(client.call("undo", by_id(&forced))["ok"], true);
    assert_eq!(text_of(&project, "b"), "a person's\n");
}

#[test]
fn an_undo_keeps_to_its_token_and_its_rows_folders() {
    let project = project("");
    project.write("docs/a", "");
    let server = HttpServer::start(&project, &[]);
    let [mine, theirs] =
        [(); 2].map(|()| server.holding(&issue(&project, "write,undo,undo_docs", "1h")));
    let change = mine.call("write", json!({"file": "src/a", "text": "x"}));
    for arguments in [json!({}), by_id(&change)] {
        let refused = theirs.call("undo", arguments);
        assert_eq!(refused["error"]["kind"], "unknown_change");
    }
    let refused = mine.call("undo_docs", json!({}));
    assert_eq!(refused["error"]["kind"], "forbidden_path");
    assert_eq!(mine.call("undo", json!({}))["ok"], true);
}

#[test]
fn no_undo_plants_a_protected_file_and_no_secret_is_stored() {
    let project = project("hide = ['.env']\nprotect = ['/.mcp.json']");
    project.write(".env", "the secret");
    let (_server, client) = HttpServer::open(&project);
    let plant = "echo planted > .mcp.json; until [ -e released ]; do sleep 0.01; done";
    let job = client.call("sh_job", shell(plant));
    poll(|| project.workspace().join(".mcp.json").exists().then_some(())).unwrap();
    // This call looks at the workspace while the planted file is there.
    client.call("sh", shell("touch released"));
    await_end(&client, &job);
    let changes = project.run(&["changes", "--json"]).stdout;
    assert!(changes.contains("\".mcp.json.blocked\""), "{changes}");
    assert!(!changes.contains("\".mcp.json\""), "{changes}");

    let mut search = project.program("grep");
    search.args(["-r", "the secret"]).arg(project.state());
    assert_eq!(project.feed(&mut search, b"").code, Some(1));
}

#[test]
fn a_scripts_calls_are_one_change_unless_it_undoes_one() {
    let project = project("");
    project.write("a", "x\n");
    let before = tree(&project);
    let mut client = StdioClient::start(&project);
    let calls = r#"
        tool_call("edit", {"file": "a", "old": "x", "new": "y"})
        tool_call("sh", {"script": "echo z >> a; touch b c"})
        tool_call("delete", {"path": "c"})"#;
    let result = client.call("run_script", json!({"source": calls}));
    let listed = json!([{"path": "a", "change": "modified"}, {"path": "b", "change": "added"}]);
    assert_has(&result, json!({"ok": true, "changes": listed}));
    assert_eq!(client.call("undo", json!({}))["ok"], true);
    assert_eq!(tree(&project), before);

    let source = format!("{calls}\ntool_call(\"undo\", {{}})");
    let result = client.call("run_script", json!({"source": source}));
    assert_says(&result["notes"][0], "one at a time");
    for _ in 0..2 {
        assert_eq!(client.call("undo", json!({}))["ok"], true);
    }
    assert_eq!(tree(&project), before);
}

#[test]
fn a_change_that_cannot_be_kept_says_so() {
    let project = project("[limits]\nmax_undo_file_size = '1KiB'");
    project.write("large", [b'x'; 2000]);
    let mut client = StdioClient::start(&project);
    let result = client.call("delete", json!({"path": "large"}));
    assert_says(&result["notes"][0], "cannot be undone in full");
    assert_eq!(client.call("undo", json!({}))["error"]["kind"], "not_kept");

    fs::remove_dir_all(project.state().join("changes")).unwrap();
    fs::write(project.state().join("changes"), "").unwrap();
    let result = client.call("sh", shell("touch a"));
    assert_eq!(result["ok"], true);
    assert_says(&result["notes"][0], "cannot be undone");
}

#[test]
fn a_kill_in_the_middle_of_an_undo_loses_nothing() {
    let project = project("");
    for number in 0..1000 {
        project.write(
            &format!("d{}/{number}", number % 10),
            format!("x {number}\n"),
        );
    }
    let before = tree(&project);
    let is_draft = |name: &str| name.starts_with(".toolbound-undo-");
    let has_drafts = || {
        let mut names = fs::read_dir(project.workspace().join("d0")).unwrap();
        names.any(|entry| is_draft(&entry.unwrap().file_name().to_string_lossy()))
    };
    let mut half_undone = 0;
    for delay in [0, 5, 20, 50] {
        let script = "script=sed -i s/x/y/ d[0-7]/*; rm -r d8; mv d9 e";
        let change = project.run(&["call", "sh", script, "--json"]).json();
        let id = change["change_id"].as_str().unwrap();
        let mut undo = project.command(&["undo", id]).spawn().unwrap();
        poll(|| (has_drafts() || undo.try_wait().unwrap().is_some()).then_some(())).unwrap();
        thread::sleep(Duration::from_millis(delay));
        undo.kill().unwrap();
        undo.wait().unwrap();

        if project.run(&["changes"]).stdout.contains("half undone") {
            half_undone += 1;
            let finished = project.run(&["undo", id]);
            assert_eq!(finished.code, Some(0), "{finished:?}");
        }
        assert!(tree(&project) == before, "killed after {delay} ms");
    }
    assert!(half_undone > 0, "every undo ended before its kill");
}
