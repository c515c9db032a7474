//! Explains a failure that the sandbox may have caused.
//!
//! The kernel does not say what it denied, and a program's own error often misleads. So when a
//! sandboxed program fails, its output is searched for paths (`complaints`), and each is compared
//! with what the row can reach (`paths`). The output is the program's text, and a program can print
//! anything. What comes of it here is only advice, and never widens a sandbox.

mod complaints;
mod paths;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use limits_core::internal::fixed::runtime::{
    DENIAL_PATHS_CHECKED, DENIAL_SCAN_BYTES, DENIALS_LISTED,
};
use toolbound_allowlist::Workspace;
use toolbound_exec::{Containment, Sandbox};

use self::complaints::{Complaint, Problem};
use self::paths::{Judge, Verdict};
use crate::model::{CallResult, Denial, Status};
use crate::policy::masks::{Index, Restrictions};
use crate::tools::Context;

const NOTE: &str = "the sandbox may be the cause of this failure; sudo and chmod will not help, \
                    so work within this tool's rights or ask the user to widen them";

const NETWORK_NOTE: &str = "the row limits this tool's network; the user can add `net=private` for \
                            a server on localhost, or `net=HOST` for a host";

/// A shell's exit code for a file that it found and could not execute.
const CANNOT_EXECUTE: i32 = 126;

/// What a sandboxed call can reach.
pub(super) struct Reach {
    pub(super) workspace: Arc<Workspace>,
    pub(super) sandbox: Sandbox,
    pub(super) masks: Option<Arc<Index>>,
    pub(super) cwd: PathBuf,
    /// Whether only the program's own errors can show that it was refused the network.
    pub(super) refuses_network_unseen: bool,
}

/// Adds to `result` the paths that were denied, and a note if the failure looks like a denial.
pub(super) fn explain(
    result: &mut CallResult,
    reach: &Reach,
    containment: Option<Containment>,
    context: &Context<'_>,
) {
    if result.is_ok() || !matches!(result.status, Status::Exited | Status::Signaled) {
        return;
    }
    let judge = Judge {
        reach,
        restrictions: (reach.masks.as_ref()).and_then(|index| Restrictions::of(index).ok()),
        policy: &context.services.policy,
        had_private_folders: containment == Some(Containment::Namespace),
        could_not_execute: result.exit_code == Some(CANNOT_EXECUTE),
    };
    let mut findings = Findings::default();
    for text in scanned_text(result) {
        findings.read(&text, &judge);
    }
    let looks_like_denial = findings.looks_like_denial() || !result.denied.is_empty();
    for denial in findings.denials.into_iter().take(DENIALS_LISTED) {
        context.add_denial(result, denial);
    }
    if looks_like_denial {
        context.add_note(result, NOTE.to_owned());
    }
    if findings.was_refused_the_network {
        context.add_note(result, NETWORK_NOTE.to_owned());
    }
}

pub(super) fn complains_of_network(result: &CallResult) -> bool {
    let is_about_network = |complaint: &Complaint<'_>| complaint.is_about_the_network;
    let complains = |text: &String| complaints::in_text(text).iter().any(is_about_network);
    scanned_text(result).iter().any(complains)
}

/// The cause is at the start of a long output or at its end.
fn scanned_text(result: &CallResult) -> [String; 3] {
    [result.output().as_bytes(), result.stderr(), result.stdout()].map(|stream| {
        let (head, rest) = stream.split_at(stream.len().min(DENIAL_SCAN_BYTES / 2));
        let tail = &rest[rest.len().saturating_sub(DENIAL_SCAN_BYTES / 2)..];
        String::from_utf8_lossy(&[head, tail].concat()).into_owned()
    })
}

#[derive(Default)]
struct Findings {
    denials: Vec<Denial>,
    /// Each path with what was said of it, since looking at one takes system calls.
    checked: BTreeSet<(String, Problem)>,
    has_error_about_a_denial: bool,
    was_refused_the_network: bool,
    has_unexplained_refusal: bool,
    has_refusal_of_a_reachable_path: bool,
}

impl Findings {
    fn read(&mut self, text: &str, judge: &Judge<'_>) {
        let mut complaints = complaints::in_text(text);
        // Errors come before paths that are only named, so that no bound can crowd them out.
        complaints.sort_by_key(|complaint| complaint.problem);
        for complaint in complaints {
            let problem = complaint.problem;
            if complaint.is_about_the_network && judge.reach.refuses_network_unseen {
                self.was_refused_the_network = true;
                self.has_error_about_a_denial = true;
            }
            if problem == Problem::Refused && complaint.paths.is_empty() {
                self.has_unexplained_refusal = true;
            }
            for &name in &complaint.paths {
                if self.checked.len() == DENIAL_PATHS_CHECKED {
                    return;
                }
                if !self.checked.insert((name.to_owned(), problem)) {
                    continue;
                }
                match judge.judge(name, &complaint) {
                    Verdict::Denied(denial) => self.add(denial, problem),
                    Verdict::Reachable if problem == Problem::Refused => {
                        self.has_refusal_of_a_reachable_path = true;
                    }
                    _ => continue,
                }
                // An error is about one path. The others on its line are such as a script's name.
                if problem != Problem::Unknown {
                    break;
                }
            }
        }
    }

    fn add(&mut self, denial: Denial, problem: Problem) {
        self.has_error_about_a_denial |= problem != Problem::Unknown;
        if !self.denials.iter().any(|known| known.name == denial.name) {
            self.denials.push(denial);
        }
    }

    fn looks_like_denial(&self) -> bool {
        // A program often repeats an error without its path, as in npm's "code EACCES".
        self.has_error_about_a_denial
            || (self.has_unexplained_refusal && !self.has_refusal_of_a_reachable_path)
    }
}
