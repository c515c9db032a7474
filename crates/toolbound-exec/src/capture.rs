//! Where a program's output goes as it is read.

use std::time::Duration;

use limits_core::Window;
use limits_core::internal::{INTERRUPTED_SUFFIX, timeout_suffix};

use crate::text::{Cleaner, Masker};
use crate::{Capture, Command, Ending, Hooks, Outcome, Output};

/// Full capture has no room for more.
pub(crate) struct TooLarge;

pub(crate) enum Collector {
    Window(Box<Cleaner>, Window),
    Full([Masker; 2], Buffers),
}

impl Collector {
    pub(crate) fn new(command: &Command<'_>) -> Self {
        let (limits, secrets) = (&command.limits, command.variables.secrets());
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

    /// Takes the next bytes of `stream`: 0 for the standard output, 1 for the standard error.
    pub(crate) fn push(
        &mut self,
        stream: usize,
        bytes: &[u8],
        hooks: &mut dyn Hooks,
    ) -> Result<(), TooLarge> {
        match self {
            Self::Window(cleaner, window) => cleaner.push(bytes, &mut into_window(window, hooks)),
            Self::Full(maskers, buffers) => {
                maskers[stream].push(bytes, &mut |bytes| buffers.append(stream, bytes, hooks));
                if buffers.overflowed {
                    return Err(TooLarge);
                }
            }
        }
        Ok(())
    }

    /// The outcome, as far as the output decides it. A timeout's suffix names `budget`.
    pub(crate) fn finish(
        self,
        mut ending: Ending,
        budget: Duration,
        hooks: &mut dyn Hooks,
    ) -> Outcome {
        let cut_short = !matches!(ending, Ending::Exited(_));
        let (output, binary, masked) = match self {
            Self::Window(mut cleaner, mut window) => {
                cleaner.finish(cut_short, &mut into_window(&mut window, hooks));
                let suffix = match ending {
                    Ending::TimedOut => &timeout_suffix(budget),
                    Ending::Cancelled => INTERRUPTED_SUFFIX,
                    _ => "",
                };
                let is_alone = window.total_chars() == 0;
                let rendered = window.render(if is_alone {
                    suffix.trim_start()
                } else {
                    suffix
                });
                (Output::Window(rendered), cleaner.binary(), cleaner.masked())
            }
            Self::Full(mut maskers, mut buffers) => {
                for (stream, masker) in maskers.iter_mut().enumerate() {
                    masker.finish(cut_short, &mut |bytes| buffers.append(stream, bytes, hooks));
                }
                if buffers.overflowed {
                    ending = Ending::OutputTooLarge;
                }
                buffers.streams.iter_mut().for_each(Vec::shrink_to_fit);
                let [stdout, stderr] = buffers.streams;
                (
                    Output::Full { stdout, stderr },
                    false,
                    maskers.iter().any(Masker::masked),
                )
            }
        };
        Outcome {
            ending,
            output,
            binary,
            masked,
            duration: Duration::ZERO,
            leftovers: 0,
            containment: None,
        }
    }
}

fn into_window(window: &mut Window, hooks: &mut dyn Hooks) -> impl FnMut(&str) {
    |text| {
        window.push(text);
        hooks.text(text);
    }
}

/// Both streams of a full capture. Every byte of their capacity was asked for first.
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
