//! Runs the script in a file, with the default limits and no tools.

use std::process::ExitCode;

use toolbound_vm::Script;

fn main() -> std::io::Result<ExitCode> {
    let path = std::env::args()
        .nth(1)
        .ok_or_else(|| std::io::Error::other("usage: run FILE"))?;
    let source = std::fs::read_to_string(&path)?;
    let outcome = Script::new(&source).name(&path).run();
    print!("{}", outcome.output().text());
    outcome
        .warnings()
        .iter()
        .for_each(|warning| eprintln!("{warning}"));
    let Some(error) = outcome.error() else {
        return Ok(ExitCode::SUCCESS);
    };
    eprintln!("{error}");
    Ok(ExitCode::FAILURE)
}
