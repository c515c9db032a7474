//! A job as its caller is told of it, with what to do next.

use std::sync::Arc;

use crate::model::{Answer, JobInfo};
use crate::policy::places;
use crate::store::approvals::Pending;
use crate::store::jobs::{Job, LiveJob};
use crate::support::clock;
use crate::tools::Services;

/// With `live`, the answer has the job's questions, which then count as shown. `toolbound_input` leaves
/// it out.
pub(crate) fn answer_about(mut job: Job, live: Option<&LiveJob>, services: &Services) -> Answer {
    let open = live.map(LiveJob::open_questions).unwrap_or_default();
    let result = &mut job.result;
    if result.awaiting.is_some() {
        result.notes.push(how_to_approve(&job.id, &open, services));
    } else if !result.status.is_final() && !job.is_interactive {
        let note = "call job_status with this job_id and `wait` to get the result";
        result.notes.push(note.to_owned());
    } else if !result.status.is_final() && live.is_some() {
        let note = "call toolbound_input with this job_id to read its output and to send it input";
        result.notes.push(note.to_owned());
    }
    Answer {
        job: Some(JobInfo {
            id: job.id,
            created: clock::timestamp(job.created_ms),
            updated: clock::timestamp(job.updated_ms),
            is_new: false,
            is_interactive: job.is_interactive,
            is_awaited: false,
            awaits_approval: job.result.awaiting.is_some(),
            questions: open.iter().filter_map(|question| question.show()).collect(),
        }),
        ..job.result.into()
    }
}

fn how_to_approve(job_id: &str, open: &[Arc<Pending>], services: &Services) -> String {
    let mut flag = String::new();
    let state_folder = &services.policy.state_folder;
    // With a database, the operator's shell names it in `TOOLBOUND_STORE`.
    if services.stores.cluster.is_none() && places::state_folder().as_ref() != Some(state_folder) {
        let folder = state_folder.to_string_lossy().replace('\'', r"'\''");
        flag = format!(" --state-dir '{folder}'");
    }
    // A script's calls have ids of their own, so that one answer cannot be taken for the next.
    let mut ids = Vec::from_iter(open.iter().map(|question| &*question.id));
    if ids.is_empty() {
        ids.push(job_id);
    }
    let commands = Vec::from_iter(
        ids.iter()
            .map(|id| format!("`toolbound approve {id}{flag}`")),
    );
    let person = if open.iter().any(|question| question.is_for_operator()) {
        "the operator"
    } else {
        "the user"
    };
    let mut start = "a person must approve this";
    if open.iter().any(|question| question.was_declined()) {
        start = "the host gave no answer to the question, so a person must still approve this";
    }
    format!(
        "{start}; ask {person} to run {} in a shell of their own, then call job_status with this job_id and `wait`",
        commands.join(" and ")
    )
}
