//! The subcommands, and the flags that they share.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use toolbound_runtime::internal::has_password;
use toolbound_runtime::{Builder, Runtime, SetupError};

use crate::log::LogFlags;
use crate::{
    Outcome, approvals, call, changes, doctor, history, init, path_flag, policy, prompt, run,
    serve, token,
};

/// Lets an AI agent run vetted programs and short scripts, with every resource bounded.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "\
Examples:
  toolbound init                         Write a starter policy for this folder
  toolbound check                        Find its faults
  toolbound call search pattern=TODO     Run one of its tools
  toolbound serve                        Offer the tools to an MCP host"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    log: LogFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Places")]
pub(crate) struct Places {
    /// Change to this folder first
    #[arg(short = 'C', global = true, value_name = "DIR", value_parser = path_flag::parser())]
    folder: Option<PathBuf>,
    /// The allowlist [default: the one that `init` wrote for this folder, else ./tool_allowlist.conf, else the one for a folder above]
    #[arg(long, global = true, value_name = "FILE", value_parser = path_flag::parser())]
    pub(crate) allowlist: Option<PathBuf>,
    /// Where tools run [default: `workspace` in toolbound.toml, else the allowlist's folder]
    #[arg(long, global = true, value_name = "DIR", value_parser = path_flag::parser())]
    pub(crate) workspace: Option<PathBuf>,
    /// Where keys, jobs, stored output and the audit log are kept [default: ~/.local/state/toolbound]
    #[arg(long, global = true, value_name = "DIR", value_parser = path_flag::parser())]
    pub(crate) state_dir: Option<PathBuf>,
    /// Keep jobs, output, changes, revocations, approvals and the audit log in this PostgreSQL database [default: TOOLBOUND_STORE, else the state folder]
    #[arg(long, global = true, value_name = "postgres://...")]
    store: Option<String>,
}

#[derive(Debug, Subcommand)]
enum Command {
    Call(call::CallTool),
    Run(run::RunScript),
    Serve(serve::Serve),
    Check(policy::Check),
    Tools(policy::Tools),
    Limits(policy::ShowLimits),
    Init(init::Init),
    Doctor(doctor::Doctor),
    Vet(policy::Vet),
    #[command(subcommand)]
    Token(token::Token),
    Approvals(approvals::Approvals),
    Approve(approvals::Approve),
    Deny(approvals::Deny),
    Jobs(history::Jobs),
    Audit(history::Audit),
    Changes(changes::Changes),
    Undo(changes::Undo),
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  toolbound completions bash > ~/.local/share/bash-completion/completions/toolbound"
    )]
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub(crate) fn run(self) -> Outcome {
        self.log.start();
        let builder = self.places.enter()?;
        match self.command {
            Command::Call(command) => command.run(&prompt::if_possible(builder).build()?),
            Command::Run(command) => command.run(&prompt::for_script(builder).build()?),
            Command::Serve(command) => command.run(builder),
            Command::Check(command) => command.run(builder),
            Command::Tools(command) => command.run(&builder.build()?),
            Command::Limits(command) => command.run(&builder.build()?),
            Command::Init(command) => command.run(&self.places, builder),
            Command::Doctor(command) => command.run(&builder.build()?),
            Command::Vet(command) => command.run(&builder.build()?),
            Command::Token(command @ (token::Token::Revoke { .. } | token::Token::List { .. })) => {
                command.run(&for_state_alone(builder)?)
            }
            Command::Token(command) => command.run(&builder.build()?),
            Command::Approvals(command) => command.run(&for_state_alone(builder)?),
            Command::Approve(command) => command.run(&for_state_alone(builder)?),
            Command::Deny(command) => command.run(&for_state_alone(builder)?),
            Command::Jobs(command) => command.run(&for_state_alone(builder)?),
            Command::Audit(command) => command.run(&for_state_alone(builder)?),
            Command::Changes(command) => command.run(&builder.build()?),
            Command::Undo(command) => command.run(&builder.build()?),
            Command::Completions { shell } => {
                // The generator panics on a closed pipe, so it writes to memory.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "toolbound", &mut script);
                io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }

    /// `call` must not fail with a code that a tool might commonly give.
    pub(crate) fn failure_code(&self) -> ExitCode {
        match self.command {
            Command::Call(_) => call::REFUSED.into(),
            _ => ExitCode::FAILURE,
        }
    }
}

impl Places {
    fn enter(&self) -> Result<Builder, String> {
        if let Some(folder) = &self.folder {
            env::set_current_dir(folder).map_err(|error| {
                format!("cannot change to {folder:?}: {error}; give `-C` a folder that exists")
            })?;
        }
        let mut builder = Runtime::builder();
        if let Some(file) = &self.allowlist {
            builder = builder.allowlist(file);
        }
        if let Some(folder) = &self.workspace {
            builder = builder.workspace(folder);
        }
        if let Some(folder) = &self.state_dir {
            builder = builder.state_dir(folder);
        }
        if self.store.as_deref().is_some_and(has_password) {
            wrong_usage(
                "`--store` takes no password, since other users can see it; set PGPASSWORD or TOOLBOUND_STORE",
            );
        }
        let from_variable = env::var_os("TOOLBOUND_STORE").filter(|url| !url.is_empty());
        let from_variable = from_variable.map(|url| url.to_string_lossy().into_owned());
        if let Some(url) = self.store.clone().or(from_variable) {
            builder = builder.store(url);
        }
        Ok(builder)
    }
}

fn for_state_alone(builder: Builder) -> Result<Runtime, SetupError> {
    let (runtime, faults) = toolbound_runtime::internal::build_lenient(builder)?;
    if !faults.is_empty() {
        crate::terminal::warning("toolbound.toml has a fault, which `toolbound check` shows");
    }
    Ok(runtime)
}

/// Ends the process as clap does for wrong usage, with exit code 2.
pub(crate) fn wrong_usage(message: impl std::fmt::Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{message}\n")).exit()
}
