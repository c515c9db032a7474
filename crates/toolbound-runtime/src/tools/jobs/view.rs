//! Which part of a job's output an answer shows.

use limits_core::Window;
use limits_core::internal::split_suffix;

use crate::model::CallResult;
use crate::store::jobs::{LiveJob, Rest};
use crate::support::sync::lock;
use crate::tools::{Context, output};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    /// All of it, cut in the middle as in any result.
    Whole,
    /// As much as fits from this character on, so that a caller who reads on misses nothing.
    From(u64),
    /// What `toolbound_input` has not given yet. It is cut in the middle, since the prompt is at its end.
    NotYetGiven,
}

impl View {
    /// The character from which `until` searches.
    pub(super) fn start(self, live: &LiveJob) -> u64 {
        match (self, &live.controls.input) {
            (Self::From(offset), _) => offset,
            (Self::NotYetGiven, Some(input)) => *lock(&input.given),
            _ => 0,
        }
    }

    /// A host repeats a call in order to answer a question, and input must not be sent twice.
    pub(super) fn shows_questions(self) -> bool {
        self != Self::NotYetGiven
    }

    /// Narrows `result`, which has the job's whole output.
    pub(super) fn apply(
        self,
        result: &mut CallResult,
        live: Option<&LiveJob>,
        context: &Context<'_>,
    ) {
        match (self, live) {
            (Self::From(offset), _) => show_page(result, offset, live, context),
            (Self::NotYetGiven, Some(live)) => show_new(result, live),
            _ => {}
        }
    }
}

fn show_new(result: &mut CallResult, live: &LiveJob) {
    let Some(input) = &live.controls.input else {
        return;
    };
    let mut given = lock(&input.given);
    let (offset, shown) = live.controls.output.read_from(*given, |rest| {
        let mut window = Window::new(rest.max_output);
        window.push(rest.text);
        (rest.offset, window.render(""))
    });
    result.notes.extend(note_on_gap(*given, offset));
    if shown.truncated() {
        let note = format!("job_status with `offset` {offset} gives what is cut here");
        result.notes.push(note);
    }
    *given = offset + shown.total_chars();
    result.next_offset = Some(*given);
    result.set_window(shown);
}

fn show_page(result: &mut CallResult, asked: u64, live: Option<&LiveJob>, context: &Context<'_>) {
    let whole = result.output.take().unwrap_or_default();
    let mut total = result.total_chars.unwrap_or_default();
    let mut room = output::Room::beside(result, &context.limits);
    let (offset, text, next_offset) = match live {
        Some(live) if !result.status.is_final() => {
            live.controls.output.read_from(asked, |rest: Rest<'_>| {
                total = rest.offset + rest.text.chars().count() as u64;
                (rest.offset, room.take(rest.text).to_owned(), None)
            })
        }
        // Another server's job shows no output until it has ended.
        _ if !result.status.is_final() => (asked, String::new(), None),
        _ if !result.truncated => {
            let (stream, _) = split_suffix(&whole, false, total);
            let offset = asked.min(total);
            let rest = String::from_iter(stream.chars().skip(offset as usize));
            (offset, room.take(&rest).to_owned(), None)
        }
        _ => match output::stored_page(result, asked.min(total), room, context) {
            Some(page) => page,
            None => {
                let note = "`offset` was ignored, since the whole output is no longer stored";
                result.notes.push(note.to_owned());
                result.output = Some(whole);
                return;
            }
        },
    };
    let length = text.chars().count() as u64;
    let next_offset = next_offset.unwrap_or(offset + length);
    result.notes.extend(note_on_gap(asked, offset));
    if next_offset < total {
        let note = format!("{} more characters follow", total - next_offset);
        result.notes.push(note);
    }
    result.output = Some(text);
    result.truncated = false;
    result.total_chars = Some(length);
    result.next_offset = Some(next_offset);
}

fn note_on_gap(asked: u64, found: u64) -> Option<String> {
    if found <= asked {
        return None;
    }
    Some(format!(
        "the {} characters before this text are no longer at hand; once the job has ended, read_output has what is stored of them",
        found - asked
    ))
}
