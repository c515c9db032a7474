//! JavaScript through the library, the command and the server.
//!
//! This file has its own `main` because it is also the program that embeds the library.
#![allow(clippy::unwrap_used, reason = "the helpers fail as the tests do")]

#[path = "../support/mcp.rs"]
mod mcp;
#[path = "../server/scene.rs"]
#[allow(dead_code, reason = "the server's tests use the rest")]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod errors;
mod language;
mod limits;
mod manual;
mod process;
mod tools;

use std::env;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;
use toolbound_runtime::{Call, Data, Runtime};

use support::Project;

const AS_LIBRARY: &str = "--as-library";
const AS_LIBRARY_WITHOUT_INIT: &str = "--as-library-without-init";

type Tests = &'static [(&'static str, fn())];

macro_rules! tests {
    ($($test:ident),+ $(,)?) => {
        pub(crate) const TESTS: crate::Tests = &[$((stringify!($test), $test)),+];
    };
}
use tests;

fn main() {
    let words: Vec<String> = env::args().collect();
    if words
        .get(1)
        .is_none_or(|flag| flag != AS_LIBRARY_WITHOUT_INIT)
    {
        toolbound_runtime::init();
    }
    if let [_, flag, source] = &words[..]
        && flag.starts_with(AS_LIBRARY)
    {
        return embed(source);
    }
    let mut trials = Vec::new();
    let modules = [
        errors::TESTS,
        language::TESTS,
        limits::TESTS,
        manual::TESTS,
        process::TESTS,
        tools::TESTS,
    ];
    for (name, test) in modules.concat() {
        trials.push(Trial::test(name, move || {
            test();
            Ok(())
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn embed(source: &str) {
    let runtime = Runtime::builder()
        .function("same", |values| Ok(Data::List(values)))
        .function("describe", |values| Ok(format!("{values:?}").into()))
        .function("refuse", |_| Err("not today".to_owned()));
    let call = Call::script(source).arg("language", "javascript");
    let result = runtime.build().unwrap().call(call);
    toolbound_runtime::release_supervisors();
    println!("{}", serde_json::to_string(&result).unwrap());
}

fn library(project: &Project, flag: &str, source: &str) -> Command {
    let mut library = project.program(env::current_exe().unwrap());
    library.args([flag, source]);
    library
}

fn command(project: &Project, source: &str) -> Command {
    project.command(&["run", "--json", "--language", "javascript", "-e", source])
}

/// The result of `source`, through the command.
fn run(project: &Project, source: &str) -> Value {
    project.feed(&mut command(project, source), b"").json()
}

/// What `source` prints. It must complete.
#[track_caller]
fn output(project: &Project, source: &str) -> String {
    let result = run(project, source);
    assert_eq!(result["status"], "completed", "{result}");
    result["output"].as_str().unwrap().to_owned()
}

fn javascript(source: &str) -> Value {
    serde_json::json!({"source": source, "language": "javascript"})
}
