//! Where a program's output goes as it is read.

use limits_core::internal::{INTERRUPTED_SUFFIX, timeout_suffix};
use limits_core::{Rendered, Window};

use crate::child::End;
use crate::text::{Cleaner, Masker, StreamMaskers};
use crate::{Capture, Command, Ending, Hooks, Outcome, Output};

/// Which pipe some output came from. Its number is its place in an array of both.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Stdout => Self::Stderr,
            Self::Stderr => Self::Stdout,
        }
    }
}

pub(crate) enum Collector {
    /// The maskers are there if the command has secrets, and so a pipe for each stream.
    Window(Option<Box<StreamMaskers>>, Box<Cleaner>, Window),
    Full([Masker; 2], Buffers),
}

impl Collector {
    pub(crate) fn new(command: &Command<'_>) -> Self {
        let limits = &command.limits;
        let secrets = command.variables.secrets();
        match command.capture {
            Capture::Window => Self::Window(
                if secrets.is_empty() {
                    None
                } else {
                    Some(Box::new(StreamMaskers::new(&secrets)))
                },
                Box::new(Cleaner::new(limits, &secrets)),
                Window::new(limits.max_output()),
            ),
            Capture::Full => Self::Full(
                [Masker::new(&secrets), Masker::new(&secrets)],
                Buffers {
                    streams: Default::default(),
                    room: limits.max_capture(),
                    overflowed: false,
                },
            ),
        }
    }

    /// Takes the next bytes of `stream`.
    pub(crate) fn push(&mut self, stream: Stream, bytes: &[u8], hooks: &mut dyn Hooks) {
        match self {
            Self::Window(maskers, cleaner, window) => {
                let mut sink = into_window(window, hooks);
                match maskers {
                    Some(maskers) => {
                        maskers.push(stream, bytes, &mut |bytes| cleaner.push(bytes, &mut sink))
                    }
                    None => cleaner.push(bytes, &mut sink),
                }
            }
            Self::Full(maskers, buffers) => {
                let index = stream as usize;
                maskers[index].push(bytes, &mut |bytes| buffers.append(index, bytes, hooks));
            }
        }
    }

    /// Whether full capture has run out of room.
    pub(crate) fn is_too_large(&self) -> bool {
        matches!(self, Self::Full(_, buffers) if buffers.overflowed)
    }

    /// For an owner who calls [`take_streams`](Self::take_streams) after every read.
    pub(crate) fn lift_max_capture(&mut self) {
        if let Self::Full(_, buffers) = self {
            buffers.room = usize::MAX;
        }
    }

    /// Removes what full capture holds of the standard output and the standard error.
    pub(crate) fn take_streams(&mut self) -> [Vec<u8>; 2] {
        match self {
            Self::Window(..) => Default::default(),
            Self::Full(_, buffers) => std::mem::take(&mut buffers.streams),
        }
    }

    pub(crate) fn is_redrawing(&self) -> bool {
        matches!(self, Self::Window(_, cleaner, _) if cleaner.is_redrawing())
    }

    /// Lets a line into the window although its end has not come.
    pub(crate) fn release_unfinished_line(&mut self, hooks: &mut dyn Hooks) {
        if let Self::Window(_, cleaner, window) = self {
            cleaner.release_unfinished_line(&mut into_window(window, hooks));
        }
    }

    /// Ends the output, and makes the outcome.
    pub(crate) fn finish(&mut self, end: &End, hooks: &mut dyn Hooks) -> Outcome {
        let cut_short = !matches!(end.ending, Ending::Exited(_));
        let outcome_with = |output| Outcome {
            ending: end.ending,
            output,
            duration: end.duration,
            leftovers: end.leftovers,
            containment: end.containment,
            usage: end.usage,
            binary: false,
            masked: false,
            overwritten_lines: 0,
            utf16: false,
            remarks: end.remarks.clone(),
        };
        match self {
            Self::Window(maskers, cleaner, window) => {
                if let Some(maskers) = maskers {
                    let mut sink = into_window(window, hooks);
                    maskers.finish(cut_short, &mut |bytes| cleaner.push(bytes, &mut sink));
                }
                cleaner.finish(cut_short, &mut into_window(window, hooks));
                Outcome {
                    binary: cleaner.binary(),
                    masked: cleaner.masked()
                        || maskers.as_deref().is_some_and(StreamMaskers::masked),
                    overwritten_lines: cleaner.overwritten_lines(),
                    utf16: cleaner.utf16(),
                    ..outcome_with(Output::Window(render(window, end)))
                }
            }
            Self::Full(maskers, buffers) => {
                for (index, masker) in maskers.iter_mut().enumerate() {
                    masker.finish(cut_short, &mut |bytes| buffers.append(index, bytes, hooks));
                }
                let [mut stdout, mut stderr] = std::mem::take(&mut buffers.streams);
                stdout.shrink_to_fit();
                stderr.shrink_to_fit();
                let mut outcome = outcome_with(Output::Full { stdout, stderr });
                outcome.masked = maskers.iter().any(Masker::masked);
                if buffers.overflowed {
                    outcome.ending = Ending::OutputTooLarge;
                }
                outcome
            }
        }
    }
}

/// The window's text, with the suffix of a timeout or a cancel.
fn render(window: &Window, end: &End) -> Rendered {
    let suffix = match end.ending {
        Ending::TimedOut => &timeout_suffix(end.budget),
        Ending::Cancelled => INTERRUPTED_SUFFIX,
        _ => "",
    };
    if window.total_chars() == 0 {
        window.render(suffix.trim_start())
    } else {
        window.render(suffix)
    }
}

fn into_window(window: &mut Window, hooks: &mut dyn Hooks) -> impl FnMut(&str) {
    |text| {
        window.push(text);
        hooks.text(text);
    }
}

/// Both streams of a full capture. The hooks have granted every byte of their capacity.
pub(crate) struct Buffers {
    streams: [Vec<u8>; 2],
    /// What `max_capture` still allows.
    room: usize,
    overflowed: bool,
}

impl Buffers {
    fn append(&mut self, stream: usize, bytes: &[u8], hooks: &mut dyn Hooks) {
        if self.overflowed {
            return;
        }
        if bytes.len() <= self.room && self.make_room(stream, bytes.len(), hooks) {
            self.room -= bytes.len();
            self.streams[stream].extend_from_slice(bytes);
        } else {
            self.overflowed = true;
            self.streams = Default::default();
        }
    }

    fn make_room(&mut self, stream: usize, count: usize, hooks: &mut dyn Hooks) -> bool {
        let buffer = &mut self.streams[stream];
        let spare = buffer.capacity() - buffer.len();
        if count <= spare {
            return true;
        }
        // Growing by an eighth keeps the copying linear without asking for much that goes unused.
        let least = count - spare;
        let ample = (buffer.capacity() / 8).clamp(least, self.room - spare);
        let granted = if hooks.may_grow(ample) {
            ample
        } else if least < ample && hooks.may_grow(least) {
            least
        } else {
            return false;
        };
        buffer.try_reserve_exact(spare + granted).is_ok()
    }
}
