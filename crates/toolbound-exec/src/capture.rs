//! Where a program's output goes as it is read.

use limits_core::Window;
use limits_core::internal::{INTERRUPTED_SUFFIX, timeout_suffix};

use crate::child::End;
use crate::text::{Cleaner, Masker};
use crate::{Capture, Command, Ending, Hooks, Outcome, Output};

/// Which pipe some output came from. Its number is its place in an array of both.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

pub(crate) enum Collector {
    Window(Box<Cleaner>, Window),
    Full([Masker; 2], Buffers),
}

impl Collector {
    pub(crate) fn new(command: &Command<'_>) -> Self {
        let limits = &command.limits;
        let secrets = command.variables.secrets();
        match command.capture {
            Capture::Window => Self::Window(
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
            Self::Window(cleaner, window) => cleaner.push(bytes, &mut into_window(window, hooks)),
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

    /// Lets a line into the window although its end has not come.
    pub(crate) fn release_unfinished_line(&mut self, hooks: &mut dyn Hooks) {
        if let Self::Window(cleaner, window) = self {
            cleaner.release_unfinished_line(&mut into_window(window, hooks));
        }
    }

    /// Ends the output, and makes the outcome.
    pub(crate) fn finish(&mut self, end: &End, hooks: &mut dyn Hooks) -> Outcome {
        let cut_short = !matches!(end.ending, Ending::Exited(_));
        let mut ending = end.ending;
        let mut binary = false;
        let masked;
        let output = match self {
            Self::Window(cleaner, window) => {
                cleaner.finish(cut_short, &mut into_window(window, hooks));
                binary = cleaner.binary();
                masked = cleaner.masked();
                let mut suffix = match ending {
                    Ending::TimedOut => &timeout_suffix(end.budget),
                    Ending::Cancelled => INTERRUPTED_SUFFIX,
                    _ => "",
                };
                if window.total_chars() == 0 {
                    suffix = suffix.trim_start();
                }
                Output::Window(window.render(suffix))
            }
            Self::Full(maskers, buffers) => {
                for (index, masker) in maskers.iter_mut().enumerate() {
                    masker.finish(cut_short, &mut |bytes| buffers.append(index, bytes, hooks));
                }
                masked = maskers.iter().any(Masker::masked);
                if buffers.overflowed {
                    ending = Ending::OutputTooLarge;
                }
                let [mut stdout, mut stderr] = std::mem::take(&mut buffers.streams);
                stdout.shrink_to_fit();
                stderr.shrink_to_fit();
                Output::Full { stdout, stderr }
            }
        };
        Outcome {
            ending,
            output,
            binary,
            masked,
            duration: end.duration,
            leftovers: end.leftovers,
            containment: end.containment,
        }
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
