//! One version of the allowlist, and the refusals that its rows give.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use limits_core::Limits;
use limits_core::internal::{nearest, quote, resolve_links_with};
use toolbound_allowlist::internal::{secret_names, verdict_for_runtime};
use toolbound_allowlist::{Allowlist, Row, Verdict, Workspace};

use crate::model::{Cause, Refusal};
use crate::support::stamp::Stamp;

/// One version of the allowlist, and what has been learnt about its programs.
pub(crate) struct LoadedAllowlist {
    pub(crate) rows: Allowlist<'static>,
    /// The digests of pinned programs, each with the file that was hashed.
    pub(super) digests: Mutex<HashMap<PathBuf, (Stamp, [u8; 32])>>,
    /// The pinned programs that take longer to hash than a client's listing may spend.
    pub(super) slow_to_hash: Mutex<HashMap<PathBuf, Stamp>>,
    programs: OnceLock<Programs>,
    secret_names: OnceLock<BTreeSet<String>>,
}

impl LoadedAllowlist {
    pub(super) fn parse(bytes: Vec<u8>, limits: &Limits) -> io::Result<Self> {
        Ok(Self {
            rows: Allowlist::parse(bytes, limits).map_err(io::Error::other)?,
            digests: Mutex::default(),
            slow_to_hash: Mutex::default(),
            programs: OnceLock::new(),
            secret_names: OnceLock::new(),
        })
    }

    /// Unlike [`Allowlist::lookup`], this allows the rows that need the runtime.
    pub(super) fn lookup(&self, name: &str) -> Verdict<'_> {
        match self.rows.entry(name) {
            Some(entry) => verdict_for_runtime(&entry),
            None => Verdict::NotFound,
        }
    }

    /// The row that lets `name` run. For a misspelt name, the refusal suggests only a name that
    /// `may_suggest` accepts.
    pub(crate) fn row(
        &self,
        name: &str,
        may_suggest: impl Fn(&str) -> bool,
    ) -> Result<Row<'_>, Refusal> {
        match self.lookup(name) {
            Verdict::Allowed(row) => Ok(row),
            Verdict::Blocked(blocked) => {
                Err(Cause::Blocked.because(&blocked).at_line(blocked.line()))
            }
            Verdict::NotFound => {
                let names = self.rows.entries().map(|entry| entry.name());
                let remedy = match nearest(name, names.filter(|name| may_suggest(name))) {
                    Some(near) => format!("did you mean {}?", quote(near)),
                    None => {
                        "call a listed tool by its name, or ask the operator to add one".to_owned()
                    }
                };
                Err(Cause::NotFound.because(format!(
                    "the allowlist has no tool {}; {remedy}",
                    quote(name)
                )))
            }
        }
    }

    /// The variables that any row names in `secret=`, blocked rows included.
    pub(crate) fn secret_names(&self) -> &BTreeSet<String> {
        self.secret_names.get_or_init(|| {
            let names = self.rows.entries().flat_map(|entry| secret_names(&entry));
            names.map(str::to_owned).collect()
        })
    }

    pub(super) fn programs(&self, workspace: &Workspace) -> &Programs {
        self.programs.get_or_init(|| {
            let mut all = BTreeMap::new();
            for entry in self.rows.entries() {
                let Some(program) = entry.program() else {
                    continue;
                };
                let runs_unconfined = matches!(verdict_for_runtime(&entry), Verdict::Allowed(row) if !row.is_sandboxed(workspace));
                *all.entry(program.to_owned()).or_default() |= runs_unconfined;
            }
            let mut in_workspace = Vec::from_iter(all.keys().cloned());
            in_workspace.retain(|program| {
                let mut is_inside = false;
                resolve_links_with(Path::new("/"), program, |step| {
                    is_inside |= step.starts_with(workspace.root());
                });
                is_inside
            });
            Programs { all, in_workspace }
        })
    }
}

/// The programs that the rows name, blocked rows included.
pub(super) struct Programs {
    /// Each one, and whether some row runs it without a sandbox.
    pub(super) all: BTreeMap<PathBuf, bool>,
    /// Those that lie in the workspace, or are reached through a link there.
    pub(super) in_workspace: Vec<PathBuf>,
}

/// The refusal for a fault of a row that shows only when it is about to run.
pub(crate) fn blocked(name: &str, line: usize, cause: impl Display) -> Refusal {
    let name = quote(name);
    Cause::Blocked
        .because(format!(
            "{name} is blocked by line {line} of the allowlist: {cause}"
        ))
        .at_line(line)
}

impl From<toolbound_allowlist::Refusal> for Refusal {
    fn from(refusal: toolbound_allowlist::Refusal) -> Self {
        if let Some(line) = refusal.line() {
            return Cause::Blocked.because(&refusal).at_line(line);
        }
        let invalid = Self::invalid_arguments(&refusal);
        match refusal.limit().map(str::parse) {
            Some(Ok(key)) => invalid.by_limit(key),
            _ => invalid,
        }
    }
}
