//! The list of tools.
//!
//! Describing thousands of rows is slow, so it is done once for each version of the policy. Only
//! what can change without an edit is checked for each listing: a row's folders and its digest.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Serialize;
use toolbound_allowlist::Verdict;
use toolbound_allowlist::internal::verdict_for_runtime;

use super::program::Program;
use super::{Access, Audience, BUILT_INS, BuiltIn, Target, may_call};
use crate::model::{Caller, Tool};
use crate::policy::{CurrentPolicy, Policy, folder};
use crate::support::sync::lock;

/// A name in the allowlist or in `toolbound.toml`, as the operator sees it.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Listing {
    /// It can be called.
    Runnable(Tool),
    /// It cannot.
    NotRunnable {
        /// The name.
        name: String,
        /// Why not, and the remedy.
        reason: String,
    },
}

/// Keeps the descriptions of the latest version of the policy.
#[derive(Default)]
pub(crate) struct Catalog {
    latest: Mutex<Option<Arc<DescribedRows>>>,
}

struct DescribedRows {
    version: CurrentPolicy,
    audience: Audience,
    rows: Vec<DescribedRow>,
}

struct DescribedRow {
    listing: Listing,
    /// The row's tool, if files other than the policy decide whether it can run.
    to_check: Option<Program>,
}

impl Catalog {
    /// What `caller` can run: the allowlist's tools in its order, then the built-in ones.
    pub(crate) fn tools(&self, policy: &Policy, caller: &Caller, audience: Audience) -> Vec<Tool> {
        let mut tools = Vec::new();
        for listing in self.row_listings(policy, caller, audience) {
            if let Listing::Runnable(tool) = listing {
                tools.push(tool);
            }
        }
        let takes_input = tools.iter().any(Tool::is_interactive);
        for built_in in BUILT_INS {
            if (takes_input || built_in.access != Access::OwnInteractiveJobs)
                && built_in.is_offered_to(audience)
                && may_call(caller, built_in.name)
                && let Ok(description) = built_in.kind.describe(policy, audience)
            {
                tools.push(Tool::new(built_in.name, description));
            }
        }
        tools
    }

    /// Every name in the allowlist, then those that are only in `toolbound.toml`.
    pub(crate) fn listings(&self, policy: &Policy) -> Vec<Listing> {
        let mut listings = self.row_listings(policy, &Caller::local(), Audience::Local);
        let allowlist = policy.current().ok().map(|version| version.allowlist);
        for name in policy.settings.latest_sound().tools.keys() {
            let has_row = allowlist
                .as_ref()
                .is_some_and(|list| list.rows.entry(name).is_some());
            if !has_row && BuiltIn::named(name).is_none() {
                let reason = "toolbound.toml describes it, but only a GREEN row in the allowlist makes it runnable";
                listings.push(Listing::not_runnable(name, reason));
            }
        }
        listings
    }

    fn row_listings(&self, policy: &Policy, caller: &Caller, audience: Audience) -> Vec<Listing> {
        let Ok(version) = policy.current_in(caller.folder()) else {
            return Vec::new();
        };
        // A client is waiting, so programs that take long to hash are left for their calls to check.
        let stop_hashing_at = match audience {
            Audience::Remote => Some(Instant::now() + policy.limits.listing_hash_time()),
            Audience::Local => None,
        };
        let (shared, own);
        let rows = if caller.folder().is_some() {
            // A row has other rights in each folder. A token names few rows, so these are not kept.
            own = describe_rows(policy, &version, audience, |name| may_call(caller, name));
            &own
        } else {
            shared = self.described_rows(policy, version, audience);
            &shared.rows
        };
        let mut listings = Vec::new();
        for row in rows {
            let name = row.listing.name();
            if !may_call(caller, name) {
                continue;
            }
            if let Some(program) = &row.to_check
                && let Err(refusal) = program.check_files(policy, stop_hashing_at)
            {
                listings.push(Listing::not_runnable(name, refusal.message));
            } else {
                listings.push(row.listing.clone());
            }
        }
        listings
    }

    fn described_rows(
        &self,
        policy: &Policy,
        version: CurrentPolicy,
        audience: Audience,
    ) -> Arc<DescribedRows> {
        // The lock is held while describing, so that callers who come together share the work.
        let mut latest = lock(&self.latest);
        if let Some(latest) = &*latest
            && latest.version.is_same_as(&version)
            && latest.audience == audience
        {
            return Arc::clone(latest);
        }
        let rows = describe_rows(policy, &version, audience, |_| true);
        tracing::debug!(rows = rows.len(), "described a new version of the policy");
        let described = Arc::new(DescribedRows {
            version,
            audience,
            rows,
        });
        *latest = Some(Arc::clone(&described));
        described
    }
}

fn describe_rows(
    policy: &Policy,
    version: &CurrentPolicy,
    audience: Audience,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<DescribedRow> {
    let mut rows = Vec::new();
    for entry in version.allowlist.rows.entries() {
        let name = entry.name();
        if !is_wanted(name) {
            continue;
        }
        rows.push(match verdict_for_runtime(&entry) {
            Verdict::Allowed(row) if folder::check_row(&row, &version.workspace).is_err() => {
                continue;
            }
            Verdict::Allowed(row) => {
                let tool = Target::of_row(version, &row);
                let listing = match tool.kind().describe(policy, audience) {
                    Ok(description) => Listing::Runnable(Tool::new(name, description)),
                    Err(refusal) => Listing::not_runnable(name, refusal.message),
                };
                let to_check = match tool {
                    Target::Program(program) if Program::depends_on_files(&row, policy) => {
                        Some(program)
                    }
                    _ => None,
                };
                DescribedRow { listing, to_check }
            }
            Verdict::Blocked(blocked) => DescribedRow {
                listing: Listing::not_runnable(name, blocked.to_string()),
                to_check: None,
            },
            Verdict::NotFound => continue,
        });
    }
    rows
}

impl Listing {
    fn not_runnable(name: &str, reason: impl Into<String>) -> Self {
        Self::NotRunnable {
            name: name.to_owned(),
            reason: reason.into(),
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Runnable(tool) => tool.name(),
            Self::NotRunnable { name, .. } => name,
        }
    }
}
