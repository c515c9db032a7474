//! The program that `init` tells hosts to start is one that lasts, and that an agent cannot rewrite.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Finished, Project};

const BUILT: &str = env!("CARGO_BIN_EXE_toolbound");
const COPY: &str = "[root]/home/.local/share/toolbound/bin/toolbound";

/// Puts the program in `folder`, which is counted from the project's root.
fn install(project: &Project, folder: &str) -> PathBuf {
    let folder = project.root().join(folder);
    fs::create_dir_all(&folder).unwrap();
    // By `cp`, for the reason that `Project::write_program` gives.
    let copied = Command::new("cp").arg(BUILT).arg(&folder).status();
    assert!(copied.unwrap().success());
    folder.join("toolbound")
}

fn init_command(project: &Project, program: &Path) -> Command {
    // The whole project is in the real temporary folder, where nothing would count as lasting.
    let temporary = project.root().join("tmp");
    fs::create_dir_all(&temporary).unwrap();
    let mut init = project.program(program);
    init.arg("init")
        .env("TMPDIR", temporary)
        .env_remove("XDG_CACHE_HOME")
        .env_remove("XDG_DATA_HOME");
    init
}

fn init(project: &Project, program: &Path) -> Finished {
    project.feed(&mut init_command(project, program), b"")
}

#[track_caller]
fn printed_program(finished: &Finished) -> &str {
    assert_eq!(finished.code, Some(0), "{finished:?}");
    let (_, rest) = finished.stdout.split_once("command = \"").unwrap();
    rest.split_once('"').unwrap().0
}

#[test]
fn a_program_in_a_cache_is_copied_and_the_copy_outlives_it() {
    let project = Project::empty();
    project.write("../tagged/CACHEDIR.TAG", "");
    for folder in [
        "home/.cache/runner/bin",
        "home/.npm/_npx/1f/node_modules/toolbound",
        "pnpm/dlx/1f/node_modules/toolbound",
        "tagged/1f/bin",
        "tmp/1f",
    ] {
        let program = install(&project, folder);
        let finished = init(&project, &program);
        assert_eq!(printed_program(&finished), COPY, "{folder}");
        let note = format!("may be emptied, so hosts will start a copy, {COPY};");
        assert!(finished.stderr.contains(&note), "{finished:?}");
        fs::remove_file(program).unwrap();
    }
    let copy = project.home().join(".local/share/toolbound/bin/toolbound");
    assert_eq!(printed_program(&init(&project, &copy)), COPY);
}

#[test]
fn a_program_in_the_project_is_copied_however_the_project_is_named() {
    let project = Project::empty();
    let program = install(&project, "project/target/debug");
    project.write("target/debug/.cargo-lock", "");
    let finished = init(&project, &program);
    assert_eq!(printed_program(&finished), COPY);
    assert!(finished.stderr.contains("an agent could rewrite it"));

    symlink("project", project.root().join("link")).unwrap();
    let mut elsewhere = init_command(&project, &program);
    elsewhere
        .args(["--workspace", "../link"])
        .current_dir(project.home());
    assert_eq!(printed_program(&project.feed(&mut elsewhere, b"")), COPY);
}

#[test]
fn an_installed_program_and_a_build_are_named_where_they_are() {
    let project = Project::empty();
    project.write("../tools/CACHEDIR.TAG", "");
    project.write("../tools/pyvenv.cfg", "");
    let installed = init(&project, &install(&project, "tools/bin"));
    assert_eq!(printed_program(&installed), "[root]/tools/bin/toolbound");

    let built = init(&project, Path::new(BUILT));
    let expected = fs::canonicalize(BUILT).unwrap();
    assert_eq!(Path::new(printed_program(&built)), expected);
    assert!(!project.home().join(".local/share/toolbound/bin").exists());
}

#[test]
fn the_copy_is_renewed_while_a_server_runs_from_it() {
    let project = Project::empty();
    let program = install(&project, "home/.cache/runner");
    init(&project, &program);
    let copy = project.home().join(".local/share/toolbound/bin/toolbound");
    let mut server = project.program(copy).arg("serve").spawn().unwrap();
    assert_eq!(printed_program(&init(&project, &program)), COPY);
    drop(server.stdin.take());
    assert_eq!(project.finish(server).code, Some(0));
}

#[test]
fn no_line_is_printed_without_a_safe_place_for_the_copy() {
    let project = Project::empty();
    let program = install(&project, "home/.cache/runner");
    symlink("project", project.root().join("link")).unwrap();
    project.write("../file", "");
    for data in ["link/data", "file"] {
        let mut init = init_command(&project, &program);
        init.env("XDG_DATA_HOME", project.root().join(data));
        let finished = project.feed(&mut init, b"");
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""));
        assert!(finished.stderr.contains("`XDG_DATA_HOME`"), "{finished:?}");
    }
}
