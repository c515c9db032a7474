//! The repository's own tasks. `cargo xtask` lists them.
#![forbid(unsafe_code)]

mod api;
mod apt;
mod bench;
mod ci;
mod clients;
mod deny;
mod fuzz;
mod kernels;
mod load;
mod lua;
mod package;
#[path = "../../crates/toolbound/tests/support/postgres.rs"]
mod postgres;
mod python;
mod server;
mod shell;
mod tidy;
mod tools;

use std::env;
use std::process::ExitCode;

use anyhow::Result;

struct Task {
    name: &'static str,
    arguments: &'static str,
    about: &'static str,
    run: fn(&[String]) -> Result<()>,
}

const TASKS: &[Task] = &[
    Task {
        name: "ci",
        arguments: "[--full] [STEP]...",
        about: "run the checks that a change must pass, the slow ones too, or the named ones",
        run: ci::run,
    },
    Task {
        name: "guest",
        arguments: "[OPTION]... -- COMMAND",
        about: "use an emulated Linux (--kernel 6.1|6.12 --root --no-cgroup --no-namespaces --test NAME)",
        run: kernels::run,
    },
    Task {
        name: "package",
        arguments: "[CPU]... [--quick]",
        about: "build the binaries, wheels and npm package, for x86_64, aarch64 or both",
        run: package::run,
    },
    Task {
        name: "record-api",
        arguments: "SOURCE FOLDER",
        about: "list the public Rust items of a release's source, for `ci api` to guard",
        run: api::record,
    },
    Task {
        name: "advisories",
        arguments: "",
        about: "look up the dependencies' security advisories (needs the internet)",
        run: deny::advisories,
    },
    Task {
        name: "bench",
        arguments: "[PART]... [--chart]",
        about: "measure a release build beside its peers",
        run: bench::run,
    },
    Task {
        name: "load",
        arguments: "[OPTION]...",
        about: "load the HTTP server (--clients 256 --seconds 60 --profile release)",
        run: load::run,
    },
    Task {
        name: "fuzz",
        arguments: "[TARGET] [--seconds N]",
        about: "fuzz one target or all, for ten minutes each (needs a C++ compiler)",
        run: fuzz::run,
    },
];

fn main() -> ExitCode {
    let words: Vec<_> = env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let Some((name, arguments)) = words
        .split_first()
        .filter(|_| !words.iter().any(|word| is_help(word)))
    else {
        print!("{}", usage());
        return ExitCode::SUCCESS;
    };
    let Some(task) = TASKS.iter().find(|task| task.name == name) else {
        eprint!("error: there is no task {name:?}\n\n{}", usage());
        return ExitCode::from(2);
    };
    match (task.run)(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_help(word: &str) -> bool {
    matches!(word, "help" | "-h" | "--help")
}

fn usage() -> String {
    let tasks = TASKS.iter().map(
        |Task {
             name,
             arguments,
             about,
             ..
         }| { format!("  {:<30}{about}\n", format!("{name} {arguments}")) },
    );
    format!(
        "Usage: cargo xtask TASK\n\n{}\n{}\n",
        tasks.collect::<String>(),
        ci::describe_steps()
    )
}
