//! Tests of the compiler and the machine, through the public interface.

mod builtins;
mod child;
mod corpus;
mod embedding;
mod exits;
mod flows;
mod growth;
mod imports;
mod integers;
mod language;
mod library;
mod limits;
mod reports;
mod runaways;
mod steps;
mod tasks;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};

use limits_core::{Limits, Overrides, Source};
use toolbound_vm::internal::with_eager_collection;
use toolbound_vm::{Outcome, Script, ScriptError};

fn limits(settings: &[(&str, &str)]) -> Limits {
    let set = |overrides: Overrides, &(key, value): &(&str, &str)| {
        overrides.set(key, value).expect("a valid limit")
    };
    Limits::default().with(
        &settings.iter().fold(Overrides::new(), set),
        Source::Library,
    )
}

fn run_with(source: &str, settings: &[(&str, &str)]) -> Outcome {
    Script::new(source).limits(&limits(settings)).run()
}

/// What was printed, then the error's kind and message if there is one.
fn transcript(outcome: &Outcome) -> String {
    let error = outcome
        .error()
        .map(|error| format!("{}: {}", error.kind(), error.message()));
    (outcome.output().into_text() + &error.unwrap_or_default())
        .trim_end()
        .to_owned()
}

/// Runs a script twice, once collecting at every allocation, and gives the one transcript.
#[track_caller]
fn run(source: &str) -> String {
    let usual = transcript(&Script::new(source).run());
    assert_eq!(
        transcript(&with_eager_collection(Script::new(source)).run()),
        usual,
        "with eager collection: {source}"
    );
    usual
}

/// Each case is a script and its transcript, with `|` for a new line.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(run(source).replace('\n', "|"), *expected, "{source}");
    }
}

#[track_caller]
fn failure(source: &str, settings: &[(&str, &str)]) -> ScriptError {
    run_with(source, settings)
        .error()
        .unwrap_or_else(|| panic!("this should fail: {source}"))
        .clone()
}

/// The scripts in a folder below `fixtures/`, by name.
fn scripts_in(folder: &str) -> Vec<(String, PathBuf)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../fixtures")
        .join(folder);
    let paths = fs::read_dir(folder)
        .expect("the folder exists")
        .flatten()
        .map(|entry| entry.path());
    let name = |path: &Path| Some(path.file_name()?.to_str()?.strip_suffix(".nd")?.to_owned());
    let mut scripts: Vec<_> = paths
        .filter_map(|path| Some((name(&path)?, path)))
        .collect();
    scripts.sort();
    scripts
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).expect("the fixture is readable")
}
