//! The commands and rows in the README and the manual, run as they are written.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::starter::rust_home;
use crate::support::{Finished, Project};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The first block in `language` after `heading`.
fn block(page: &str, heading: &str, language: &str) -> String {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let (_, section) = text.split_once(&format!("{heading}\n")).unwrap();
    let (_, rest) = section.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

/// Runs `script`, which must succeed, with the binary on `PATH`.
#[track_caller]
fn shell(project: &Project, script: &str) -> Finished {
    let binary = Path::new(env!("CARGO_BIN_EXE_toolbound"))
        .parent()
        .unwrap()
        .display();
    let path = format!("{binary}:{}", env::var("PATH").unwrap());
    let finished = project.feed(
        project
            .program("sh")
            .args(["-ec", script])
            .env("PATH", path),
        b"",
    );
    assert_eq!(finished.code, Some(0), "{script}: {finished:?}");
    finished
}

#[test]
fn the_demo_calls_real_tools() {
    let first = block("README.md", "## In a clone", "sh")
        .lines()
        .next()
        .unwrap()
        .replace("cargo run -q --", "toolbound");
    let shown = shell(
        &Project::empty(),
        &format!("cd '{}'; {first}", repository().display()),
    )
    .stdout;
    let (sizes, rest) = shown.split_once("seq printed").unwrap();
    assert_eq!(
        sizes.lines().count(),
        1 + fs::read_dir(repository().join("crates")).unwrap().count(),
        "{sizes}"
    );
    insta::assert_snapshot!(rest.trim_start(), @"
    3388895 characters, and 1400 times 777.
    A tool that hangs:    timed_out
    A tool that is RED:   blocked
    A path that escapes:  `files` cannot be `/etc/passwd`, which leads outside the workspace; give a path inside it
    ");
}

#[test]
fn the_readme_adds_a_tool() {
    let project = Project::allowing(&block("README.md", "## Add a tool", "conf"));
    project.write("README.md", "one\ntwo\n");
    let shown = shell(&project, &block("README.md", "## Add a tool", "sh")).stdout;
    assert_eq!(
        shown,
        "no faults, no warnings\n2 README.md\n2 README.md\n\n"
    );
}

#[test]
fn the_allowlist_page_opens_with_a_working_example() {
    let project = Project::allowing(&block("docs/allowlist.md", "# The allowlist", "conf"));
    project.configure(&block("docs/allowlist.md", "## Settings", "toml"));
    project.write("notes", "TODO: more\n");
    assert!(
        shell(
            &project,
            &block("docs/allowlist.md", "# The allowlist", "sh")
        )
        .stdout
        .ends_with("1\n2\n3\n./notes:1:TODO: more\n")
    );
}

/// A project with one recipe as its policy, kept where `init` would keep it.
fn following(recipe: &str, adapt: impl FnOnce(String) -> String) -> Project {
    let project = Project::empty();
    project.run(&["init"]);
    let allowlist = project.run(&["doctor", "--json"]).json()["allowlist"]
        .as_str()
        .unwrap()
        .to_owned();
    fs::write(
        allowlist,
        adapt(block("docs/allowlist.md", &format!("### {recipe}"), "conf")),
    )
    .unwrap();
    project
}

/// Swaps the recipe's `program` for the one on `PATH`, as the page tells a reader to do.
/// `cargo xtask ci` puts each of them there.
fn with_installed(program: &str, found_by: &str) -> impl FnOnce(String) -> String {
    let path = env::var_os("PATH").unwrap();
    let found = env::split_paths(&path)
        .map(|folder| folder.join(found_by))
        .find(|file| file.exists());
    let found = found.unwrap_or_else(|| {
        panic!("this test needs {found_by} on PATH; `cargo xtask ci test` provides it")
    });
    let (written, installed) = (format!("/usr/bin/{program}"), found.with_file_name(program));
    let prefixes = [installed.clone(), installed.canonicalize().unwrap()]
        .map(|file| file.ancestors().nth(2).unwrap().to_owned());
    let reads: String = prefixes
        .iter()
        .filter(|prefix| prefix.parent().is_some())
        .map(|prefix| format!(" read={}", prefix.display()))
        .collect();
    move |row| {
        format!(
            "{}{reads}\n",
            row.trim_end()
                .replace(&written, installed.to_str().unwrap())
        )
    }
}

const FIRST_COMMIT: &str = "git init -q; echo one > file; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first";

#[test]
fn the_git_recipe_reads_a_repository() {
    let calls =
        "echo two > file; for tool in status log diff show; do toolbound call git_$tool; done";
    let shown = shell(
        &following("git", |rows| rows),
        &format!("{FIRST_COMMIT}; {calls}"),
    )
    .stdout;
    assert!(
        [" M file\n", " first\n", "-one\n+two\n", "+one\n"]
            .iter()
            .all(|part| shown.contains(part)),
        "{shown}"
    );
}

#[test]
fn the_patch_recipe_changes_a_file() {
    let patch = "echo two > file; patch=$(git diff; echo .); git checkout -q file";
    let script = format!(
        "{FIRST_COMMIT}; {patch}; toolbound call apply_patch \"stdin=${{patch%.}}\" >&2; cat file"
    );
    assert_eq!(
        shell(&following("Applying a patch", |rows| rows), &script).stdout,
        "two\n"
    );
}

#[test]
fn the_jq_recipe_filters_a_file() {
    let script = "echo '{\"a\": [\"b\"]}' > data.json; toolbound call jq raw=true filter=.a[0] file=data.json";
    assert_eq!(
        shell(&following("jq", with_installed("jq", "jq")), script).stdout,
        "b\n"
    );
}

#[test]
fn the_sqlite_recipe_queries_and_starts_nothing() {
    let project = following("sqlite3", with_installed("sqlite3", "sqlite3"));
    let script = "sqlite3 db 'create table t(n); insert into t values (7)'; toolbound call sql database=db 'query=select n from t'";
    assert_eq!(shell(&project, script).stdout, "n\n7\n");
    assert!(
        project
            .run(&["call", "sql", "database=db", "query=.shell id"])
            .stdout
            .contains("safe mode")
    );
}

#[test]
fn the_sqlite_recipe_reads_a_wal_database_whether_or_not_it_is_open() {
    let project = following("sqlite3", with_installed("sqlite3", "sqlite3"));
    let query = "toolbound call sql database=link 'query=select n from t'";
    let create = "pragma journal_mode = wal; create table t(n); insert into t values (7)";
    shell(
        &project,
        &format!("sqlite3 'a?#%41.db' '{create}'; ln -s 'a?#%41.db' link"),
    );
    assert_eq!(shell(&project, query).stdout, "n\n7\n");

    // While this connection is open, the new row is only in the write-ahead log.
    project.write("query.sh", query);
    let while_open = "sqlite3 link 'insert into t values (8)' '.shell sh query.sh'";
    assert_eq!(shell(&project, while_open).stdout, "n\n7\n8\n");
    let refused = project.run(&["call", "sql", "database=link", "query=delete from t"]);
    assert!(refused.stdout.contains("readonly"), "{refused:?}");
    assert_eq!(shell(&project, query).stdout, "n\n7\n8\n");
}

#[test]
fn the_sqlite_recipe_takes_an_empty_file_as_an_empty_database() {
    let project = following("sqlite3", with_installed("sqlite3", "sqlite3"));
    let script = ": > db; toolbound call sql database=db 'query=select 7 as n' 2>&1";
    assert_eq!(shell(&project, script).stdout, "n\n7\n");
}

#[test]
fn the_make_recipe_builds_in_its_folder() {
    let project = following("make", with_installed("make", "make"));
    project.write("Makefile", "all:\n\t@echo made > build/out\n");
    assert_eq!(
        shell(&project, "toolbound call make target=all; cat build/out").stdout,
        "made\n"
    );
}

#[test]
fn the_pytest_recipe_runs_chosen_tests() {
    let project = following("pytest", with_installed("python3", "pytest"));
    project.write(
        "test_sum.py",
        "def test_sum(): assert 1 + 1 == 2\ndef test_other(): assert False\n",
    );
    assert!(
        shell(
            &project,
            "toolbound call pytest match=test_sum.py\\ and\\ not\\ other"
        )
        .stdout
        .contains("1 passed")
    );
}

#[test]
fn the_cargo_recipe_builds_with_rustup() {
    let cargo = rust_home("CARGO_HOME", ".cargo").display().to_string();
    let rustup = rust_home("RUSTUP_HOME", ".rustup").display().to_string();
    // The test has a home of its own, so it says where the real one keeps Rust's programs.
    let project = following("cargo", |row| {
        let row = row
            .replace("/home/you/.cargo", &cargo)
            .replace("~/.cargo/bin", &format!("{cargo}/bin"))
            .replace("~/.rustup", &rustup);
        format!("{} env=RUSTUP_HOME={rustup}\n", row.trim_end())
    });
    project.write("../home/.cargo/config.toml", "[env]\nWORD = \"built\"\n");
    project.write(
        "Cargo.toml",
        "[package]\nname = \"demo\"\nedition = \"2024\"\n",
    );
    project.write(
        "Cargo.lock",
        "version = 4\n\n[[package]]\nname = \"demo\"\nversion = \"0.0.0\"\n",
    );
    project.write("src/main.rs", "fn main() { println!(env!(\"WORD\")) }");
    assert_eq!(
        shell(
            &project,
            "toolbound call cargo action=build >&2; target/debug/demo"
        )
        .stdout,
        "built\n"
    );
}
