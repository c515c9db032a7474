//! Starter rows for the project's own build and tests.

use std::env;
use std::path::{Component, Path, PathBuf};

use toolbound_allowlist::internal::cargo::{self, Package};
use toolbound_allowlist::internal::make::Makefile;
use toolbound_allowlist::internal::npm::Script;
use toolbound_allowlist::internal::{Need, fits_an_option, option_item, text_in};

use super::machine::{installations, is_runnable, on_path, system_program};
use super::row::{Row, Section, Trust};

/// Words of an npm script, and a folder that the program or flag of that name writes.
const NPM_OUTPUTS: [(&str, &str); 5] = [
    ("--coverage", "coverage"),
    ("next", ".next"),
    ("parcel", ".parcel-cache"),
    ("react-scripts", "build"),
    ("tsc", "node_modules/.tmp"),
];
const PYTEST_SETTINGS: [&str; 4] = ["pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"];

/// Builds often ask git for a version, so these rows get `git_needs` too.
pub(super) fn found_in(project: &Path, git_needs: &[Need]) -> Section {
    let mut rows = Vec::new();
    for find in [cargo, npm, pytest, make] {
        for row in find(project).unwrap_or_default() {
            rows.push(row.needing(git_needs).option("lane=auto"));
        }
    }
    Section {
        comment: "Building and testing. These run the project's own code, so they are off until you make them GREEN.\n\
                  Fetch dependencies first, since there is no network, and add any other folder that they\n\
                  must change to `write=`.",
        trust: Trust::Undecided,
        rows,
    }
}

fn cargo(project: &Path) -> Option<Vec<Row>> {
    let program = on_path("cargo", project)?;
    let mut options = Vec::new();
    let cargo_home = tool_home("CARGO_HOME", ".cargo", &mut options)?;
    let rustup_home = tool_home("RUSTUP_HOME", ".rustup", &mut options)?;
    let package = Package::find(project, &cargo_home)?;

    // Not the whole of Cargo's home, which holds its credentials.
    let mut reads = installations(&program, project);
    reads.retain(|folder| *folder != cargo_home);
    reads.extend(["bin", "registry", "git"].map(|part| cargo_home.join(part)));
    reads.extend(cargo::SETTINGS_FILES.map(|name| cargo_home.join(name)));
    reads.push(rustup_home);
    let mut needs = package.reading_needs();
    needs.extend(package.lock_file_need());

    // A folder or a cache that the user's other projects share must stay out of the sandbox's reach.
    let target = package.root.join("target");
    let target_item = option_item(&target, project, None)?;
    let mut flags = String::from(if package.has_lock_file() {
        "--frozen"
    } else {
        "--offline"
    });
    if package.setting("target-dir").is_some() {
        flags = format!("{flags} --target-dir {target_item}");
    }
    if package.setting("build-dir").is_some() {
        options.push(format!("env=CARGO_BUILD_BUILD_DIR={target_item}"));
    }
    if package
        .setting("rustc-wrapper")
        .is_some_and(|wrapper| wrapper.ends_with("sccache"))
    {
        options.push("env=RUSTC_WRAPPER=".to_owned());
    }

    let row = |name, arguments: String, description| {
        let mut row = Row::new(name, &program, &arguments, description)
            .writing(std::slice::from_ref(&target))
            .reading(&reads)
            .needing(&needs)
            .param("package", "One package of the workspace.");
        for option in &options {
            row = row.option(option);
        }
        row
    };
    Some(vec![
        row(
            "cargo_build",
            format!("build {flags} {{-p package:word?}}"),
            "Builds the project with Cargo.",
        ),
        row(
            "cargo_test",
            format!("test {flags} {{-p package:word?}} {{filter:word?}}"),
            "Runs the project's tests with Cargo.",
        )
        .param("filter", "Run only the tests whose names contain this."),
    ])
}

/// The folder that `variable` names, which is then added to `options`, or else `~/usual`.
fn tool_home(variable: &str, usual: &str, options: &mut Vec<String>) -> Option<PathBuf> {
    let folder = PathBuf::from(env::var_os(variable).unwrap_or_default());
    if !folder.is_absolute() {
        return Some(env::home_dir()?.join(usual));
    }
    if let Some(text) = folder.to_str()
        && fits_an_option(text)
    {
        options.push(format!("env={variable}={text}"));
    }
    Some(folder)
}

fn npm(project: &Path) -> Option<Vec<Row>> {
    let npm = on_path("npm", project)?;
    let node = on_path("node", project)?;
    let reads = [installations(&npm, project), installations(&node, project)].concat();
    let mut rows = Vec::new();
    for name in ["build", "test"] {
        let Some(script) = Script::find(project, name) else {
            continue;
        };
        let mut writes = npm_outputs(&script, project);
        if name == "build" || script.mentions("build") {
            writes.push(project.join("dist"));
        }
        let arguments = format!("--no-update-notifier --logs-max=0 run {name}");
        let description = format!("Runs the `{name}` script of package.json.");
        let row = Row::new(&format!("npm_{name}"), &npm, &arguments, &description)
            .option("env=CI=1")
            .writing(&writes)
            .reading(&reads)
            .needing(&script.needs());
        rows.push(row);
    }
    Some(rows)
}

/// The folders besides `dist` that `script` probably writes.
fn npm_outputs(script: &Script, project: &Path) -> Vec<PathBuf> {
    let mut folders = vec!["node_modules/.cache"];
    for (word, folder) in NPM_OUTPUTS {
        if script.mentions(word) {
            folders.push(folder);
        }
    }
    for (flag, value) in script.words().zip(script.words().skip(1)) {
        if ["--outDir", "--outdir", "--out-dir"].contains(&flag) {
            folders.push(value);
        }
    }
    // This file may hold comments, so it is searched as text.
    let typescript = text_in(&project.join("tsconfig.json")).unwrap_or_default();
    if script.mentions("tsc") {
        for line in typescript
            .lines()
            .filter(|line| !line.trim_start().starts_with('/'))
        {
            if let Some((_, rest)) = line.split_once("\"outDir\"") {
                folders.extend(rest.split('"').nth(1));
            }
        }
    }
    // The project chose some of these names, so none may lead outside it or into `.git`.
    let is_plain_subfolder = |folder: &&str| {
        let mut parts = Path::new(folder).components();
        let is_subfolder = parts.all(|part| matches!(part, Component::Normal(_)));
        is_subfolder
            && !folder.is_empty()
            && !folder.starts_with(['~', '$'])
            && !folder.starts_with(".git")
    };
    let plain = folders
        .into_iter()
        .map(|folder| folder.trim_start_matches("./"));
    plain
        .filter(is_plain_subfolder)
        .map(|folder| project.join(folder))
        .collect()
}

fn pytest(project: &Path) -> Option<Vec<Row>> {
    if !uses_pytest(project) {
        return None;
    }
    let in_venv = [".venv", "venv"].map(|venv| project.join(venv).join("bin/python"));
    let python = match in_venv.into_iter().find(|python| is_runnable(python)) {
        Some(python) => python,
        None => on_path("python3", project)?,
    };
    // pytest looks for its settings in each folder above, and stops at a file that it cannot open.
    let mut reads = installations(&python, project);
    for folder in project.ancestors() {
        let files = PYTEST_SETTINGS.iter().map(|name| folder.join(name));
        reads.extend(files.filter(|file| file.is_file()));
    }
    let arguments =
        "-B -m pytest -q -p no:cacheprovider {-k match:text?} {stop:flag(-x)} {paths:path...}";
    let row = Row::new(
        "pytest",
        &python,
        arguments,
        "Runs the project's tests with pytest.",
    )
    .reading(&reads)
    .param(
        "match",
        "Run only the tests that match this expression, as with -k.",
    )
    .param("stop", "Stop at the first failure.");
    Some(vec![row])
}

fn uses_pytest(project: &Path) -> bool {
    let exists = |name: &&str| project.join(name).exists();
    let mentions_pytest =
        |name: &&str| text_in(&project.join(name)).is_some_and(|text| text.contains("pytest"));
    let has_tests = |folder: &&str| {
        let Ok(entries) = project.join(folder).read_dir() else {
            return false;
        };
        entries.flatten().any(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            name.starts_with("test_") && name.ends_with(".py")
        })
    };
    ["pytest.ini", "conftest.py"].iter().any(exists)
        || PYTEST_SETTINGS.iter().any(mentions_pytest)
        || [".", "tests", "test"].iter().any(has_tests)
}

fn make(project: &Path) -> Option<Vec<Row>> {
    let makefile = Makefile::find(project)?;
    let make = system_program("make", project)?;
    let mut targets = vec!["all", "build", "test", "check", "lint"];
    targets.retain(|target| makefile.has_target(target));
    let mut arguments = String::from("--no-print-directory");
    if !targets.is_empty() {
        arguments += &format!(" -- {{target:enum({})?}}", targets.join("|"));
    }
    let description = "Runs make, for its default target unless one is named.";
    let mut row = Row::new("make", &make, &arguments, description)
        .reading(&installations(&make, project))
        .needing(&makefile.needs(&targets));
    // `write=` makes its folder, which make would then take for the finished target of that name.
    if makefile.is_phony("build") || !makefile.has_target("build") {
        row = row.writing(&[project.join("build")]);
    }
    Some(vec![row])
}
