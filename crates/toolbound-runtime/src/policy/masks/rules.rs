//! What is to be hidden and protected from one row.

use std::path::PathBuf;

use toolbound_allowlist::Row;
use toolbound_allowlist::internal::git::Repository;
use toolbound_allowlist::internal::{mask_options, writes_repository};

use crate::policy::{CurrentPolicy, Policy, repository};

/// Patterns as they are written. In each list, the last one that matches a path decides.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct PatternLists {
    pub(crate) hide: Vec<String>,
    pub(crate) protect: Vec<String>,
    pub(crate) unscanned: Vec<String>,
}

impl PatternLists {
    /// The patterns of `toolbound.toml` as the options of `row` change them.
    pub(crate) fn for_row(row: &Row<'_>, version: &CurrentPolicy) -> Self {
        let file = &version.config.masks;
        let own = mask_options(row);
        let mut protect = combine(&file.protect, &own.unprotect, &own.protect);
        // `git=write` opens part of one repository, so all the rest must be closed.
        if writes_repository(row) && !protect.iter().any(|pattern| pattern == ".git") {
            protect.push(".git".to_owned());
        }
        Self {
            hide: combine(&file.hide, &own.reveal, &own.hide),
            protect,
            unscanned: file.unscanned.clone(),
        }
    }
}

#[derive(PartialEq, Eq)]
pub(crate) struct Rules {
    pub(crate) root: PathBuf,
    pub(crate) patterns: PatternLists,
    /// Protected whatever the patterns say: the policy's files and the vetted programs.
    pub(super) vetted: Vec<PathBuf>,
    /// The repository that the row may write, though `.git` is protected.
    pub(super) open_repository: Option<Repository>,
}

impl Rules {
    /// The rules for `row`, or `None` if nothing is hidden or protected from it.
    pub(crate) fn of(row: &Row<'_>, version: &CurrentPolicy, policy: &Policy) -> Option<Self> {
        let patterns = PatternLists::for_row(row, version);
        let protects_vetted = Self::protects_vetted_files(row, version);
        if patterns.hide.is_empty() && !protects_vetted {
            return None;
        }
        let mut vetted = Vec::new();
        if protects_vetted {
            vetted.push(policy.allowlist_path().to_owned());
            vetted.push(policy.config_path().to_owned());
            let programs = version.allowlist.programs(&policy.workspace);
            vetted.extend_from_slice(&programs.in_workspace);
        }
        let mut open_repository = None;
        if writes_repository(row) {
            open_repository = repository::within_reach(row, &version.workspace);
        }
        Some(Self {
            root: policy.workspace.root().to_owned(),
            patterns,
            vetted,
            open_repository,
        })
    }

    pub(super) fn only_hiding(&self) -> Option<Self> {
        if self.patterns.hide.is_empty() {
            return None;
        }
        Some(Self {
            root: self.root.clone(),
            patterns: PatternLists {
                protect: Vec::new(),
                ..self.patterns.clone()
            },
            vetted: Vec::new(),
            open_repository: None,
        })
    }

    /// Once `protect` is set, masks keep the policy and the programs from `row`.
    pub(crate) fn protects_vetted_files(row: &Row<'_>, version: &CurrentPolicy) -> bool {
        !version.config.masks.protect.is_empty()
            || !mask_options(row).protect.is_empty()
            || writes_repository(row)
    }
}

/// The file's patterns without those that a row lifts, and with those that it adds.
fn combine(of_file: &[String], lifted: &[&str], added: &[&str]) -> Vec<String> {
    let mut patterns = of_file.to_vec();
    patterns.retain(|pattern| !lifted.contains(&pattern.as_str()));
    for &pattern in lifted {
        // One that the file does not have word for word is an exception to those that it has.
        if !of_file.iter().any(|written| written == pattern) {
            patterns.push(format!("!{pattern}"));
        }
    }
    patterns.extend(added.iter().map(|&pattern| pattern.to_owned()));
    if patterns.iter().all(|pattern| pattern.starts_with('!')) {
        patterns.clear();
    }
    patterns
}
