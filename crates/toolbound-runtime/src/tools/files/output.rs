//! Where a file tool's output goes, and what stops the tool.

use limits_core::Window;
use limits_core::internal::{INTERRUPTED_SUFFIX, timeout_suffix};
use toolbound_files::internal::{Error, Host, Readable};

use crate::model::{CallResult, Status};
use crate::store::output::Recorder;
use crate::tools::provisional::ProvisionalRecord;
use crate::tools::{Context, Origin};

/// Follows a running file tool on behalf of its call.
pub(super) struct Output<'a, 'c> {
    pub(super) context: &'a mut Context<'c>,
    /// Why this has stopped the tool, if it has.
    pub(super) stopped: Option<Status>,
    capture: Capture<'c>,
    provisional: ProvisionalRecord,
    notes: Vec<String>,
}

enum Capture<'c> {
    Window(Box<Shown<'c>>),
    Full(Vec<u8>),
}

struct Shown<'c> {
    readable: Readable,
    window: Window,
    recorder: Recorder<'c>,
}

impl<'a, 'c> Output<'a, 'c> {
    pub(super) fn new(context: &'a mut Context<'c>) -> Self {
        let capture = if context.call.full_capture {
            Capture::Full(Vec::new())
        } else {
            Capture::Window(Box::new(Shown {
                readable: Readable::default(),
                window: Window::new(context.limits.max_output()),
                recorder: context.recorder(),
            }))
        };
        Self {
            provisional: ProvisionalRecord::new(context),
            context,
            stopped: None,
            capture,
            notes: Vec::new(),
        }
    }

    /// Gives `result` the output and the notes.
    pub(super) fn finish(self, mut result: CallResult) -> CallResult {
        result.notes = self.notes;
        let mut shown = match self.capture {
            Capture::Window(shown) => *shown,
            Capture::Full(_) if result.status == Status::OutputTooLarge => {
                return result.with_streams(Vec::new(), Vec::new());
            }
            Capture::Full(stdout) => {
                let stderr = match &result.error {
                    Some(error) if result.status == Status::Exited => error.message.clone() + "\n",
                    _ => String::new(),
                };
                return result.with_streams(stdout, stderr.into_bytes());
            }
        };
        let (rest, notes) = shown.readable.finish();
        shown.window.push(&rest);
        self.context.observe(&mut shown.recorder, &rest);
        result.notes.extend(notes);
        let suffix = match (result.status, self.context.budget().limit()) {
            (Status::TimedOut, Some(time)) => &timeout_suffix(time),
            (Status::Cancelled, _) => INTERRUPTED_SUFFIX,
            _ => "",
        };
        let is_empty = shown.window.total_chars() == 0;
        let suffix = if is_empty {
            suffix.trim_start()
        } else {
            suffix
        };
        let mut result = result.with_window(shown.window.render(suffix));
        shown.recorder.finish(&mut result);
        self.context.advise_on_timeout(&mut result);
        result
    }

    fn stop(&mut self, status: Status) -> Result<(), Error> {
        self.stopped = Some(status);
        Err(Error::Stopped)
    }
}

impl Host for Output<'_, '_> {
    fn go_on(&mut self) -> Result<(), Error> {
        self.provisional.write_if_due(self.context);
        if self.context.cancel.is_cancelled() {
            return self.stop(Status::Cancelled);
        }
        if self.context.must_stop() && self.context.promote_to_job().is_none() {
            return self.stop(Status::TimedOut);
        }
        Ok(())
    }

    fn print(&mut self, bytes: &[u8]) -> Result<(), Error> {
        match &mut self.capture {
            Capture::Window(shown) => {
                let text = shown.readable.push(bytes);
                shown.window.push(&text);
                self.context.observe(&mut shown.recorder, &text);
            }
            Capture::Full(stdout) => {
                let fits = stdout.len() + bytes.len() <= self.context.limits.max_capture();
                let is_granted = fits
                    && match &mut self.context.origin {
                        Origin::Script(script) => script.reserve(bytes.len()),
                        _ => true,
                    };
                if !is_granted || stdout.try_reserve(bytes.len()).is_err() {
                    return self.stop(Status::OutputTooLarge);
                }
                stdout.extend_from_slice(bytes);
            }
        }
        Ok(())
    }

    fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    fn wants_bytes(&self) -> bool {
        self.context.call.full_capture
    }
}
