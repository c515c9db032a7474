//! A program's standard input.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::no_pipe;
use crate::Error;
use crate::os::{self, Interest};

/// The standard input of a [`Child`](crate::Child). Dropping it shows the program its end.
#[derive(Debug)]
pub struct Input {
    /// The pipe, and a descriptor that becomes readable when the program has ended. `None` if the
    /// program was never started.
    open: Option<(InputPipe, Arc<PipeReader>)>,
}

impl Input {
    pub(super) fn new(pipe: InputPipe, end_signal: Arc<PipeReader>) -> Self {
        Self {
            open: Some((pipe, end_signal)),
        }
    }

    pub(super) fn closed() -> Self {
        Self { open: None }
    }

    /// Writes as much of `bytes` as the program takes within `timeout`, and returns how much.
    ///
    /// A program whose output is not being read may stop taking input. So after a short count,
    /// read before writing the rest, or write from another thread.
    ///
    /// # Errors
    /// [`BrokenPipe`](io::ErrorKind::BrokenPipe) if the program has ended and nothing was written.
    pub fn write(&mut self, bytes: &[u8], timeout: Duration) -> io::Result<usize> {
        let Some((pipe, end_signal)) = &self.open else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let until = Instant::now().checked_add(timeout);
        let mut written = 0;
        while written < bytes.len() {
            let interests = [Interest::Read(end_signal.as_fd()), pipe.interest()];
            let [has_ended, _] = os::wait(interests, until)?;
            if has_ended && written == 0 {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if has_ended {
                break;
            }
            written += pipe.write_what_fits(&bytes[written..]);
            if os::is_past(until) {
                break;
            }
        }
        Ok(written)
    }
}

/// The pipe to a program. The program's end stays open in this process too, so a write to a
/// program that has quit raises no SIGPIPE.
#[derive(Debug)]
pub(crate) struct InputPipe {
    reader: PipeReader,
    writer: PipeWriter,
}

impl InputPipe {
    pub(crate) fn new() -> Result<Self, Error> {
        let (reader, writer) = io::pipe().map_err(no_pipe)?;
        os::set_nonblocking(writer.as_fd()).map_err(no_pipe)?;
        Ok(Self { reader, writer })
    }

    /// Writes without waiting, and returns how much of `bytes` the pipe took.
    pub(crate) fn write_what_fits(&self, bytes: &[u8]) -> usize {
        (&self.writer).write(bytes).unwrap_or(0)
    }

    pub(super) fn program_end(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }

    pub(crate) fn interest(&self) -> Interest<'_> {
        Interest::Write(self.writer.as_fd())
    }
}
