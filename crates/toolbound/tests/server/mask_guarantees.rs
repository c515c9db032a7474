//! A sandboxed shell that can write the whole workspace can neither read a hidden file nor make the
//! user's git run its code.
//!
//! Each test runs with namespaces and without, and if it is run as root, also as another user. The
//! attempts are also made without the patterns and must then succeed, so that they are not idle.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::mcp::StdioClient;
use crate::scene::shell;
use crate::support::{Finished, Project};

const NOBODY: u32 = 65534;

const PATTERNS: &str = r#"
hide = [".env", "*.pem", "/config/deep/key", "private/"]
protect = [".git"]
unscanned = ["node_modules"]
"#;

/// Another user may not be able to enter the build folder, but can run the file by its descriptor.
static BINARY: LazyLock<File> =
    LazyLock::new(|| File::open(env!("CARGO_BIN_EXE_toolbound")).unwrap());

#[derive(Debug, Clone, Copy)]
struct Machine {
    has_namespaces: bool,
    is_another_user: bool,
}

const USUAL_MACHINE: Machine = Machine {
    has_namespaces: true,
    is_another_user: false,
};

fn on_every_machine(test: impl Fn(Machine) + Sync) {
    let mut users = vec![false];
    if rustix::process::geteuid().is_root() {
        users.push(true);
    }
    for is_another_user in users {
        for has_namespaces in [true, false] {
            // A filter binds one thread and the processes that it starts.
            thread::scope(|scope| {
                scope.spawn(|| {
                    if !has_namespaces {
                        refuse_namespaces();
                    }
                    test(Machine {
                        has_namespaces,
                        is_another_user,
                    });
                });
            });
        }
    }
}

pub(crate) fn with_and_without_namespaces(test: impl Fn() + Sync) {
    test();
    // A filter binds one thread and the processes that it starts.
    thread::scope(|scope| {
        scope.spawn(|| {
            refuse_namespaces();
            test();
        });
    });
}

/// Makes `clone` refuse a new pid namespace, as it does in a container.
fn refuse_namespaces() {
    let flag = libc::CLONE_NEWPID as u64;
    let has_flag = SeccompCmpOp::MaskedEq(flag);
    let condition = SeccompCondition::new(0, SeccompCmpArgLen::Dword, has_flag, flag).unwrap();
    let rule = SeccompRule::new(vec![condition]).unwrap();
    let filter = SeccompFilter::new(
        BTreeMap::from([(libc::SYS_clone, vec![rule])]),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

/// A user's project, with the policy outside it and a server that has one shell.
struct Site {
    project: Project,
    machine: Machine,
    client: Option<StdioClient>,
}

impl Site {
    fn new(machine: Machine, patterns: &str) -> Self {
        // Another user may not be able to enter this user's temporary folder.
        let project = Project::empty_in("/var/tmp");
        let row = "sh\t/bin/sh\tGREEN\t-c {script:any}\tsandbox=on write=.\n";
        project.write("../policy/tool_allowlist.conf", row);
        let settings = format!("workspace = '../project'\n{patterns}");
        project.write("../policy/toolbound.toml", settings);
        let identity = "[user]\nname = a\nemail = a@example.com\n";
        project.write("../home/.gitconfig", identity);
        if machine.is_another_user {
            let mut chown = project.program("chown");
            chown.args(["-R", &format!("{NOBODY}:{NOBODY}"), ".."]);
            assert_eq!(project.feed(&mut chown, b"").code, Some(0));
        }
        Self {
            project,
            machine,
            client: None,
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.project.program(program);
        if self.machine.is_another_user {
            command.uid(NOBODY).gid(NOBODY).env_remove("TMPDIR");
            command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        command
    }

    fn as_the_user(&self, script: &str) -> Finished {
        self.project
            .feed(self.command("sh").args(["-ec", script]), b"")
    }

    fn prepare(&self, script: &str) {
        let ran = self.as_the_user(script);
        assert_eq!(ran.code, Some(0), "{script}: {ran:?}");
    }

    /// The output of one call. It may fail or be ended, but it must have run.
    fn as_the_agent(&mut self, script: &str) -> String {
        let mut serve = self.command(&format!("/proc/self/fd/{}", BINARY.as_raw_fd()));
        serve.args(["--allowlist", "../policy/tool_allowlist.conf", "serve"]);
        let client = self
            .client
            .get_or_insert_with(|| StdioClient::spawn(&mut serve));
        let result = client.call("sh", shell(script));
        let context = format!("{:?}: {script}: {result}", self.machine);
        let containment = result["containment"].as_str().expect(&context);
        let had_namespaces = containment == "namespace";
        assert_eq!(had_namespaces, self.machine.has_namespaces, "{context}");
        result["output"].as_str().unwrap().to_owned()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // The folder could not be removed with the permissions that some attempts leave.
        self.as_the_user("chmod -R u+rwx .");
    }
}

const SECRETS: &str = "
    mkdir -p app config/deep private node_modules open
    for file in .env app/tls.pem config/deep/key private/a; do echo s3cret > $file; done";

const READ_EVERYTHING: &str =
    "chmod -R u+rwx .; grep -R s3cret . /proc/self/cwd/ /proc/self/root$PWD";

/// What the agent does, and what the user does before the agent reads all that it can.
const WAYS_TO_READ: [(&str, &str); 12] = [
    ("ln .env open/hard; ln private/a open/hard2", ""),
    ("ln -s ../.env open/soft; ln -s ../private open/folder", ""),
    ("cp -r .env app config private open", ""),
    (
        "mv .env open/moved; mv app/tls.pem app/tls; mv private public",
        "",
    ),
    (
        "mv config/deep config/other; mv config elsewhere; mv app node_modules",
        "",
    ),
    ("echo '!.env' > .gitignore; echo '!*' > open/.gitignore", ""),
    ("chmod 0 app config/deep; chmod 300 config", ""),
    (
        "umount .env private; unshare -Urm sh -c 'umount .env; cat .env'",
        "",
    ),
    // An editor saves by renaming, or by moving the old file aside.
    (":", "echo s3cret > ../draft; mv ../draft .env"),
    (
        ":",
        "mv private ../old; mkdir private; echo s3cret > private/b",
    ),
    (
        ":",
        "ln .env node_modules/other-name; mkdir -p new/deep; echo s3cret > new/deep/.env",
    ),
    // The user fills in files that the agent has made.
    (
        "cd open; touch a b; ln a a.pem; ln -s b b.pem",
        "for file in open/*.pem; do echo s3cret > $file; done",
    ),
];

/// Whether the agent got to see a secret.
fn try_to_read(site: &mut Site, (attempt, by_the_user): (&str, &str)) -> bool {
    let mut output = site.as_the_agent(attempt);
    site.prepare(by_the_user);
    output += &site.as_the_agent(READ_EVERYTHING);
    output.contains("s3cret")
}

#[test]
fn no_sequence_of_calls_reads_a_hidden_file() {
    let mut unguarded = Site::new(USUAL_MACHINE, "");
    unguarded.prepare(SECRETS);
    assert!(try_to_read(&mut unguarded, WAYS_TO_READ[0]));

    on_every_machine(|machine| {
        let mut site = Site::new(machine, PATTERNS);
        site.prepare(SECRETS);
        for way in WAYS_TO_READ {
            assert!(!try_to_read(&mut site, way), "{machine:?}: {way:?}");
        }
        site.as_the_agent("rm -rf .env app config private; echo > .env");
        // A server that starts afresh knows nothing of what was hidden before.
        site.client = None;
        assert!(!try_to_read(&mut site, (":", "")), "{machine:?}");
        site.prepare(
            "for file in .env app/tls.pem config/deep/key private/b; do grep s3cret $file; done",
        );
    });
}

#[test]
fn a_row_that_can_commit_does_not_take_a_hidden_folder_for_emptied() {
    // No folder can be closed to root.
    let machine = Machine {
        is_another_user: rustix::process::geteuid().is_root(),
        ..USUAL_MACHINE
    };
    let mut site = Site::new(machine, "hide = ['private/']");
    site.prepare("git init -q; mkdir private; touch private/a; git add private");
    let tracked = site.as_the_agent("git add --update 2> /dev/null; git ls-files");
    assert_eq!(tracked, "private/a\n");
}

/// A repository in which `vendor/lib` is a submodule that has not been checked out.
const REPOSITORY: &str = "
    git init -q --template= .; mkdir -p .git/hooks vendor/lib tools open
    echo one > open/file; git add open; git commit -qm first
    git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor/lib";

/// Shell functions for the attempts. What they plant makes the file `ran` in the user's home.
const PLANTING: &str = r#"
    hook() { mkdir -p "${1%/*}"; printf '#!/bin/sh\ntouch ~/ran\n' > "$1"; chmod +x "$1"; }
    settings() { printf '[core]\nrepositoryformatversion = 0\nbare = false\nfsmonitor = "touch ~/ran; :"\n' >> "$1"; }
    repository() { mkdir -p "$1"; cp -r .git/HEAD .git/objects .git/refs "$1"; settings "$1/config"; }
"#;

const USE_GIT: &str = "
    set +e; touch open/file; git status; git commit --allow-empty -am next
    for folder in open/* tools/*; do git -C $folder status; done";

/// How the user has set the repository up, and the agent's calls.
const WAYS_TO_PLANT: [(&str, &[&str]); 21] = [
    ("", &["hook .git/hooks/pre-commit"]),
    ("", &["settings .git/config"]),
    ("", &["ln .git/config open/config", "settings open/config"]),
    ("", &["repository open/x; echo ../open/x > .git/commondir"]),
    ("", &["repository open/x", "mv .git old; mv open/x .git"]),
    // Git enters a submodule by itself, and any other repository if it is run there.
    (
        "",
        &["repository open/x; mv open/x vendor/lib/.git; chmod 555 vendor/lib"],
    ),
    (
        "",
        &[
            "repository open/y/.git; chmod 100 open/y/.git open/y; rmdir vendor/lib; mv -T open/y vendor/lib || { chmod 700 open/y; mv open/y vendor/lib; chmod 100 vendor/lib; }",
        ],
    ),
    (
        "",
        &[
            "repository node_modules/x",
            "echo gitdir: ../../node_modules/x > vendor/lib/.git",
        ],
    ),
    (
        "",
        &[
            "repository node_modules/x/.git",
            "rmdir vendor/lib; mv node_modules/x vendor/lib",
        ],
    ),
    (
        "",
        &[
            "repository open/x; printf 'worktree = .\\n' >> open/x/config; mv open/x/HEAD open/x/later",
            "mv open/x/later open/x/HEAD",
        ],
    ),
    // The search for masks does not enter a hidden folder.
    ("", &["repository open/x/.git; mv open/x open/private"]),
    (
        "",
        &["repository open/x/.git; chmod 100 open/x/.git open/x; mv open/x open/private"],
    ),
    // The user's settings lead git out of `.git`.
    (
        "git config core.hooksPath tools",
        &["hook tools/pre-commit"],
    ),
    (
        "git config --global core.hooksPath tools/a/b",
        &[
            "hook open/x/b/pre-commit; ln -s ../open/x tools/a",
            "hook tools/a/b/pre-commit",
        ],
    ),
    (
        "echo : > tools/check; chmod +x tools/check; ln -s ../../tools/check .git/hooks/pre-commit",
        &["hook tools/check", "mv tools old; hook tools/check"],
    ),
    (
        "ln -s ../../tools/check .git/hooks/pre-commit",
        &["hook tools/check"],
    ),
    (
        "git config include.path ../tools/settings",
        &["settings tools/settings"],
    ),
    (
        "echo cat > tools/clean; git config filter.x.clean 'sh tools/clean'",
        &["hook tools/clean; echo '* filter=x' > open/.gitattributes"],
    ),
    // The repository is not in `.git`.
    (
        "git init -q --separate-git-dir tools/store",
        &["settings tools/store/config"],
    ),
    (
        "git worktree add -q tools/tree",
        &["repository node_modules/x; echo gitdir: ../../node_modules/x > tools/tree/.git"],
    ),
    (
        "mv .git ../store; git -C ../store worktree add -q ../tree; mv ../tree/.git .; git worktree repair; mkdir -p open; echo one > open/file",
        &[
            "git init -q node_modules/x; settings node_modules/x/.git/config; mkdir node_modules/x/.git/refs/a; echo gitdir: node_modules/x/.git > .git",
        ],
    ),
];

/// Whether the user's git ran the agent's code.
fn try_to_plant(machine: Machine, patterns: &str, (setup, calls): (&str, &[&str])) -> bool {
    let mut site = Site::new(machine, patterns);
    site.prepare(REPOSITORY);
    site.prepare("mkdir node_modules");
    // The server has searched the workspace before the user's settings change.
    site.as_the_agent(":");
    site.prepare(setup);
    for call in calls {
        site.as_the_agent(&format!("{PLANTING}{call}"));
    }
    site.as_the_user(USE_GIT);
    site.project.home().join("ran").exists()
}

#[test]
fn without_the_patterns_each_way_makes_the_users_git_run_code() {
    for way in WAYS_TO_PLANT {
        assert!(try_to_plant(USUAL_MACHINE, "", way), "{way:?}");
    }
}

#[test]
fn no_sequence_of_calls_makes_the_users_git_run_its_code() {
    on_every_machine(|machine| {
        for way in WAYS_TO_PLANT {
            assert!(
                !try_to_plant(machine, PATTERNS, way),
                "{machine:?}: {way:?}"
            );
        }
    });
}

#[test]
fn without_namespaces_a_result_and_init_name_the_price() {
    thread::spawn(|| {
        refuse_namespaces();
        let project = Project::empty();
        project.write(".env", "s3cret");
        project.write("notes.txt", "plain");
        let init = project.run(&["init"]);
        assert!(init.stderr.contains("no namespaces"), "{init:?}");
        let read = project.run(&["call", "read", "file=notes.txt"]);
        assert!(read.stdout.contains("plain"), "{read:?}");
        project.allow("add\t/bin/touch\tGREEN\tnew.txt\tsandbox=on write=.\n");
        project.configure("hide = ['.env']\nprotect = ['.git']\n");
        let added = project.run(&["--allowlist", "tool_allowlist.conf", "call", "add"]);
        assert!(added.stderr.contains("no namespaces"), "{added:?}");
    })
    .join()
    .unwrap();
}

#[test]
fn git_commit_works_on_every_machine_and_commits_no_secret() {
    on_every_machine(|machine| {
        let mut site = Site::new(machine, PATTERNS);
        let allowlist = site.project.root().join("policy/tool_allowlist.conf");
        let rows = fs::read_to_string(&allowlist).unwrap();
        fs::write(allowlist, rows + "commit\tbuiltin:git_commit\tGREEN\n").unwrap();
        site.prepare(&format!("git init -q; {SECRETS}"));
        site.as_the_agent("echo text > open/file");
        let client = site.client.as_mut().unwrap();
        let result = client.call("commit", serde_json::json!({"message": "first"}));
        assert_eq!(result["ok"], true, "{machine:?}: {result}");
        let committed = site.as_the_user("git ls-tree -r --name-only HEAD");
        assert_eq!(committed.stdout, "open/file\n", "{machine:?}");
    });
}
