//! Starter rows for the project's own build and tests.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolbound_runtime::Limits;

use super::machine::{installations, is_runnable, on_path, option_value, system_program};
use super::starter::{Row, Section};

pub(super) fn found_in(project: &Path) -> Section {
    let rows = [cargo, npm, pytest, make]
        .into_iter()
        .filter_map(|find| find(project))
        .flatten();
    Section {
        comment: "Building and testing. These run the project's own code, so they are off until you make them GREEN.\n\
                  Fetch dependencies first, since there is no network, and add any other folder that they\n\
                  must change to `write=`.",
        only_reads: false,
        rows: rows.map(|row| row.option("lane=auto")).collect(),
    }
}

/// The start of one of the project's files, which is all that is needed to recognise it.
pub(super) fn text_in(file: &Path) -> Option<String> {
    let (file, mut bytes) = (file.is_file().then(|| File::open(file))?.ok()?, Vec::new());
    file.take(Limits::default().max_config_size() as u64)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn cargo(project: &Path) -> Option<Vec<Row>> {
    let cargo = on_path("cargo", project).filter(|_| project.join("Cargo.toml").is_file())?;
    let moved = |variable| {
        env::var_os(variable)
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
    };
    let home_of = |variable, usual| moved(variable).or_else(|| Some(env::home_dir()?.join(usual)));
    let (cargo_home, rustup_home) = (
        home_of("CARGO_HOME", ".cargo")?,
        home_of("RUSTUP_HOME", ".rustup")?,
    );
    // Not the whole of Cargo's home, which holds its credentials.
    let mut folders = ["bin", "registry", "git", "config.toml"]
        .map(|part| cargo_home.join(part))
        .to_vec();
    folders.push(rustup_home);
    folders.extend(
        installations(&cargo, project)
            .into_iter()
            .filter(|folder| *folder != cargo_home),
    );
    let variables = ["CARGO_HOME", "RUSTUP_HOME"]
        .map(|name| Some(format!("env={name}={}", option_value(&moved(name)?)?)));
    let row = |name, arguments, description| {
        let row = Row::new(name, &cargo, arguments, description)
            .option("write=target")
            .reading(&folders);
        variables
            .iter()
            .flatten()
            .fold(row, Row::option)
            .param("package", "One package of the workspace.")
    };
    Some(vec![
        row(
            "cargo_build",
            "build --frozen {-p package:word?}",
            "Builds the project with Cargo.",
        ),
        row(
            "cargo_test",
            "test --frozen {-p package:word?} {filter:word?}",
            "Runs the project's tests with Cargo.",
        )
        .param("filter", "Run only the tests whose names contain this."),
    ])
}

fn npm(project: &Path) -> Option<Vec<Row>> {
    let manifest: Value = serde_json::from_str(
        text_in(&project.join("package.json"))?.trim_start_matches('\u{feff}'),
    )
    .ok()?;
    let (npm, node) = (on_path("npm", project)?, on_path("node", project)?);
    let folders = [installations(&npm, project), installations(&node, project)].concat();
    let scripts = [
        ("build", "write=dist,node_modules/.cache"),
        ("test", "write=node_modules/.cache"),
    ];
    let declared = scripts
        .into_iter()
        .filter(|(script, _)| manifest["scripts"][script].is_string());
    let rows = declared.map(|(script, writes)| {
        let (name, description) = (
            format!("npm_{script}"),
            format!("Runs the `{script}` script of package.json."),
        );
        let arguments = format!("--no-update-notifier --logs-max=0 run {script}");
        Row::new(&name, &npm, &arguments, &description)
            .option(writes)
            .option("env=CI=1")
            .reading(&folders)
    });
    Some(rows.collect())
}

fn pytest(project: &Path) -> Option<Vec<Row>> {
    let exists = |name: &&str| project.join(name).exists();
    let mentions =
        |name: &&str| text_in(&project.join(name)).is_some_and(|text| text.contains("pytest"));
    let has_tests = |folder: &&str| {
        let mut names = project
            .join(folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        names.any(|name| {
            name.to_str()
                .is_some_and(|name| name.starts_with("test_") && name.ends_with(".py"))
        })
    };
    let uses_pytest = ["pytest.ini", "conftest.py"].iter().any(exists)
        || ["pyproject.toml", "setup.cfg", "tox.ini"]
            .iter()
            .any(mentions)
        || [".", "tests", "test"].iter().any(has_tests);
    let mut in_venv = [".venv", "venv"]
        .iter()
        .map(|venv| project.join(venv).join("bin/python"));
    let python = in_venv
        .find(|python| is_runnable(python))
        .or_else(|| on_path("python3", project))
        .filter(|_| uses_pytest)?;
    let arguments =
        "-B -m pytest -q -p no:cacheprovider {-k match:text?} {stop:flag(-x)} {paths:path...}";
    let row = Row::new(
        "pytest",
        &python,
        arguments,
        "Runs the project's tests with pytest.",
    )
    .reading(&installations(&python, project))
    .param(
        "match",
        "Run only the tests that match this expression, as with -k.",
    )
    .param("stop", "Stop at the first failure.");
    Some(vec![row])
}

fn make(project: &Path) -> Option<Vec<Row>> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"]
        .iter()
        .find_map(|name| text_in(&project.join(name)))?;
    let make = system_program("make", project)?;
    let rules: Vec<_> = makefile
        .lines()
        .filter_map(|line| line.split_once(':'))
        .filter(|(targets, rest)| !targets.starts_with('\t') && !rest.starts_with('='))
        .collect();
    let names = |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
    let targets: Vec<_> = ["all", "build", "test", "check", "lint"]
        .into_iter()
        .filter(|target| rules.iter().any(|(targets, _)| names(targets, target)))
        .collect();
    let choice = if targets.is_empty() {
        String::new()
    } else {
        format!(" -- {{target:enum({})?}}", targets.join("|"))
    };
    let row = Row::new(
        "make",
        &make,
        &format!("--no-print-directory{choice}"),
        "Runs make, for its default target unless one is named.",
    )
    .reading(&installations(&make, project));
    // `write=` makes its folder, which make would then take for the finished target of that name.
    let is_phony = rules
        .iter()
        .any(|(target, needs)| target.trim() == ".PHONY" && names(needs, "build"));
    Some(vec![if is_phony || !targets.contains(&"build") {
        row.option("write=build")
    } else {
        row
    }])
}
