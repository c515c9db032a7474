//! The starter rows that build and test, on projects as people really lay them out.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::starter::{
    fixture, follow_advice, init_in, keep_policy, make_green, output_of, result_of, rust_home,
    shell,
};
use crate::support::Project;

const MANIFEST: &str = "[package]\nname = \"demo\"\nedition = \"2024\"\n";
const LOCK_FILE: &str = "version = 4\n\n[[package]]\nname = \"demo\"\nversion = \"0.0.0\"\n";
const ONE_TEST: &str = "#[test]\nfn adds() { assert_eq!(1 + 1, 2) }";

fn start(project: &Project, folder: &str) {
    make_green(&init_in(project, folder));
    let report = project.run(&["-C", folder, "check"]).stdout;
    assert_eq!(report, "no faults, no warnings\n");
}

fn read(project: &Project, file: &str) -> String {
    fs::read_to_string(project.workspace().join(file)).unwrap()
}

/// Puts the first release's `write=` and flags into the rows that `init` writes today.
fn as_released(project: &Project, folder: &str) -> PathBuf {
    let rows = fs::read_to_string(init_in(project, folder)).unwrap();
    let rows = rows.replace("\tRED\t", "\tGREEN\t");
    let mut released = String::new();
    for row in rows.lines().filter(|row| row.contains(" lane=auto")) {
        let write = match row.split('\t').next().unwrap() {
            "npm_build" => "write=dist,node_modules/.cache",
            "npm_test" => "write=node_modules/.cache",
            "make" => "write=build",
            _ => "write=target",
        };
        let words = row.split(' ').map(|word| {
            if word.starts_with("write=") {
                write
            } else {
                word
            }
        });
        released += &(words.collect::<Vec<_>>().join(" ") + "\n");
    }
    let released = released.replace("--offline", "--frozen");
    keep_policy(project, folder, &released)
}

#[test]
fn a_build_may_remove_its_output_folder() {
    let make = "mkdir dist && echo built > dist/out";
    for scripts in [
        json!({"build": format!("rm -rf dist && {make}")}),
        json!({"prebuild": "rm -fr ./dist/", "build": make}),
        json!({"clean": "rm --recursive --force dist", "build": format!("npm run clean && {make}")}),
        json!({"build": format!("node -e \"fs.rmSync('dist', {{recursive: true}})\" && {make}")}),
        json!({"build": format!("node tools/clean.mjs && {make}")}),
        json!({"build": format!("sh tools/clean.sh && {make}")}),
    ] {
        let project = Project::empty();
        project.write("package.json", json!({"scripts": scripts}).to_string());
        project.write("dist/stale", "");
        project.write("tools/clean.sh", "OUT=dist\nrm -rf \"$OUT\"\n");
        project.write(
            "tools/clean.mjs",
            "import { rm } from 'node:fs/promises';\nconst out = 'dist';\nawait rm(out, { recursive: true });\n",
        );
        start(&project, ".");
        output_of(&project, &["npm_build"]);
        assert_eq!(read(&project, "dist/out"), "built\n", "{scripts}");
        assert!(!project.workspace().join("dist/stale").exists());
    }
}

#[test]
fn a_build_that_removes_nothing_at_the_top_cannot_change_the_sources() {
    let project = Project::empty();
    let build = "rm -rf dist/* && rm -f stray && echo built > dist/out; echo changed > source";
    let scripts = json!({"clean": "rm -rf dist", "build": build});
    project.write("package.json", json!({"scripts": scripts}).to_string());
    project.write("source", "kept");
    start(&project, ".");
    assert_eq!(result_of(&project, &["npm_build"])["ok"], false);
    assert_eq!(
        [read(&project, "dist/out"), read(&project, "source")],
        ["built\n", "kept"]
    );
}

#[test]
fn make_may_remove_its_output_folder_only_if_an_offered_target_does() {
    let rules = "\t@mkdir -p $(OUT); echo made > $(OUT)/out\nclean:\n\t@rm -rf $(OUT)\n";
    for (first_rule, is_wide) in [("all: clean", true), ("all:", false)] {
        let project = Project::empty();
        project.write("Makefile", format!("OUT := build\n{first_rule}\n{rules}"));
        start(&project, ".");
        output_of(&project, &["make"]);
        assert_eq!(read(&project, "build/out"), "made\n");
        let plan = result_of(&project, &["make", "--dry-run"]);
        assert_eq!(
            plan["sandbox"]["write"] == json!([project.workspace()]),
            is_wide
        );
    }
}

#[test]
fn check_names_what_released_rows_lack_to_remove_a_folder() {
    let project = Project::empty();
    project.write(
        "package.json",
        json!({"scripts": {"build": "rm -rf dist"}}).to_string(),
    );
    project.write("Makefile", "all:\n\trm -rf build\n");
    let allowlist = as_released(&project, ".");
    for tool in ["npm_build", "make"] {
        assert_eq!(result_of(&project, &[tool])["ok"], false);
    }
    follow_advice(&project, ".", &allowlist);
    for tool in ["npm_build", "make"] {
        output_of(&project, &[tool]);
    }
}

/// A project with the pinned packages of `fixtures/projects/NAME`, and sources in `folder`.
fn vite_project(name: &str, folder: &str) -> Project {
    let project = Project::empty();
    for file in ["package.json", "package-lock.json", ".npmrc"] {
        project.write(
            file,
            fs::read(fixture("projects").join(name).join(file)).unwrap(),
        );
    }
    // This runs with the real home, where npm keeps its cache and the address of its registry.
    let installed = Command::new("npm")
        .args(["ci", "--prefer-offline"])
        .current_dir(project.workspace())
        .output()
        .expect("this test needs npm on PATH; `cargo xtask ci test` provides it");
    assert!(installed.status.success(), "{installed:?}");
    let write = |file, text| project.write(&format!("{folder}/{file}"), text);
    write(
        "vite.config.ts",
        "export default { test: { globals: true } };\n",
    );
    write(
        "sum.test.ts",
        "test('adds', () => expect(1 + 1).toBe(2));\n",
    );
    write("index.html", "<p>page</p>\n");
    project
}

#[test]
fn vitest_and_vite_load_their_settings() {
    for name in ["vite5", "vite7"] {
        let project = vite_project(name, ".");
        start(&project, ".");
        assert!(output_of(&project, &["npm_test"]).contains("1 passed"));
        output_of(&project, &["npm_build"]);
        assert!(read(&project, "dist/index.html").contains("page"));

        let allowlist = as_released(&project, ".");
        assert_eq!(result_of(&project, &["npm_test"])["ok"], false);
        follow_advice(&project, ".", &allowlist);
        assert!(output_of(&project, &["npm_test"]).contains("1 passed"));
    }
}

#[test]
fn a_member_of_an_npm_workspace_finds_the_shared_packages() {
    let project = vite_project("vite7", "web");
    project.write("web/package.json", read(&project, "package.json"));
    project.write("package.json", json!({"workspaces": ["web"]}).to_string());
    start(&project, "web");
    assert!(output_of(&project, &["-C", "web", "npm_test"]).contains("1 passed"));
}

#[test]
fn a_crate_builds_without_a_lock_file() {
    let project = Project::empty();
    project.write("Cargo.toml", MANIFEST);
    project.write("src/lib.rs", ONE_TEST);
    let allowlist = as_released(&project, ".");
    let report = project.run(&["check"]).stdout;
    assert!(report.contains("run `cargo fetch` once"), "{report}");

    fs::remove_dir_all(allowlist.parent().unwrap()).unwrap();
    start(&project, ".");
    assert!(output_of(&project, &["cargo_test"]).contains("test adds ... ok"));
}

#[test]
fn a_member_of_a_cargo_workspace_builds() {
    let project = Project::empty();
    project.write(
        "Cargo.toml",
        "[workspace]\nmembers = [\"demo\"]\nresolver = \"3\"\n",
    );
    project.write("Cargo.lock", LOCK_FILE);
    project.write("demo/Cargo.toml", MANIFEST);
    project.write("demo/src/lib.rs", ONE_TEST);
    start(&project, "demo");
    assert!(output_of(&project, &["-C", "demo", "cargo_test"]).contains("test adds ... ok"));
}

#[test]
fn cargo_follows_the_users_settings_and_keeps_to_the_project() {
    for name in ["config.toml", "config"] {
        let project = Project::empty();
        let settings = "[env]\nWORD = \"kept\"\n[build]\nrustc-wrapper = \"sccache\"\n\
                        target-dir = \"shared\"\nbuild-dir = \"shared\"\n";
        project.write(&format!("../home/.cargo/{name}"), settings);
        project.write(".cargo/config.toml", "[env]\nOTHER = \"kept\"\n");
        project.write("demo/Cargo.toml", MANIFEST);
        project.write("demo/Cargo.lock", LOCK_FILE);
        let test = "#[test]\nfn reads() { assert_eq!(env!(\"WORD\"), env!(\"OTHER\")) }";
        project.write("demo/src/lib.rs", test);
        start(&project, "demo");
        assert!(output_of(&project, &["-C", "demo", "cargo_test"]).contains("test reads ... ok"));
        assert!(!project.home().join("shared").exists());
    }
}

#[test]
fn check_names_the_settings_file_that_a_cargo_row_cannot_read() {
    // Under a private `/tmp` the file would be out of sight, and cargo would not miss it.
    let project = Project::empty_in("/var/tmp");
    project.write("../home/.cargo/config.toml", "[build]\njobs = 1\n");
    project.write("Cargo.toml", MANIFEST);
    project.write("Cargo.lock", LOCK_FILE);
    project.write("src/lib.rs", "");
    let rustup = rust_home("RUSTUP_HOME", ".rustup").display().to_string();
    let row = format!(
        "cargo | {} | GREEN | build --frozen | write=target read={rustup} env=RUSTUP_HOME={rustup}\n",
        env!("CARGO")
    );
    let allowlist = keep_policy(&project, ".", &row);
    assert_eq!(result_of(&project, &["cargo"])["ok"], false);
    follow_advice(&project, ".", &allowlist);
    output_of(&project, &["cargo"]);
}

#[test]
fn pytest_reads_its_settings_in_a_folder_above() {
    let project = Project::empty();
    project.write(
        "pyproject.toml",
        "[tool.pytest.ini_options]\npython_functions = \"check_*\"\n",
    );
    project.write("part/test_sum.py", "def check_sum(): assert 1 + 1 == 2\n");
    shell(&project, "git init -q");
    start(&project, "part");
    assert!(output_of(&project, &["-C", "part", "pytest"]).contains("1 passed"));
}
