//! The operator's work on the policy: checking, listing, trying and pinning.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use limits_core::internal::quote;
use limits_core::{Limits, Overrides, Source};
use toolbound_allowlist::Verdict;
use toolbound_allowlist::internal::verdict_for_runtime;

use super::{Operator, failed};
use crate::model::{Call, CallError, CallResult, Caller, RUN_SCRIPT, Refusal, ScriptFile};
use crate::pipeline;
use crate::policy::{self, CurrentPolicy, Diagnostic, Severity};
use crate::runtime::Builder;
use crate::support::files;
use crate::tools::catalog::Listing;
use crate::tools::program::DryRun;
use crate::tools::{Audience, Context, Target, script};

/// What is wrong with the files that `builder` would use, in the order of their lines.
pub fn check(builder: Builder) -> Vec<Diagnostic> {
    let (runtime, mut findings) = builder.assemble();
    if let Some(runtime) = runtime {
        findings.extend(policy::findings(&runtime.services().policy));
    }
    findings.sort_by_key(Diagnostic::order);
    findings
}

impl Operator<'_> {
    /// Why the allowlist cannot be read, if it cannot.
    pub fn allowlist_trouble(self) -> Option<String> {
        let refusal = self.services.policy.current().err()?;
        Some(refusal.message)
    }

    /// Every name in the allowlist or `toolbound.toml`.
    pub fn listings(self) -> Vec<Listing> {
        self.services.catalog.listings(&self.services.policy)
    }

    /// The name of every tool that a server would list for a caller without a token.
    pub fn served_names(self) -> Vec<String> {
        let policy = &self.services.policy;
        let tools = self
            .services
            .catalog
            .tools(policy, &Caller::local(), Audience::Remote);
        tools.iter().map(|tool| tool.name().to_owned()).collect()
    }

    /// The variables that runnable rows take from Toolbound's own environment.
    pub fn inherited_variables(self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        // `check` reports an allowlist that cannot be read.
        let Ok(CurrentPolicy { allowlist, .. }) = self.services.policy.current() else {
            return names;
        };
        for entry in allowlist.rows.entries() {
            if let Verdict::Allowed(row) = verdict_for_runtime(&entry) {
                let unset = row.env().iter().filter(|(_, value)| value.is_none());
                names.extend(unset.map(|(name, _)| name.to_string()));
                names.extend(row.secrets().iter().map(|name| name.to_string()));
            }
        }
        names
    }

    /// The limits for `tool`, or for a call of no row, under `flags`.
    pub fn limits(self, tool: Option<&str>, flags: &Overrides) -> Result<Limits, Box<CallError>> {
        let policy = &self.services.policy;
        let mut limits = policy.limits.clone();
        if let Some(name) = tool {
            let target = Target::find(name, policy, &Caller::local(), Audience::Local);
            let terms = target.map_err(CallError::from)?.kind().terms(policy);
            limits = limits.with(&terms.limits, Source::Row);
        }
        Ok(limits.with(flags, Source::Flag))
    }

    /// What `call` would run, or the refusal that it would get. Nothing is recorded.
    pub fn dry_run(self, call: &Call) -> Result<DryRun, Box<CallResult>> {
        pipeline::dry_run(&mut Context::direct(self.services, call))
            .map_err(|refusal| Box::new(refusal.into()))
    }

    /// A run of the script that `stream` holds.
    pub fn script_from(self, stream: impl Read, flags: &Overrides) -> Call {
        let limits = self
            .services
            .policy
            .limits
            .clone()
            .with(flags, Source::Flag);
        let mut call = Call::tool(RUN_SCRIPT);
        match script::read_script(stream, &limits) {
            Ok(bytes) => call.script_file = Some(ScriptFile::Piped(bytes)),
            Err(error) => call.add_fault(Refusal::invalid_arguments(format!(
                "cannot read the script: {error}"
            ))),
        }
        call
    }

    /// The first fault of the script that `call` would run, which came from `file`.
    pub fn check_script(self, call: &Call, file: &Path) -> Option<Diagnostic> {
        match script::check(&mut Context::direct(self.services, call), file) {
            Ok(fault) => fault,
            Err(refusal) => Some(Diagnostic::new(Severity::Error, file, refusal.message, "")),
        }
    }

    /// Writes the digest of `name`'s program into its row. Returns the program and the digest.
    pub fn vet(self, name: &str) -> io::Result<(PathBuf, String)> {
        let policy = &self.services.policy;
        let refused = |refusal: Refusal| io::Error::other(refusal.message);
        let allowlist = policy.current().map_err(refused)?.allowlist;
        // A blocked row can be pinned too, as long as it names a program.
        let Some((entry, Some(program))) = allowlist
            .rows
            .entry(name)
            .map(|entry| (entry, entry.program()))
        else {
            allowlist.row(name, |_| true).map_err(refused)?;
            let name = quote(name);
            let message = format!("{name} is built in, so it has no program to pin");
            return Err(io::Error::other(message));
        };
        let digest = files::open_regular(program)
            .and_then(|file| policy::digest(&file, &policy.limits, || false))
            .map_err(|error| {
                let what = format!("cannot hash the program of {}", quote(name));
                failed(&what, program, &error)
            })?;
        let edited = entry.with_sha256(digest).map_err(io::Error::other)?;
        let path = policy.allowlist_path();
        files::replace(path, &edited)
            .map_err(|error| failed("cannot write the allowlist", path, &error))?;
        Ok((program.to_owned(), hex::encode(digest)))
    }
}
