//! The pipes that a program writes to, or its terminal.
//!
//! A window gets one pipe for both streams, which keeps them in the order in which they were
//! written. If there are secrets it gets two, since each stream must be masked by itself. The pipe
//! that was written to first is then read first, so the order changes only where a program goes
//! back and forth between the streams faster than they are read.
//!
//! Most programs write a few kilobytes at a time, and a reader that is woken for each write spends
//! more time on waking than on reading. So a pipe that carries a flood is widened, and whenever it
//! has been emptied it is left alone for a moment to fill again.

use std::cell::Cell;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

use limits_core::internal::fixed::exec::{
    FLOOD_PAUSE, FLOOD_PIPE_SIZE, READ_SIZE, TERMINAL_REMAINDER,
};

use super::no_pipe;
use crate::capture::{Collector, Stream};
use crate::os::{self, Interest, Terminal, WriteOrder};
use crate::{Capture, Command, Error, Hooks};

pub(super) struct Outputs {
    stdout: OutputPipe,
    /// `None` if the standard error shares the pipe of the standard output.
    stderr: Option<OutputPipe>,
    /// There if the two pipes go into one window.
    write_order: Option<WriteOrder>,
    /// Which remainder is the older.
    reads_stderr_first: bool,
    may_pause: bool,
    /// The pipes are not watched until then.
    paused_until: Option<Instant>,
}

impl Outputs {
    pub(super) fn new(command: &Command<'_>, may_pause: bool) -> Result<Self, Error> {
        let is_merged = command.capture == Capture::Window;
        let is_apart = !is_merged || !command.variables.secrets().is_empty();
        // Two pipes stay in order only if each is read promptly, and is emptied by one read.
        let keeps_order = is_merged && is_apart;
        let flood_size = if keeps_order {
            READ_SIZE
        } else {
            FLOOD_PIPE_SIZE
        };

        let stdout = OutputPipe::new(Stream::Stdout, flood_size)?;
        let mut stderr = None;
        if is_apart {
            stderr = Some(OutputPipe::new(Stream::Stderr, flood_size)?);
        }
        let mut write_order = None;
        if keeps_order && let Some(stderr) = &stderr {
            let readers = [stdout.ends.reader(), stderr.ends.reader()];
            write_order = Some(WriteOrder::new(readers).map_err(no_pipe)?);
        }
        Ok(Self {
            stdout,
            stderr,
            write_order,
            reads_stderr_first: false,
            may_pause: may_pause && !keeps_order,
            paused_until: None,
        })
    }

    /// Reads both streams from `terminal` from now on.
    pub(super) fn replace_with(&mut self, terminal: Terminal) {
        self.stdout.ends = Ends::Terminal(Arc::new(terminal));
        self.stderr = None;
        self.write_order = None;
    }

    pub(super) fn terminal(&self) -> Option<Arc<Terminal>> {
        match &self.stdout.ends {
            Ends::Terminal(terminal) => Some(Arc::clone(terminal)),
            Ends::Pipe(..) => None,
        }
    }

    pub(super) fn bytes_read(&self) -> usize {
        let stderr = self.stderr.as_ref().map_or(0, |pipe| pipe.bytes_read);
        self.stdout.bytes_read.saturating_add(stderr)
    }

    /// The program's standard output, and its standard error if that is another pipe.
    pub(super) fn program_ends(&self) -> (BorrowedFd<'_>, Option<BorrowedFd<'_>>) {
        let stderr = self.stderr.as_ref().map(|pipe| pipe.ends.writer());
        (self.stdout.ends.writer(), stderr)
    }

    /// Keeps a read from waiting, as it would if the program had taken its own output first.
    pub(super) fn set_nonblocking(&self) -> Result<(), Error> {
        os::set_nonblocking(self.stdout.ends.reader()).map_err(no_pipe)?;
        if let Some(stderr) = &self.stderr {
            os::set_nonblocking(stderr.ends.reader()).map_err(no_pipe)?;
        }
        Ok(())
    }

    /// What to wait for before a [`read`](Self::read), and when to stop waiting for a pause's end.
    pub(super) fn interests(&self) -> ([Interest<'_>; 2], Option<Instant>) {
        if self.paused_until.is_some() {
            return ([Interest::Nothing; 2], self.paused_until);
        }
        let stderr = match &self.stderr {
            Some(stderr) => Interest::Read(stderr.ends.reader()),
            None => Interest::Nothing,
        };
        ([Interest::Read(self.stdout.ends.reader()), stderr], None)
    }

    /// Reads once from each pipe whose [interest](Self::interests) is `ready`. If the pipes must stay
    /// in order, it reads only the one that was written to first.
    pub(super) fn read(
        &mut self,
        mut ready: [bool; 2],
        collector: &mut Collector,
        hooks: &mut dyn Hooks,
    ) {
        if os::is_past(self.paused_until) {
            self.paused_until = None;
        }
        if ready == [false; 2] {
            return;
        }
        if let Some(oldest) = self.oldest_write() {
            ready = [false; 2];
            ready[oldest] = true;
        }
        let mut has_emptied_a_flood = false;
        let mut must_go_on = false;
        for pipe in self.pipes() {
            if !ready[pipe.stream as usize] {
                continue;
            }
            let count = pipe.read(READ_SIZE, collector, hooks);
            if pipe.is_wide && count < READ_SIZE {
                has_emptied_a_flood = true;
            } else {
                must_go_on = true;
            }
        }
        if self.may_pause && has_emptied_a_flood && !must_go_on {
            self.paused_until = Some(Instant::now() + FLOOD_PAUSE);
        }
    }

    /// Notes how much is in the pipes now that the program has ended. No more than that is read,
    /// since a process that has escaped may write on for ever.
    pub(super) fn measure_remainder(&mut self) {
        self.reads_stderr_first = self.oldest_write() == Some(Stream::Stderr as usize);
        for pipe in self.pipes() {
            pipe.remainder = match pipe.ends {
                Ends::Pipe(..) => os::unread_bytes(pipe.ends.reader()),
                // A terminal counts only a part of what it holds, so it is read until it is empty.
                Ends::Terminal(_) => TERMINAL_REMAINDER,
            };
        }
    }

    /// Reads a piece of the remainder, and says whether there was any.
    pub(super) fn read_remainder(
        &mut self,
        collector: &mut Collector,
        hooks: &mut dyn Hooks,
    ) -> bool {
        let Some(pipe) = self.pipes().find(|pipe| pipe.remainder > 0) else {
            return false;
        };
        match pipe.read(pipe.remainder.min(READ_SIZE), collector, hooks) {
            0 => pipe.remainder = 0,
            count => pipe.remainder -= count,
        }
        true
    }

    fn oldest_write(&self) -> Option<usize> {
        self.write_order.as_ref()?.next()
    }

    /// The pipes, in the order in which to read them.
    fn pipes(&mut self) -> impl Iterator<Item = &mut OutputPipe> {
        let mut pipes = [Some(&mut self.stdout), self.stderr.as_mut()];
        if self.reads_stderr_first {
            pipes.reverse();
        }
        pipes.into_iter().flatten()
    }
}

/// One pipe. The program's end stays open in this process too: nothing waits for end of file, and
/// its coming would only wake the reader for nothing.
struct OutputPipe {
    stream: Stream,
    ends: Ends,
    bytes_read: usize,
    /// The pipe is widened to this many bytes once it has carried as many.
    flood_size: usize,
    is_wide: bool,
    remainder: usize,
}

enum Ends {
    Pipe(PipeReader, PipeWriter),
    Terminal(Arc<Terminal>),
}

impl Ends {
    fn reader(&self) -> BorrowedFd<'_> {
        match self {
            Self::Pipe(reader, _) => reader.as_fd(),
            Self::Terminal(terminal) => terminal.runner_end.as_fd(),
        }
    }

    fn writer(&self) -> BorrowedFd<'_> {
        match self {
            Self::Pipe(_, writer) => writer.as_fd(),
            Self::Terminal(terminal) => terminal.program_end.as_fd(),
        }
    }
}

impl OutputPipe {
    fn new(stream: Stream, flood_size: usize) -> Result<Self, Error> {
        let (reader, writer) = io::pipe().map_err(no_pipe)?;
        Ok(Self {
            stream,
            ends: Ends::Pipe(reader, writer),
            bytes_read: 0,
            flood_size,
            is_wide: false,
            remainder: 0,
        })
    }

    /// Passes up to `most` bytes to `collector`, and returns how many.
    fn read(&mut self, most: usize, collector: &mut Collector, hooks: &mut dyn Hooks) -> usize {
        let count = with_buffer(|buffer| {
            let count = os::read_what_is_there(self.ends.reader(), &mut buffer[..most]);
            if count > 0 {
                collector.push(self.stream, &buffer[..count], hooks);
            }
            count
        });
        let before = self.bytes_read;
        self.bytes_read = before.saturating_add(count);
        if before < self.flood_size && self.bytes_read >= self.flood_size {
            // A refusal costs only speed.
            self.is_wide = os::resize_pipe(self.ends.reader(), self.flood_size).is_ok();
        }
        count
    }
}

/// Lends `work` the buffer that this thread keeps for reading.
///
/// The buffer starts on a page, as a pipe's data does. Some AMD processors copy at less than half
/// their speed to an address that is a few bytes past that, which is where the allocator puts it.
fn with_buffer<T>(work: impl FnOnce(&mut [u8]) -> T) -> T {
    const PAGE_BYTES: usize = 4096;
    thread_local!(static SPARE: Cell<Option<Box<[u8]>>> = const { Cell::new(None) });
    // The buffer is taken out, since a hook may run a command of its own.
    let mut buffer = match SPARE.try_with(Cell::take) {
        Ok(Some(buffer)) => buffer,
        _ => vec![0; READ_SIZE + PAGE_BYTES].into(),
    };
    let address = buffer.as_ptr().addr();
    let padding = address.next_multiple_of(PAGE_BYTES) - address;
    let result = work(&mut buffer[padding..][..READ_SIZE]);
    let _ = SPARE.try_with(|spare| spare.set(Some(buffer)));
    result
}
