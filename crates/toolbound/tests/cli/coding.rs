//! `init --profile coding`. The step `coding` of `cargo xtask ci` does a day's work under it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::Value;

use crate::starter::{output_of, result_of, shell};
use crate::support::{Finished, Project};

/// A repository with one commit, whose user has a name.
pub(crate) fn repository() -> Project {
    // In `/tmp`, a sandbox with namespaces would find the home folder missing and not forbidden.
    let project = Project::empty_in("/var/tmp");
    project.write(
        "../home/.gitconfig",
        "[user]\nname = Ada\nemail = ada@example.com\n",
    );
    shell(
        &project,
        "git init -qb main; echo one > a; echo one > b; git add .; git commit -qm first",
    );
    project
}

/// Runs `init` with only the system's programs, after those in `folders` of the home folder.
fn init_with(project: &Project, folders: &[&str], flags: &[&str]) -> Finished {
    let mut command = project.command(&[&["init", "--profile", "coding"], flags].concat());
    command
        .env_clear()
        .env("HOME", project.home())
        .env("PATH", search_path(project, folders));
    project.feed(&mut command, b"")
}

fn search_path(project: &Project, folders: &[&str]) -> String {
    let own = folders
        .iter()
        .map(|folder| format!("{}:", project.home().join(folder).display()));
    String::from_iter(own) + "/usr/bin:/bin"
}

/// Writes the profile, about which `check` must have nothing to say, and returns its allowlist.
#[track_caller]
pub(crate) fn init(project: &Project) -> PathBuf {
    let finished = init_with(project, &[], &[]);
    assert_eq!(finished.code, Some(0), "{finished:?}");
    assert_eq!(
        project.run(&["check"]).transcript(),
        "no faults, no warnings\n[exit 0]"
    );
    let places = project.run(&["doctor", "--json"]).json();
    places["allowlist"].as_str().unwrap().into()
}

fn run(project: &Project, command: &str) -> Value {
    result_of(project, &["shell", &format!("command={command}")])
}

#[track_caller]
fn printed(project: &Project, command: &str) -> String {
    output_of(project, &["shell", &format!("command={command}")])
}

#[test]
fn a_policy_is_replaced_only_on_request_and_no_earlier_one_is_lost() {
    let project = repository();
    let allowlist = init(&project);
    let profile = fs::read_to_string(&allowlist).unwrap();
    let rows = profile.lines().filter(|line| line.contains("\tGREEN"));
    assert_eq!(
        Vec::from_iter(rows.filter_map(|row| row.split('\t').next())).join(" "),
        "read list search edit write move delete undo shell terminal install \
         git_status git_log git_diff git_show git_commit git"
    );

    fs::write(&allowlist, "# mine\n").unwrap();
    let refused = init_with(&project, &[], &[]);
    assert!(
        refused.code == Some(1) && refused.stderr.contains("`--replace`"),
        "{refused:?}"
    );
    let read = |ending| fs::read_to_string(allowlist.with_extension(ending)).unwrap();
    assert_eq!(read("conf"), "# mine\n");
    for _ in 0..2 {
        assert_eq!(init_with(&project, &[], &["--replace"]).code, Some(0));
    }
    assert_eq!(
        [read("conf"), read("conf.bak"), read("conf.bak.1")],
        [&profile, &profile, "# mine\n"]
    );
}

#[test]
fn hidden_files_are_named_and_one_can_be_revealed_to_the_shells() {
    let project = repository();
    project.write(".env", "real\n");
    project.write("app/.env.test", "fake\n");
    project.write(".npmrc", "fund=false\r//npm.example/:_authToken = secret\r");
    project.write(".venv/lib/six.py", "");
    shell(&project, "ln .venv/lib/six.py ~/cached");
    project.write("../home/.codex/config.toml", "");
    let finished = init_with(&project, &[], &["--reveal", ".env.test"]);
    assert!(
        finished
            .stdout
            .contains("Hid   .env\nHid   .npmrc\nHid   app/.env.test\n"),
        "{finished:?}"
    );
    assert_eq!(
        printed(&project, "cat .env app/.env.test"),
        "# hidden by Toolbound\nfake\n"
    );
    assert!(
        finished
            .stderr
            .contains("files in .venv/lib are hard links"),
        "{finished:?}"
    );
    let read = result_of(&project, &["read", "file=app/.env.test"]);
    assert_eq!(read["error"]["kind"], "forbidden_path");
    let install = project
        .run(&["call", "install", "command=x", "--dry-run", "--json"])
        .json();
    assert!(
        !install["sandbox"]["hide"]
            .to_string()
            .contains("!.env.test"),
        "{install}"
    );
    assert_eq!(
        run(&project, "test -d .codex && ! touch .codex/config.toml")["ok"],
        true
    );

    assert_eq!(
        init_with(&project, &[], &["--replace", "--reveal", "a net=on"]).code,
        Some(2)
    );
}

#[test]
fn the_shells_have_a_lasting_home_and_the_projects_programs_come_first() {
    let project = repository();
    fs::rename(project.workspace(), project.root().join("it's a $shop")).unwrap();
    symlink("it's a $shop", project.workspace()).unwrap();
    project.write_program("node_modules/.bin/ls", "#!/bin/sh\necho node\n");
    project.write_program("web/.venv/bin/ls", "#!/bin/sh\necho venv\n");
    project.write("../home/.ssh/id", "secret");
    init(&project);
    printed(&project, "echo kept > ~/note");
    assert_eq!(
        printed(&project, "cat ~/note; cd /; ls; git config user.name"),
        "kept\nnode\nAda\n"
    );
    assert_eq!(
        output_of(&project, &["shell", "command=ls", "folder=web"]),
        "venv\n"
    );
    assert!(!project.home().join("note").exists());
    let key = project.home().join(".ssh/id");
    assert_eq!(
        run(&project, &format!("cat {}", key.display()))["ok"],
        false
    );
    assert_eq!(
        run(&project, "echo >> ~/../settings/environment.sh")["ok"],
        false
    );
}

#[test]
fn a_toolchain_is_readable_without_its_credentials_and_doctor_sees_it_move() {
    let project = repository();
    for version in ["v1", "v2"] {
        let prefix = format!("../home/.nvm/{version}");
        project.write_program(
            &format!("{prefix}/bin/node"),
            "#!/bin/sh\ncat \"${0%/*}/../$1\"\n",
        );
        project.write(&format!("{prefix}/lib/version"), version);
        project.write(&format!("{prefix}/etc/npmrc"), "secret");
    }
    project.write_program("../home/Downloads/bun", "#!/bin/sh\necho bun\n");
    project.write("../home/Downloads/taxes", "secret");
    // An agent could make this link, to have a later `init` open the folder.
    project.write_program("../home/.aws/bin/python", "");
    project.write("../home/.aws/key", "secret");
    shell(
        &project,
        "mkdir -p .venv/bin; ln -s ~/.aws/bin/python .venv/bin/python",
    );
    init_with(&project, &[".nvm/v1/bin", "Downloads"], &[]);
    assert_eq!(printed(&project, "node lib/version; bun"), "v1bun\n");
    for file in [".nvm/v1/etc/npmrc", "Downloads/taxes", ".aws/key"] {
        let result = run(
            &project,
            &format!("cat {}", project.home().join(file).display()),
        );
        assert!(
            result["output"].to_string().contains("Permission denied"),
            "{result}"
        );
    }

    let warnings = |version: &str| {
        let mut doctor = project.command(&["doctor", "--json"]);
        doctor.env(
            "PATH",
            search_path(&project, &[&format!(".nvm/{version}/bin")]),
        );
        project.feed(&mut doctor, b"").json()["warnings"].to_string()
    };
    assert_eq!(warnings("v1"), "[]");
    assert!(warnings("v2").contains("v2/bin/node, which `shell` cannot read"));
    fs::remove_dir_all(project.home().join(".nvm/v1")).unwrap();
    assert!(warnings("v1").contains("v1/lib, which is gone"));
}

#[test]
fn a_program_in_a_linked_home_opens_none_of_the_users_other_files() {
    let project = repository();
    fs::rename(project.home(), project.root().join("real")).unwrap();
    symlink("real", project.home()).unwrap();
    project.write_program("../home/.local/bin/ruff", "#!/bin/sh\necho ruff\n");
    let keyring = project.write("../home/.local/share/keyring", "secret");
    init_with(&project, &[".local/bin"], &[]);
    assert_eq!(printed(&project, "ruff"), "ruff\n");
    assert_eq!(
        run(&project, &format!("cat {}", keyring.display()))["exit_code"],
        1
    );
}

#[test]
fn a_projects_own_registries_are_allowed_however_its_files_were_saved() {
    let project = repository();
    project.write(
        "pyproject.toml",
        "\u{feff}[[tool.uv.index]]\r\nurl = 'https://me:secret@wheels.example:8443/simple' # https://old.example\r\n\
         [project.urls]\r\nurl = \"https://home.example\"",
    );
    project.write(
        "requirements.txt",
        "--extra-index-url=https://Extra.example/x\n# -i https://no.example\n",
    );
    let rows = fs::read_to_string(init(&project)).unwrap();
    let install = rows
        .lines()
        .find(|row| row.starts_with("install\t"))
        .unwrap();
    let hosts = install
        .split(' ')
        .find_map(|option| option.strip_prefix("net="))
        .unwrap();
    let own = Vec::from_iter(hosts.split(',').filter(|host| host.contains(".example")));
    assert_eq!(own, ["extra.example", "wheels.example:8443"]);
    assert!(!rows.contains("secret@"));
}
