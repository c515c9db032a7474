//! Cuts a result down to `max_result_size`, so that a host has no need to cut it.
//!
//! `max_output` counts characters, and holds while a call runs. Hosts count the result as it is
//! serialised, where one character can take six bytes, and where the error and the notes count too.
//! That size is known only once the result is complete, so this step comes after all the others.
//! It narrows the window of output, keeping the notice's counts exact, and stores what it cuts.

use limits_core::Limits;
use limits_core::internal::fixed::runtime::{CHARS_FOR_EACH_DETAIL_KEPT, FEWEST_DETAIL_CHARS};
use limits_core::internal::{shorten, split_suffix};

use crate::model::CallResult;
use crate::store::output::Recorder;
use crate::tools::{Context, Origin};

pub(super) fn fit(context: &Context<'_>, result: &mut CallResult) {
    // A script is no host, and `max_memory` bounds what it is given.
    if !matches!(context.origin, Origin::Script(_)) {
        cut_to_size(result, &context.limits, Some(context.recorder()));
    }
}

/// [`fit`] for the first answer about a call that has become a job.
pub(crate) fn fit_running_job(result: &mut CallResult, limits: &Limits) {
    cut_to_size(result, limits, None);
}

fn cut_to_size(result: &mut CallResult, limits: &Limits, recorder: Option<Recorder<'_>>) {
    let limit = result.size_limit(limits);
    // Full capture has no window. It is for programs, which get every byte or an error.
    if result.output.is_none() || result.size() <= limit {
        return;
    }
    let output = result.output.replace(String::new()).unwrap_or_default();
    shorten_details(result, limit / 2);
    result.output = Some(output.clone());
    if result.size() <= limit {
        return;
    }

    let total_chars = result.total_chars.unwrap_or_default();
    let (stream, suffix) = split_suffix(&output, result.truncated, total_chars);
    let was_whole = !result.truncated;
    result.truncated = true;
    // What was cut before has been stored already, and a job's output is stored when it ends.
    if let Some(mut recorder) = recorder
        && was_whole
        && result.status.is_final()
    {
        recorder.push(stream);
        recorder.finish(result);
    }

    // A binary search for the widest window that fits. No character takes less than a byte.
    let (mut fitting, mut too_wide) = (0, stream.chars().count().min(limit));
    while fitting + 1 < too_wide {
        let width = fitting.midpoint(too_wide);
        result.output = Some(shorten(stream, total_chars, width) + suffix);
        if result.size() <= limit {
            fitting = width;
        } else {
            too_wide = width;
        }
    }
    result.output = Some(shorten(stream, total_chars, fitting) + suffix);
}

/// Shortens the error and the notes, by halves, until `result` is within `limit`.
fn shorten_details(result: &mut CallResult, limit: usize) {
    const NOTE: &str = "the error and the notes were shortened to fit max_result_size";
    if result.size() <= limit {
        return;
    }
    let mut chars = limit;
    while result.size() + NOTE.len() > limit && chars > FEWEST_DETAIL_CHARS {
        chars /= 2;
        let count = chars.div_ceil(CHARS_FOR_EACH_DETAIL_KEPT);
        result.notes.truncate(count);
        // Half of a path or an option would mislead, so a long denial is dropped whole.
        let denied = &mut result.denied;
        denied.retain(|denial| {
            denial.name.len() + denial.allow.as_ref().map_or(0, String::len) <= chars
        });
        denied.truncate(count);
        result.changes.cut(count, chars);
        let mut texts = Vec::from_iter(&mut result.notes);
        if let Some(error) = &mut result.error {
            error.trace.truncate(count);
            texts.push(&mut error.message);
            texts.extend(&mut error.file);
            texts.extend(&mut error.source_line);
            texts.extend(&mut error.hint);
            texts.extend(&mut error.trace);
        }
        for text in texts {
            if let Some((end, _)) = text.char_indices().nth(chars) {
                text.replace_range(end.., "…");
            }
        }
    }
    result.notes.push(NOTE.to_owned());
}
