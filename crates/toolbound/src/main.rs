//! The `toolbound` command: flags in, text out. Every decision belongs to `toolbound-runtime`.
#![forbid(unsafe_code)]

mod approvals;
mod audit_filter;
mod call;
mod changes;
mod cli;
mod doctor;
mod foreground;
mod history;
mod init;
mod limit_flags;
mod log;
mod path_flag;
mod policy;
mod prompt;
mod run;
mod serve;
mod terminal;
mod token;

use std::error::Error;
use std::io;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use signal_hook::consts::SIGXFSZ;

use cli::Cli;

/// What a subcommand comes to. An error is shown on stderr.
type Outcome = Result<ExitCode, Box<dyn Error>>;

fn main() -> ExitCode {
    toolbound_runtime::init();
    toolbound_runtime::harden();
    let _may_change_cgroup = toolbound_runtime::internal::MovePermit::grant();
    // A write past `ulimit -f` then fails as on a full disk, where it would have killed this
    // process. Tools do not inherit a handler. Registering can only fail for another signal.
    drop(signal_hook::flag::register(SIGXFSZ, Arc::default()));
    let cli = Cli::parse();
    let failure = cli.failure_code();
    let outcome = cli.run();
    toolbound_runtime::release_supervisors();
    log::flush();
    outcome.unwrap_or_else(|error| {
        if error
            .downcast_ref()
            .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        terminal::error(&error);
        failure
    })
}
