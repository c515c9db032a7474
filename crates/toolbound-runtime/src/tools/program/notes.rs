//! What a result must say about a run, because its output and its status would not show it.

use limits_core::internal::key;
use toolbound_exec::internal::remarks;
use toolbound_exec::{Containment, Outcome};

pub(super) fn notes_on(outcome: &Outcome) -> Vec<String> {
    let mut notes = remarks(outcome).to_vec();
    if outcome.containment() == Some(Containment::Incomplete) {
        notes.push(incomplete_note());
    }
    if outcome.utf16() {
        notes.push(
            "the output looks like UTF-16, which is not decoded; have the tool write UTF-8, or \
             convert its file first"
                .to_owned(),
        );
    }
    let overwritten = match outcome.overwritten_lines() {
        0 => return notes,
        1 => "1 line was".to_owned(),
        count => format!("{count} lines were"),
    };
    notes.push(format!(
        "{overwritten} overwritten by carriage returns or backspaces, as in a progress display; \
         a script that calls the tool gets every byte"
    ));
    notes
}

pub(super) fn incomplete_note() -> String {
    format!(
        "some of this tool's processes may still be running: their end was not confirmed \
             within `{}`; check before running it again",
        key::kill_wait
    )
}
