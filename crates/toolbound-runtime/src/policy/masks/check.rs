//! What `hide` and `protect` cover in a workspace, and warnings about what they cannot.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use limits_core::Limits;
use limits_core::internal::fixed::runtime::NAMED_TRACKED_FILES;
use limits_core::internal::quote;
use toolbound_allowlist::internal::git::Repository;
use toolbound_allowlist::internal::verdict_for_runtime;
use toolbound_allowlist::{Row, Verdict};
use toolbound_exec::Command;

use super::PatternLists;
use super::patterns::{EntryKind, Matcher};
use super::rules::Rules;
use super::tree::Tree;
use crate::policy::{CurrentPolicy, Diagnostic, Policy, Severity};

/// `PATH` is not searched, since it may lead into the workspace.
const SYSTEM_GITS: [&str; 2] = ["/usr/bin/git", "/usr/local/bin/git"];

pub(crate) fn findings(policy: &Policy, version: &CurrentPolicy) -> Vec<Diagnostic> {
    let mut findings = unbound_rows(policy, version);
    let patterns = &version.config.masks;
    findings.extend(idle_patterns(policy, patterns));
    if patterns.hide.is_empty() {
        return findings;
    }
    let mut warn = |cause: String, remedy: &str| {
        findings.push(Diagnostic::new(
            Severity::Warning,
            policy.config_path(),
            cause,
            remedy,
        ));
    };
    let root = policy.workspace.root();
    let tracked = tracked(root, patterns, &policy.limits);
    for file in tracked.iter().take(NAMED_TRACKED_FILES) {
        let file = file.to_string_lossy();
        warn(
            format!(
                "git tracks {}, so a tool can read it from the repository though it is hidden",
                quote(&file)
            ),
            "if it holds a secret, remove it from git and change the secret; otherwise add `!` and its path to `hide`",
        );
    }
    if tracked.len() > NAMED_TRACKED_FILES {
        let more = tracked.len() - NAMED_TRACKED_FILES;
        warn(
            format!("git tracks {more} more hidden files"),
            "narrow `hide`",
        );
    }
    if let Some(repository) = Repository::find(root, None)
        && has_credentials(&repository)
        && !is_hidden(&repository.common_dir.join("config"), root, patterns)
    {
        warn(
            "the repository's `config` holds a password or token, which any tool can read"
                .to_owned(),
            "move it to a credential helper",
        );
    }
    findings
}

/// The patterns that name a place which they can never match.
fn idle_patterns(policy: &Policy, patterns: &PatternLists) -> Vec<Diagnostic> {
    let root = policy.workspace.root();
    let matcher = Matcher::new(patterns);
    let mut findings = Vec::new();
    for pattern in patterns.hide.iter().chain(&patterns.protect) {
        let path = Path::new(pattern.trim_start_matches('/'));
        let is_unscanned =
            |folder: &Path| !folder.as_os_str().is_empty() && !matcher.enters(folder);
        let is_full_path = Path::new(pattern).starts_with(root)
            && !path
                .parent()
                .is_some_and(|folder| root.join(folder).exists());
        let (cause, remedy) = if is_full_path {
            (
                "is a full path, but patterns count from the workspace",
                "leave out the workspace's own path",
            )
        } else if !pattern.starts_with('!') && path.ancestors().skip(1).any(is_unscanned) {
            (
                "lies in an unscanned folder, so it matches nothing",
                "take that folder out of `unscanned`",
            )
        } else {
            continue;
        };
        let cause = format!("the pattern {} {cause}", quote(pattern));
        findings.push(Diagnostic::new(
            Severity::Warning,
            policy.config_path(),
            cause,
            remedy,
        ));
    }
    findings
}

/// Whether the workspace's own repository is protected from `row`.
pub(crate) fn protects_git(row: &Row<'_>, version: &CurrentPolicy, policy: &Policy) -> bool {
    let Some(rules) = Rules::of(row, version, policy) else {
        return false;
    };
    let matcher = Matcher::new(&rules.patterns);
    matcher.protects_git || matcher.hides(Path::new(".git"), EntryKind::Folder)
}

/// Without a sandbox, only the values of a row's `path` parameters are checked.
fn unbound_rows(policy: &Policy, version: &CurrentPolicy) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for entry in version.allowlist.rows.entries() {
        if let Verdict::Allowed(row) = verdict_for_runtime(&entry)
            && !row.is_sandboxed(&policy.workspace)
            && Rules::of(&row, version, policy).is_some()
        {
            let cause = format!(
                "{} has no sandbox, so `hide` and `protect` cannot keep its program from any file",
                quote(row.name())
            );
            let warning = Diagnostic::new(
                Severity::Warning,
                policy.allowlist_path(),
                cause,
                "set `sandbox=on`",
            );
            findings.push(warning.at(row.line(), 1, row.name().chars().count(), row.name()));
        }
    }
    findings
}

/// The files in the folder `root` that git tracks and the patterns `hide` match, relative to it.
pub fn tracked_matches(root: &Path, hide: &[&str]) -> Vec<PathBuf> {
    let patterns = PatternLists {
        hide: hide.iter().map(|&pattern| pattern.to_owned()).collect(),
        ..PatternLists::default()
    };
    tracked(root, &patterns, &Limits::default())
}

/// The entries in the folder `root` that the patterns `hide` match now, relative to it.
pub fn present_matches(root: &Path, hide: &[String], unscanned: &[String]) -> Vec<PathBuf> {
    let matcher = Matcher::new(&PatternLists {
        hide: hide.to_vec(),
        protect: Vec::new(),
        unscanned: unscanned.to_vec(),
    });
    let most = Limits::default().max_scanned_entries();
    let mut tree = Tree::new(root, matcher.into(), most, None);
    tree.update();
    tree.findings.retain(|_, finding| finding.is_hidden_match());
    tree.findings.into_keys().collect()
}

fn tracked(root: &Path, patterns: &PatternLists, limits: &Limits) -> Vec<PathBuf> {
    let git = SYSTEM_GITS.iter().find(|git| Path::new(git).exists());
    let (Some(git), Some(_)) = (git, Repository::find(root, None)) else {
        return Vec::new();
    };
    // The repository's settings could name a program to run as a monitor.
    let arguments = ["-c", "core.fsmonitor=false", "ls-files", "-z"];
    let listing = match Command::new(git, limits).args(arguments).cwd(root).run() {
        Ok(outcome) if outcome.success() => outcome.into_output(),
        failure => {
            tracing::info!(?failure, "cannot ask git which files it tracks");
            return Vec::new();
        }
    };
    let matcher = Matcher::new(patterns);
    let mut files = Vec::new();
    let (names, _) = listing.streams().unwrap_or_default();
    for name in names
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let file = Path::new(OsStr::from_bytes(name));
        if matcher.hides_at_or_above(file, EntryKind::File) {
            files.push(file.to_owned());
        }
    }
    files
}

fn is_hidden(file: &Path, root: &Path, patterns: &PatternLists) -> bool {
    let Ok(relative) = file.strip_prefix(root) else {
        return false;
    };
    Matcher::new(patterns).hides_at_or_above(relative, EntryKind::File)
}

fn has_credentials(repository: &Repository) -> bool {
    let mut found = false;
    repository.visit_settings(|setting| {
        let value = String::from_utf8_lossy(setting.value.unwrap_or_default());
        let subsection = String::from_utf8_lossy(setting.subsection.unwrap_or_default());
        let is_header =
            setting.name == "extraheader" && value.to_lowercase().contains("authorization");
        found |=
            is_header || setting.name == "password" || has_login(&value) || has_login(&subsection);
    });
    found
}

/// Whether `url` is a web address with a password, or with a token in place of the user's name.
fn has_login(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("https://").or(url.strip_prefix("http://")) else {
        return false;
    };
    let authority = rest.split('/').next().unwrap_or_default();
    let Some((login, _)) = authority.rsplit_once('@') else {
        return false;
    };
    // A token is long and has digits, as few users' names do.
    login.contains(':') || (login.len() >= 20 && login.contains(|c: char| c.is_ascii_digit()))
}
