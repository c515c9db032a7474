//! What the command does besides making calls.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use limits_core::internal::{escape_controls, quote};
use limits_core::{Lane, Limits, Overrides, Source};
use serde::Serialize;

use crate::call::request::{RUN_SCRIPT, ScriptFile, invalid};
use crate::call::{Caller, DryRun, limits_of, read_script};
use crate::catalog::Listing;
use crate::policy::{self, Diagnostic, Severity};
use crate::tokens::Grant;
use crate::{Builder, Call, CallError, CallResult, Runtime, SetupError, files, ids};

/// `call` with the limits of the command line, which `toolbound limits` reports as flags.
pub fn from_flags(call: Call, flags: Overrides) -> Call {
    Call {
        trusted: (flags, Source::Flag),
        ..call
    }
}

/// A runtime for the state folder alone, and the faults that [`Builder::build`] would stop at.
/// A slip in `toolbound.toml` must not keep a token from being revoked.
pub fn despite_faults(builder: Builder) -> Result<(Runtime, Vec<Diagnostic>), SetupError> {
    match builder.clone().workspace("/").assemble() {
        (Some(engine), faults) => Ok((Runtime(std::sync::Arc::new(engine)), faults)),
        (None, _) => builder.build().map(|runtime| (runtime, Vec::new())),
    }
}

/// A stored job, as `toolbound jobs` shows it.
#[derive(Debug, Serialize)]
pub struct JobSummary {
    created: String,
    updated: String,
    who: String,
    tool: String,
    #[serde(flatten)]
    result: CallResult,
}

/// A runtime, as seen by the person who owns its files.
#[derive(Debug, Clone, Copy)]
pub struct Operator<'a>(&'a Runtime);

impl<'a> Operator<'a> {
    /// The operator's view of `runtime`.
    pub fn of(runtime: &'a Runtime) -> Self {
        Self(runtime)
    }

    /// The allowlist, the workspace and the state folder.
    pub fn places(self) -> [&'a Path; 3] {
        let engine = &self.0.0;
        [
            engine.policy.allowlist_path(),
            engine.policy.workspace.root(),
            &engine.state_folder,
        ]
    }

    /// Why the allowlist cannot be read, if it cannot.
    pub fn allowlist_trouble(self) -> Option<String> {
        self.0
            .0
            .policy
            .rules(self.0.limits())
            .err()
            .map(|refusal| refusal.message)
    }

    /// Why nothing can be kept in the state folder, if so. Finding out makes the folder.
    pub fn state_trouble(self) -> Option<io::Error> {
        let folder = &self.0.0.state_folder;
        let tried = files::make_private_folder(folder)
            .and_then(|()| files::write_draft(&folder.join("probe"), b"."));
        tried.and_then(fs::remove_file).err()
    }

    /// Every name in the allowlist or `toolbound.toml`.
    pub fn listings(self) -> Vec<Listing> {
        self.0.0.listings(&Caller::local(), Lane::Direct)
    }

    /// The limits for `tool`, or for a call of no row, under `flags`.
    pub fn limits(self, tool: Option<&str>, flags: &Overrides) -> Result<Limits, Box<CallError>> {
        let mut limits = self.0.limits().clone();
        if let Some(tool) = tool.filter(|&tool| tool != RUN_SCRIPT) {
            let of_row = |rules: std::sync::Arc<policy::Rules>| {
                Ok(limits_of(
                    &rules.row(tool, &Caller::local())?,
                    limits.clone(),
                ))
            };
            limits = self
                .0
                .0
                .policy
                .rules(&limits)
                .and_then(of_row)
                .map_err(CallError::from)?;
        }
        Ok(limits.with(flags, Source::Flag))
    }

    /// What `call` would run, or the refusal that it would get. Nothing is recorded.
    pub fn dry_run(self, call: &Call) -> Result<DryRun, Box<CallResult>> {
        self.0
            .0
            .dry_run(call)
            .map_err(|refusal| Box::new(refusal.into()))
    }

    /// A run of the script that `stream` holds.
    pub fn script_from(self, stream: impl Read, flags: &Overrides) -> Call {
        let call = Call::tool(RUN_SCRIPT);
        match read_script(stream, &self.0.limits().clone().with(flags, Source::Flag)) {
            Ok(bytes) => Call {
                script_file: Some(ScriptFile::Piped(bytes)),
                ..call
            },
            Err(error) => Call {
                flaw: Some(invalid(format!("cannot read the script: {error}"))),
                ..call
            },
        }
    }

    /// The first fault of the script that `call` would run, which came from `file`.
    pub fn check_script(self, call: &Call, file: &Path) -> Option<Diagnostic> {
        match self.0.0.check_script(call) {
            Ok(checked) => Some(Diagnostic::of_script(&checked.err()?, file)),
            Err(refusal) => Some(Diagnostic::new(Severity::Error, file, refusal.message, "")),
        }
    }

    /// Writes the digest of `name`'s program into its row. Returns the program and the digest.
    pub fn vet(self, name: &str) -> io::Result<(PathBuf, String)> {
        let (policy, limits) = (&self.0.0.policy, self.0.limits());
        let rules = policy
            .rules(limits)
            .map_err(|refusal| io::Error::other(refusal.message))?;
        let Some((entry, program)) = rules
            .allowlist
            .entry(name)
            .and_then(|entry| Some((entry, entry.program()?)))
        else {
            let refusal = rules.row(name, &Caller::local()).err();
            return Err(io::Error::other(
                refusal.map(|refusal| refusal.message).unwrap_or_default(),
            ));
        };
        let digest =
            files::open_regular(program).and_then(|file| policy::digest(&file, limits, || false));
        let digest = digest.map_err(about(
            program,
            &format!("cannot hash the program of {}", quote(name)),
        ))?;
        let edited = entry.with_sha256(digest).map_err(io::Error::other)?;
        let path = policy.allowlist_path();
        files::replace(path, &edited).map_err(about(path, "cannot write the allowlist"))?;
        Ok((program.to_owned(), ids::hex(&digest)))
    }

    /// A new token for `tools`, and what it grants.
    pub fn issue_token<'n>(
        self,
        tools: impl Iterator<Item = &'n str>,
        ttl: Duration,
    ) -> io::Result<(String, Grant)> {
        let issued = self
            .0
            .0
            .tokens
            .issue(tools.map(str::to_owned).collect(), ttl);
        issued.map_err(self.about_state("cannot issue a token from"))
    }

    /// Revokes a token, given whole or by its id, and returns the id.
    pub fn revoke_token(self, token_or_id: &str) -> io::Result<String> {
        self.0
            .0
            .tokens
            .revoke(token_or_id)
            .map_err(self.about_state("nothing was revoked in"))
    }

    /// Visits the latest `count` jobs, oldest first. Those of dead servers read `interrupted`.
    pub fn jobs(self, count: usize, mut visit: impl FnMut(JobSummary)) -> io::Result<()> {
        let listed = self.0.0.recover_jobs().and_then(|()| {
            self.0.0.jobs.list(count, |job| {
                let [created, updated] = [job.created_ms, job.updated_ms].map(ids::timestamp);
                visit(JobSummary {
                    created,
                    updated,
                    who: job.owner,
                    tool: job.tool,
                    result: job.result,
                });
            })
        });
        listed.map_err(self.about_state("cannot read the job store in"))
    }

    /// Visits each line of the audit log, oldest first.
    pub fn audit(self, visit: impl FnMut(&[u8])) -> io::Result<()> {
        self.0
            .0
            .audit
            .read(visit)
            .map_err(self.about_state("cannot read the audit log in"))
    }

    fn about_state(self, what: &'a str) -> impl FnOnce(io::Error) -> io::Error {
        about(&self.0.0.state_folder, what)
    }
}

fn about(path: &Path, what: &str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| {
        io::Error::other(format!(
            "{what} `{}`: {error}",
            escape_controls(&path.to_string_lossy())
        ))
    }
}
