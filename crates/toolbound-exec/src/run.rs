//! The one loop that feeds a program, drains it, and watches its end, its deadline and its cancel.

use std::cell::Cell;
use std::io::{self, ErrorKind::Interrupted, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::internal::on_cancel;
use limits_core::{Budget, Cancel};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::capture::Collector;
use crate::launch::{Descriptors, Launch, Report, Running};
use crate::{Capture, Command, Containment, Ending, Error, Hooks, Outcome, os};

/// Several times the usual window, so most of a flood is never copied into it, yet small enough to
/// stay in the processor's cache.
const READ_SIZE: usize = 256 << 10;

// An output pipe's token is its stream's number, 0 or 1.
const INPUT: Token = Token(2);
const END: Token = Token(3);
const CANCEL: Token = Token(4);

pub(crate) fn run(command: &Command<'_>, hooks: &mut dyn Hooks) -> Result<Outcome, Error> {
    let began = Instant::now();
    let launch = Launch::new(command)?;
    let mut call = Call {
        command,
        hooks,
        collector: Collector::new(command),
        start: command.counted_from.unwrap_or(began),
        budget: command.timeout,
        stopped_for: None,
    };
    call.check_limits(began);
    let report = match call.stopped_for {
        Some(_) => None,
        None => Some(Reactor::with(|reactor| call.execute(&launch, reactor))?),
    };
    let own_ending = report.and_then(|report| report.own_ending);
    // A program is only stopped for a reason, so one of the two is there.
    let ending = own_ending.or(call.stopped_for).unwrap_or(Ending::Cancelled);
    let budget = call.budget.limit().unwrap_or_default();
    Ok(Outcome {
        duration: began.elapsed(),
        leftovers: report.map_or(0, |report| report.leftovers),
        containment: report.map(|report| report.containment),
        ..call.collector.finish(ending, budget, call.hooks)
    })
}

struct Call<'a> {
    command: &'a Command<'a>,
    hooks: &'a mut dyn Hooks,
    collector: Collector,
    start: Instant,
    budget: Budget<Duration>,
    stopped_for: Option<Ending>,
}

/// How far the ending of a program has got.
#[derive(Clone, Copy)]
enum Phase {
    Running,
    Terminating { since: Instant },
    Killing { since: Instant },
}

impl Call<'_> {
    fn execute(&mut self, launch: &Launch, reactor: &mut Reactor) -> Result<Report, Error> {
        let no_pipe = |cause| Error::system("make pipes for the program", cause);
        let mut input = Input::new(&self.command.stdin, reactor).map_err(no_pipe)?;
        let streams = if self.command.capture == Capture::Full {
            2
        } else {
            1
        };
        let outputs = (0..streams).map(|stream| OutputPipe::new(stream, reactor));
        let mut outputs = outputs.collect::<io::Result<Vec<_>>>().map_err(no_pipe)?;
        let _subscription = self.command.cancel.as_ref().map(|cancel| {
            let waker = Arc::clone(&reactor.waker);
            on_cancel(cancel, move || drop(waker.wake()))
        });

        let (stdout, stderr) = (&outputs[0].writer, &outputs[streams - 1].writer);
        let descriptors = Descriptors {
            stdio: [
                input.program_end().map_err(no_pipe)?,
                stdout.as_fd(),
                stderr.as_fd(),
            ],
            program: self.command.program_file,
        };
        let mut program = os::start(launch, descriptors, &self.command.limits)?;
        reactor
            .watch(program.descriptor(), END, Interest::READABLE)
            .map_err(no_watch)?;
        let report = self.follow(&mut *program, &mut input, &mut outputs, reactor);
        // A supervisor's socket outlives this call, and may next be used on another thread.
        reactor.forget(program.descriptor());
        drop(program);

        // Whoever escaped containment may write on for ever, so take only what is there now.
        for output in &mut outputs {
            let mut unread = os::unread_bytes(output.reader.as_fd());
            while unread > 0 {
                let count = self.read(output, &mut reactor.buffer);
                unread = if count == 0 {
                    0
                } else {
                    unread.saturating_sub(count)
                };
            }
        }
        report
    }

    /// Each turn reads and writes at most once a pipe, so no flood can starve the deadline.
    fn follow(
        &mut self,
        program: &mut dyn Running,
        input: &mut Input<'_>,
        outputs: &mut [OutputPipe],
        reactor: &mut Reactor,
    ) -> Result<Report, Error> {
        let limits = &self.command.limits;
        let mut phase = Phase::Running;
        let mut now = Instant::now();
        loop {
            let alarm = match phase {
                Phase::Running => self.budget.deadline_from(self.start),
                Phase::Terminating { since } => Some(since + limits.kill_grace()),
                Phase::Killing { since } => Some(since + limits.kill_wait()),
            };
            let has_work = input.ready || outputs.iter().any(|output| output.ready);
            let wait = if has_work { Some(now) } else { alarm };
            reactor
                .wait(wait.map(|until| until.saturating_duration_since(now)))
                .map_err(no_watch)?;

            let mut may_have_ended = false;
            for event in &reactor.events {
                match event.token() {
                    INPUT => input.ready = true,
                    END => may_have_ended = true,
                    Token(stream) => outputs
                        .get_mut(stream)
                        .into_iter()
                        .for_each(|output| output.ready = true),
                }
            }
            if may_have_ended && let Some(report) = program.try_finish()? {
                return Ok(report);
            }
            input.write();
            for output in outputs.iter_mut().filter(|output| output.ready) {
                self.read(output, &mut reactor.buffer);
            }

            now = Instant::now();
            self.check_limits(now);
            let is_due = alarm.is_some_and(|alarm| now >= alarm);
            match phase {
                Phase::Running if self.stopped_for.is_some() => {
                    program.stop();
                    phase = Phase::Terminating { since: now };
                }
                Phase::Terminating { since } if is_due => {
                    program.force();
                    phase = Phase::Killing { since };
                }
                Phase::Killing { .. } if is_due => {
                    let containment = Containment::Incomplete;
                    let gave_up = Report {
                        own_ending: None,
                        leftovers: 0,
                        containment,
                    };
                    return Ok(program.try_finish()?.unwrap_or(gave_up));
                }
                _ => {}
            }
        }
    }

    fn read(&mut self, output: &mut OutputPipe, buffer: &mut [u8]) -> usize {
        let count = output.read(buffer);
        if count > 0
            && self
                .collector
                .push(output.stream, &buffer[..count], self.hooks)
                .is_err()
        {
            self.stopped_for.get_or_insert(Ending::OutputTooLarge);
        }
        count
    }

    fn check_limits(&mut self, now: Instant) {
        if self.stopped_for.is_some() {
            return;
        }
        let start = self.start;
        let is_spent =
            |budget: Budget<Duration>| budget.deadline_from(start).is_some_and(|end| now >= end);
        if self
            .command
            .cancel
            .as_ref()
            .is_some_and(Cancel::is_cancelled)
        {
            self.stopped_for = Some(Ending::Cancelled);
        } else if is_spent(self.budget) {
            self.budget = self
                .hooks
                .deadline_passed()
                .map_or(self.budget, |new| new.max(self.budget));
            self.stopped_for = is_spent(self.budget).then_some(Ending::TimedOut);
        }
    }
}

fn no_watch(cause: io::Error) -> Error {
    Error::system("watch the program", cause)
}

/// What a thread keeps from one run to the next.
struct Reactor {
    poll: Poll,
    events: Events,
    waker: Arc<Waker>,
    buffer: Box<[u8]>,
}

impl Reactor {
    fn with<T>(work: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        thread_local!(static SPARE: Cell<Option<Reactor>> = const { Cell::new(None) });
        // Taken out, since a hook may run a command of its own. Gone if the thread is ending.
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut reactor = spare.map_or_else(Self::new, Ok).map_err(no_watch)?;
        let result = work(&mut reactor);
        let _ = SPARE.try_with(|spare| spare.set(Some(reactor)));
        result
    }

    fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            waker: Arc::new(Waker::new(poll.registry(), CANCEL)?),
            poll,
            events: Events::with_capacity(CANCEL.0 + 1),
            buffer: vec![0; READ_SIZE].into(),
        })
    }

    fn watch(
        &self,
        descriptor: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        self.poll
            .registry()
            .register(&mut SourceFd(&descriptor.as_raw_fd()), token, interest)
    }

    fn forget(&self, descriptor: BorrowedFd<'_>) {
        let _ = self
            .poll
            .registry()
            .deregister(&mut SourceFd(&descriptor.as_raw_fd()));
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == Interrupted => Ok(()),
            result => result,
        }
    }
}

/// One stream of output. The program's end stays open here too: nothing waits for end of file,
/// and its closing would only wake this thread for nothing.
struct OutputPipe {
    stream: usize,
    reader: PipeReader,
    writer: PipeWriter,
    /// Events come only when a pipe gains data, so one that was left unemptied is remembered.
    ready: bool,
    total: usize,
}

impl OutputPipe {
    fn new(stream: usize, reactor: &Reactor) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        os::set_nonblocking(reader.as_fd())?;
        reactor.watch(reader.as_fd(), Token(stream), Interest::READABLE)?;
        Ok(Self {
            stream,
            reader,
            writer,
            ready: false,
            total: 0,
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> usize {
        let count = self.reader.read(buffer).unwrap_or(0);
        self.ready = count == buffer.len();
        let before = self.total;
        self.total = before.saturating_add(count);
        if (before..self.total).contains(&os::FLOOD_PIPE_SIZE) {
            os::widen_pipe(self.reader.as_fd());
        }
        count
    }
}

/// The program's input. Its end stays open here too, so a program that quits early is no error
/// and raises no SIGPIPE.
struct Input<'a> {
    reader: Option<PipeReader>,
    writer: Option<PipeWriter>,
    unsent: &'a [u8],
    ready: bool,
}

impl<'a> Input<'a> {
    fn new(unsent: &'a [u8], reactor: &Reactor) -> io::Result<Self> {
        let (reader, writer) = (!unsent.is_empty()).then(io::pipe).transpose()?.unzip();
        if let Some(writer) = &writer {
            os::set_nonblocking(writer.as_fd())?;
            reactor.watch(writer.as_fd(), INPUT, Interest::WRITABLE)?;
        }
        Ok(Self {
            reader,
            writer,
            unsent,
            ready: false,
        })
    }

    fn program_end(&self) -> io::Result<BorrowedFd<'_>> {
        self.reader
            .as_ref()
            .map_or_else(|| os::null_device(), |reader| Ok(reader.as_fd()))
    }

    fn write(&mut self) {
        let writer = self.writer.as_mut().filter(|_| self.ready);
        let count = writer
            .and_then(|writer| writer.write(self.unsent).ok())
            .unwrap_or(0);
        self.ready = count > 0;
        self.unsent = &self.unsent[count..];
        if self.unsent.is_empty() {
            self.writer = None;
        }
    }
}
