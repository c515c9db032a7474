//! A token with a folder: that is its whole workspace, and its neighbours are out of reach.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::mask_guarantees::with_and_without_namespaces;
use crate::mcp::{HttpClient, HttpServer, finish, tool_names};
use crate::scene::*;
use crate::support::{Project, poll};

const SETTINGS: &str = r#"
workspace = "../project"
sandbox = "on"
undo = "on"
hide = [".env", "/team/ada/key", "/notes"]
protect = [".git", ".mcp.json"]
"#;

/// `ROOT` stands for the folder that holds the workspace and the home folder.
const FOLDER_ROWS: &str = "\
sh | /bin/sh | GREEN | -c {script:any} | write=. lane=auto
wide | /bin/sh | GREEN | -c {script:any} | read=ROOT/project,ROOT/project/team/bob,../project/team,../lib,~/.local/share write=ROOT/project/team
caching | /bin/sh | GREEN | -c {script:any} | write=ROOT/cache,~/.npm/ env=CACHE=ROOT/cache/inner
building | /bin/sh | GREEN | -c {script:any} | cwd=src write=out/
serving | /bin/sh | GREEN | -c {script:any} | write=. net=private lane=auto
cat | /bin/cat | GREEN | -- {file:path}
bare | /bin/echo | GREEN | hello | sandbox=off
asking | /bin/echo | GREEN | hello | write=. approve=operator
read | builtin:read | GREEN |  | read=ROOT/project
search | builtin:search | GREEN
write | builtin:write | GREEN |  | write=.
undo | builtin:undo | GREEN |  | write=.
commit | builtin:git_commit | GREEN
git | /usr/bin/git | GREEN |  | args=any launcher=on git=write write=.
";

const TOOLS: &str = "sh,wide,caching,building,serving,cat,bare,asking,read,search,write,undo,commit,git,run_script,shell";

const BOBS: &str = "what only Bob may read";

/// A server for Ada and Bob, who each have a folder in `team`.
struct Team {
    ada: HttpClient,
    bob: HttpClient,
    server: HttpServer,
    project: Project,
}

impl Team {
    fn new() -> Self {
        let project = project_with_folders();
        let rows = FOLDER_ROWS.replace("ROOT", project.root().to_str().unwrap());
        project.write("../policy/tool_allowlist.conf", rows.replace(" | ", "\t"));
        project.write("../policy/toolbound.toml", SETTINGS);
        let allowlist = project.root().join("policy/tool_allowlist.conf");
        Self::serving(project, &["--allowlist", allowlist.to_str().unwrap()])
    }

    fn serving(project: Project, flags: &[&str]) -> Self {
        let server = HttpServer::start(&project, flags);
        let [ada, bob] = ["team/ada", "team/bob"].map(|folder| {
            let order = ["token", "issue", "--tools", TOOLS, "--folder", folder];
            let issued = project.run(&[&order, flags].concat());
            assert_eq!(issued.code, Some(0), "{issued:?}");
            server.holding(issued.stdout.trim())
        });
        Self {
            ada,
            bob,
            server,
            project,
        }
    }

    fn has(&self, path: &str) -> bool {
        self.project.workspace().join(path).exists()
    }

    #[track_caller]
    fn await_file(&self, path: &str) {
        assert!(poll(|| self.has(path).then_some(())).is_some(), "{path}");
    }
}

fn project_with_folders() -> Project {
    // In `/tmp`, a sandbox with namespaces would not see the neighbours even if it had the right.
    let project = Project::empty_in("/var/tmp");
    project.write("team/ada/notes", "Ada's\n");
    project.write("team/bob/notes", BOBS);
    project.write("top", BOBS);
    project.write(
        "../home/.gitconfig",
        "[user]\nname = a\nemail = a@example.com\n",
    );
    project
}

/// The result of a call, also if it has become a job on a busy machine.
fn ended(client: &HttpClient, result: Value) -> Value {
    if result["ok"].is_null() {
        return await_end(client, &result);
    }
    result
}

#[track_caller]
fn printed(client: &HttpClient, tool: &str, script: &str) -> String {
    let name = if tool == "shell" { "command" } else { "script" };
    let result = ended(client, client.call(tool, json!({name: script})));
    assert_eq!(result["ok"], true, "{script}: {result}");
    result["output"].as_str().unwrap().to_owned()
}

/// The whole answer to a call, whatever its HTTP status.
fn answer(client: &HttpClient, tool: &str, arguments: Value) -> String {
    let params = crate::mcp::call_params(tool, arguments);
    client.ask("tools/call", params).text()
}

fn outside_the_sandbox(project: &Project, script: &str) -> String {
    let ran = project.feed(project.program("sh").args(["-ec", script]), b"");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.stdout
}

#[test]
fn the_folder_is_the_whole_workspace() {
    with_and_without_namespaces(|| {
        let team = Team::new();
        let (ada, folder) = (&team.ada, team.project.workspace().join("team/ada"));
        assert_eq!(
            printed(ada, "sh", "pwd; cat notes; mkdir src"),
            format!("{}\nAda's\n", folder.display())
        );
        printed(ada, "building", "echo built > ../out/it; ! touch here");
        assert!(team.has("team/ada/out/it") && !team.has("out"));
        assert_eq!(
            ada.call("cat", json!({"file": "notes"}))["output"],
            "Ada's\n"
        );
        assert_says(
            &ada.call("read", json!({"file": "notes"}))["output"],
            "Ada's",
        );
        assert_eq!(
            ada.call("search", json!({"pattern": "Bob"}))["exit_code"],
            1
        );

        symlink("../bob/notes", folder.join("link")).unwrap();
        let bobs = team.project.workspace().join("team/bob/notes");
        for file in ["../bob/notes", "../../top", "link", bobs.to_str().unwrap()] {
            for tool in ["cat", "read"] {
                let result = ada.call(tool, json!({"file": file}));
                assert_says(&result["error"]["message"], "outside the workspace");
            }
            assert_eq!(
                ada.call("write", json!({"file": file, "text": ""}))["status"],
                "refused"
            );
            for tool in ["sh", "wide"] {
                assert_eq!(
                    printed(
                        ada,
                        tool,
                        &format!("exec 2>&-; ! cat {file} && ! tee {file}")
                    ),
                    ""
                );
            }
        }
        assert_eq!(fs::read_to_string(bobs).unwrap(), BOBS);

        // A row's folder above the token's gives the token's, and one outside the workspace stays.
        team.project.write("../lib/it", "a library\n");
        let script = "touch made; cat ../../../lib/it; exec 2>&-; ! ls .. && ! touch ../made";
        assert_eq!(printed(ada, "wide", script), "a library\n");

        let denied = ended(ada, ada.call("sh", shell("cat ../bob/notes")));
        assert_eq!(denied["denied"][0]["name"], "../bob/notes", "{denied}");
        assert!(denied["denied"][0]["allow"].is_null(), "{denied}");
    });
}

#[test]
fn only_confined_tools_are_listed_and_run_also_from_a_script() {
    let team = Team::new();
    let list = team.ada.ask("tools/list", json!({})).json();
    let names = tool_names(&list);
    for (name, is_listed) in [
        ("sh", true),
        ("read", true),
        ("run_script", true),
        ("job_status", true),
        ("bare", false),
    ] {
        assert_eq!(
            names.iter().any(|it| it == name),
            is_listed,
            "{name} in {names:?}"
        );
    }
    assert!(!list.to_string().contains("project/team"), "{list}");
    assert!(answer(&team.ada, "bare", json!({})).contains("has no sandbox"));

    let source = r#"
        print(tool_call("bare", {})["error"]["kind"])
        print(tool_call("cat", {"file": "../bob/notes"})["error"]["kind"])
        tool_call("write", {"file": "new", "text": "x"})
    "#;
    let result = team.ada.call("run_script", json!({"source": source}));
    let changes = json!([{"path": "new", "change": "added"}]);
    assert_has(
        &result,
        json!({"output": "out_of_scope\ninvalid_arguments\n", "changes": changes}),
    );

    let whole = team.server.holding(&issue(&team.project, "bare,cat", "1h"));
    assert_eq!(whole.call("bare", json!({}))["output"], "hello\n");
    assert_eq!(whole.call("cat", json!({"file": "top"}))["output"], BOBS);

    assert_eq!(team.ada.call("asking", json!({}))["awaiting"], "approval");
    let question = team.project.run(&["approvals", "--json"]).stdout;
    assert!(
        question.contains("\"reads [root]/project/team/ada\""),
        "{question}"
    );
}

#[test]
fn a_folder_that_is_gone_or_has_become_a_link_gives_nothing() {
    let team = Team::new();
    let assert_gives_nothing = || {
        for (tool, arguments) in [
            ("sh", shell("cat notes")),
            ("read", json!({"file": "notes"})),
        ] {
            let answer = answer(&team.ada, tool, arguments);
            assert!(
                answer.contains("is gone, or now leads through a link"),
                "{answer}"
            );
        }
        let names = tool_names(&team.ada.ask("tools/list", json!({})).json());
        assert!(!names.contains(&"sh".to_owned()), "{names:?}");
    };
    for step in [
        "mv team/ada kept",
        "ln -s bob team/ada",
        "rm team/ada; mv kept team/ada; mv team moved; ln -s moved team",
    ] {
        outside_the_sandbox(&team.project, step);
        assert_gives_nothing();
    }
    outside_the_sandbox(&team.project, "rm team; mv moved team");
    assert_eq!(printed(&team.ada, "sh", "cat notes"), "Ada's\n");
}

#[test]
fn patterns_count_from_the_policys_workspace() {
    with_and_without_namespaces(|| {
        let team = Team::new();
        for file in ["team/ada/key", "team/ada/.env"] {
            team.project.write(file, "s3cret");
        }
        let shown = printed(&team.ada, "sh", "cat key .env; cat notes");
        assert!(
            !shown.contains("s3cret") && shown.ends_with("Ada's\n"),
            "{shown}"
        );
        let read = team.ada.call("read", json!({"file": "key"}));
        assert_says(&read["error"]["message"], "is hidden");

        // As a match of `hide`, this link would hide Ada's notes from her.
        let made = team.bob.call("sh", shell("ln -s ../ada/notes .env"));
        let notes = ended(&team.bob, made)["notes"].to_string();
        assert!(notes.contains("\"`.env` is protected"), "{notes}");
        assert_eq!(printed(&team.ada, "sh", "cat notes"), "Ada's\n");
    });
}

#[test]
fn a_neighbours_changes_are_neither_shown_nor_undone() {
    with_and_without_namespaces(|| {
        let team = Team::new();
        let (ada, bob) = (&team.ada, &team.bob);
        team.project.write("team/ada/sub/released", "");
        let waiting = ada.begin(
            "sh",
            shell("touch begun; until [ -s sub/released ]; do sleep 0.1; done"),
        );
        team.await_file("team/ada/begun");
        let bobs = bob.call("write", json!({"file": "plan", "text": "x"}));
        assert_eq!(
            bobs["changes"],
            json!([{"path": "plan", "change": "added"}])
        );
        printed(bob, "sh", "touch more");
        // Without namespaces, a new hidden file ends the runs that could reach it.
        team.project.write("team/bob/.env", "new, and hidden");
        printed(bob, "sh", "true");
        team.project.write("team/ada/sub/released", "x");
        let adas = ended(ada, finish(waiting));
        let changes = json!([{"path": "begun", "change": "added"}, {"path": "sub/released", "change": "modified"}]);
        assert_has(
            &adas,
            json!({"ok": true, "changes": changes, "notes": null}),
        );

        let foreign = ada.call("undo", json!({"change_id": bobs["change_id"]}));
        assert_eq!(foreign["error"]["kind"], "unknown_change");
        team.project.write("team/ada/begun", "edited");
        assert_says(
            &ada.call("undo", json!({}))["error"]["message"],
            "since: `begun`",
        );
        team.project.write("team/ada/begun", "");
        assert_eq!(ada.call("undo", json!({}))["changes"][0]["path"], "begun");
        assert!(
            !team.has("team/ada/begun") && team.has("team/bob/plan") && team.has("team/bob/more")
        );
        assert_eq!(
            bob.call("undo", json!({"change_id": bobs["change_id"]}))["ok"],
            true
        );
        assert!(!team.has("team/bob/plan"));
    });
}

#[test]
fn each_folder_has_caches_of_its_own() {
    with_and_without_namespaces(|| {
        let team = Team::new();
        let shared = team.project.write("../cache/inner/it", "the operator's");
        let fill = "mkdir -p $CACHE; echo ada | tee $CACHE/it ~/.npm/it $TMPDIR/it >/dev/null; echo $CACHE/it";
        let adas = printed(&team.ada, "caching", fill);
        assert_eq!(
            printed(&team.ada, "caching", "cat $CACHE/it ~/.npm/it"),
            "ada\nada\n"
        );
        let look = format!(
            "cat $CACHE/it ~/.npm/it $TMPDIR/it {} {} 2>&-; true",
            adas.trim(),
            shared.display()
        );
        for tool in ["caching", "wide"] {
            assert_eq!(printed(&team.bob, tool, &look), "");
        }
        assert_eq!(fs::read_to_string(shared).unwrap(), "the operator's");
    });
}

#[test]
fn git_works_in_a_repository_in_the_folder_and_never_in_one_above() {
    with_and_without_namespaces(|| {
        let team = Team::new();
        outside_the_sandbox(
            &team.project,
            "git init -q; git add .; git commit -qm all; git init -q team/bob",
        );
        let message = json!({"message": "mine"});
        assert_says(
            &team.ada.call("commit", message.clone())["error"]["message"],
            "no git repository",
        );
        for args in [
            json!(["show", "HEAD:top"]),
            json!(["--git-dir=../../.git", "show", "HEAD:top"]),
        ] {
            assert_says(
                &team.ada.call("git", json!({"args": args}))["output"],
                "not a git repository",
            );
        }
        // Nor does it help to name that repository, or a neighbour's, as the folder's own.
        for other in ["../../.git", "../bob/.git"] {
            team.project
                .write("team/ada/.git", format!("gitdir: {other}\n"));
            assert_says(
                &team.ada.call("commit", message.clone())["error"]["message"],
                "no git repository",
            );
            assert_eq!(
                team.ada.call("git", json!({"args": ["tag", "taken"]}))["ok"],
                false
            );
        }
        assert_has(&team.bob.call("commit", message), json!({"ok": true}));
        let logs = outside_the_sandbox(
            &team.project,
            "git log --format=%s; git -C team/bob log --format=%s",
        );
        assert_eq!(logs, "all\nmine\n");
    });
}

#[test]
fn the_workspaces_repository_is_closed_also_where_it_lies_outside() {
    let team = Team::new();
    outside_the_sandbox(&team.project, "git init -q --separate-git-dir ../lib");
    let look = format!("cat {}/lib/HEAD 2>&-; true", team.project.root().display());
    assert_eq!(printed(&team.ada, "wide", &look), "");
    let whole = team.server.holding(&issue(&team.project, "wide", "1h"));
    assert!(printed(&whole, "wide", &look).starts_with("ref: "));
}

#[test]
fn a_neighbours_private_loopback_is_out_of_reach() {
    let team = Team::new();
    let listen = r#"perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8123", Listen => 5); open F, ">", $s ? "listening" : "unable"; select undef, undef, undef, 0.1 until -e "released"'"#;
    let connect = r#"perl -MIO::Socket::INET -e 'print IO::Socket::INET->new("127.0.0.1:8123") ? "reached" : "closed"'"#;
    let serving = team.ada.begin("serving", shell(listen));
    assert!(
        poll(|| (team.has("team/ada/listening") || team.has("team/ada/unable")).then_some(()))
            .is_some()
    );
    assert_eq!(printed(&team.bob, "serving", connect), "closed");
    // Without namespaces there is no loopback at all.
    if team.has("team/ada/listening") {
        assert_eq!(printed(&team.ada, "serving", connect), "reached");
    }
    team.project.write("team/ada/released", "");
    assert_eq!(ended(&team.ada, finish(serving))["ok"], true);
}

#[test]
fn the_coding_profiles_shell_has_a_home_for_each_folder() {
    let project = project_with_folders();
    outside_the_sandbox(&project, "git init -q; git add .; git commit -qm all");
    let mut init = project.command(&["init", "--profile", "coding"]);
    init.env_clear()
        .env("HOME", project.home())
        .env("PATH", "/usr/bin:/bin");
    assert_eq!(project.feed(&mut init, b"").code, Some(0));
    let team = Team::serving(project, &[]);
    let install = "mkdir -p ~/.local/bin; echo 'cat notes' > ~/.local/bin/mine; chmod +x ~/.local/bin/mine; echo ~";
    let home = printed(&team.ada, "shell", install);
    assert_eq!(printed(&team.ada, "shell", "mine"), "Ada's\n");
    let look = format!(
        "exec 2>&-; ! mine && ! ls {} && ! git log && touch ~/own",
        home.trim()
    );
    assert_eq!(printed(&team.bob, "shell", &look), "");
    let operators = team
        .project
        .run(&["call", "shell", "command=ls -A ~; cat top"]);
    assert_eq!(operators.stdout, BOBS, "{operators:?}");
}
