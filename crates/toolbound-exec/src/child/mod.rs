//! A running program, and the loop that reads its output and sees it to its end.
//!
//! A [`Child`] has two halves. `Outputs` holds the pipes that the program writes to, and passes
//! what it reads to a `Collector`. A `Monitor` holds the program itself: it watches the deadline
//! and the cancel, stops the program when one of them comes, and learns how the program ended.
//!
//! The loop is [`Child::take_turn`]. A turn waits until something is ready, reads once from each
//! pipe that has data, and lets the monitor act. No turn reads twice from a pipe, so no flood can
//! keep the monitor from its deadline. Once the program and its descendants have ended, further
//! turns read what is left in the pipes, and the last one makes the [`Outcome`].
//!
//! [`Command::run`] takes turns without a break, so its monitor is on the calling thread. The owner
//! of a spawned child may not call for hours, so that monitor is on a thread of its own, the
//! `Watcher`. Input and output never pass through that thread.

mod input;
mod monitor;
mod outputs;
mod watcher;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::input::Input;
pub(crate) use self::input::InputPipe;
pub(crate) use self::monitor::End;
use self::monitor::{Monitor, StopConditions};
use self::outputs::Outputs;
use self::watcher::Watcher;
use crate::capture::Collector;
use crate::launch::{Descriptors, Launch};
use crate::os::{self, Interest, Terminal};
use crate::{Command, Error, ErrorKind, Hooks, Outcome, Output};

/// A running program that can be written to, read from and stopped.
///
/// It has the limits, the masking and the sandbox of [`Command::run`]. The time budget and the
/// cancel end the program whether or not anyone is reading. Output that is not read stays in its
/// pipe, and the program waits when the pipe is full.
///
/// Dropping a child stops the program, and waits up to `kill_wait` for its descendants to end.
///
/// ```standalone_crate
/// use std::time::Duration;
/// use toolbound_exec::{Capture, Command, Event, Limits};
///
/// fn main() -> Result<(), Box<dyn std::error::Error>> {
///     toolbound_exec::init();
///     let timeout = Duration::from_secs(20);
///
///     let mut child = Command::new("/bin/sh", &Limits::default())
///         .args(["-c", "printf 'Name? '; read name; echo \"Hello, $name\""])
///         .capture(Capture::Window)
///         .spawn()?;
///     let mut input = child.take_input().ok_or("the input was taken")?;
///
///     assert!(matches!(child.read(timeout)?, Event::Text(prompt) if prompt == "Name? "));
///     assert_eq!(input.write(b"Ada\n", timeout)?, 4);
///     assert!(matches!(child.read(timeout)?, Event::Text(line) if line == "Hello, Ada\n"));
///     assert!(matches!(child.read(timeout)?, Event::Ended(outcome) if outcome.success()));
///     Ok(())
/// }
/// ```
#[must_use = "dropping a child stops its program"]
pub struct Child {
    state: State,
    outputs: Outputs,
    collector: Collector,
    input: Option<Input>,
    /// What one turn has read and [`read`](Self::read) has not given out yet.
    events: VecDeque<Event>,
    /// The answer to every later [`read`](Self::read), once there is one.
    result: Option<Result<Outcome, Error>>,
}

/// What [`Child::read`] found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// More cleaned and masked text, under [`Capture::Window`](crate::Capture::Window).
    ///
    /// It may end in an unfinished line, such as a prompt. If the program then redraws that line,
    /// the new version starts a line of its own.
    Text(String),
    /// More of the standard output, masked, under [`Capture::Full`](crate::Capture::Full).
    Stdout(Vec<u8>),
    /// More of the standard error, masked, under [`Capture::Full`](crate::Capture::Full).
    Stderr(Vec<u8>),
    /// Nothing came in the time given.
    Quiet,
    /// The program and its descendants have ended, and all of the output has been read.
    ///
    /// The outcome has the window of the whole text. Under full capture its streams are empty:
    /// nothing is kept once it has been read, so `max_capture` does not apply.
    Ended(Outcome),
}

enum State {
    Monitored(Monitor),
    Watched(Watcher),
    /// The program has ended, and the rest of its output is being read.
    Draining(End),
}

/// Which thread a child's monitor is on.
#[derive(Clone, Copy, PartialEq)]
enum MonitorThread {
    Caller,
    Watcher,
}

impl Child {
    /// The program's standard input, the first time that this is called.
    ///
    /// It can be moved to another thread. The program sees the end of its input only when this
    /// has been taken and dropped.
    pub fn take_input(&mut self) -> Option<Input> {
        self.input.take()
    }

    /// Waits up to `timeout` for more output, or for the end. With zero it does not wait.
    ///
    /// # Errors
    /// If the system will no longer say how the program is doing. The program is then stopped.
    pub fn read(&mut self, timeout: Duration) -> Result<Event, Error> {
        let until = Instant::now().checked_add(timeout);
        let mut has_time = true;
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            if let Some(result) = &self.result {
                return result.clone().map(Event::Ended);
            }
            // Draining never waits, so it goes on even when the time is up.
            if !has_time && !matches!(self.state, State::Draining(_)) {
                return Ok(Event::Quiet);
            }
            self.queue_events(until);
            has_time = !os::is_past(until);
        }
    }

    /// Starts to end the program and its descendants, as a cancel does, and returns at once.
    ///
    /// Go on reading to get the last of the output and the outcome.
    pub fn stop(&mut self) {
        match &mut self.state {
            State::Monitored(monitor) => monitor.stop(),
            State::Watched(watcher) => watcher.stop(),
            State::Draining(_) => {}
        }
    }

    pub(crate) fn spawn(command: &Command<'_>) -> Result<Self, Error> {
        if !command.stdin.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidCommand,
                "a spawned program cannot be given `stdin` beforehand; write to `Child::take_input`",
            ));
        }
        let pipe = InputPipe::new()?;
        let mut child = Self::start(command, Some(&pipe), MonitorThread::Watcher, &mut ())?;
        child.collector.lift_max_capture();
        child.input = Some(match &child.state {
            State::Watched(watcher) => Input::new(pipe, watcher.end_signal()),
            _ => Input::closed(),
        });
        Ok(child)
    }

    /// Starts a child whose limits hold only as long as this thread takes its turns.
    pub(crate) fn start_on_this_thread(
        command: &Command<'_>,
        input: Option<&InputPipe>,
        hooks: &mut dyn Hooks,
    ) -> Result<Self, Error> {
        Self::start(command, input, MonitorThread::Caller, hooks)
    }

    fn start(
        command: &Command<'_>,
        input: Option<&InputPipe>,
        thread: MonitorThread,
        hooks: &mut dyn Hooks,
    ) -> Result<Self, Error> {
        let mut conditions = StopConditions::new(command);
        let launch = Launch::new(command)?;
        // A pause would delay the answers of a program that is being talked to.
        let may_pause = thread == MonitorThread::Caller && command.input_queue.is_none();
        let outputs = Outputs::new(command, may_pause)?;
        let (stdout, stderr) = outputs.program_ends();
        let descriptors = Descriptors {
            stdin: input.map(InputPipe::program_end),
            stdout,
            stderr,
            program: command.program_file,
        };
        let limits = &command.limits;
        let state = if conditions.check(Instant::now(), hooks) {
            State::Draining(conditions.end(None))
        } else if thread == MonitorThread::Caller {
            State::Monitored(Monitor::start(&launch, descriptors, limits, conditions)?)
        } else {
            State::Watched(Watcher::start(launch, descriptors, limits, conditions)?)
        };
        // The rest is done while the program starts, and so adds nothing to the time of a call.
        outputs.set_nonblocking()?;
        let mut child = Self {
            state,
            outputs,
            collector: Collector::new(command),
            input: None,
            events: VecDeque::new(),
            result: None,
        };
        child.adopt_terminal();
        Ok(child)
    }

    /// Reads from the program's terminal, if that has just come.
    fn adopt_terminal(&mut self) {
        if let State::Monitored(monitor) = &mut self.state
            && let Some(terminal) = monitor.take_terminal()
        {
            self.outputs.replace_with(terminal);
        }
    }

    /// The program's terminal, once it has started on one.
    pub(crate) fn terminal(&self) -> Option<Arc<Terminal>> {
        self.outputs.terminal()
    }

    /// Sends SIGINT to the program's process group.
    pub(crate) fn interrupt(&mut self) {
        if let State::Monitored(monitor) = &mut self.state {
            monitor.interrupt();
        }
    }

    pub(crate) fn bytes_read(&self) -> usize {
        self.outputs.bytes_read()
    }

    /// Whether the unfinished line has taken the place of an earlier version, or is about to.
    pub(crate) fn is_redrawing(&self) -> bool {
        self.collector.is_redrawing()
    }

    pub(crate) fn release_unfinished_line(&mut self, hooks: &mut dyn Hooks) {
        self.collector.release_unfinished_line(hooks);
    }

    /// Takes one turn of the loop, and returns the outcome if it was the last.
    ///
    /// The turn stops waiting at `until`, or as soon as one of `others` is ready.
    pub(crate) fn take_turn(
        &mut self,
        others: [Interest<'_>; 2],
        until: Option<Instant>,
        hooks: &mut dyn Hooks,
    ) -> Result<Option<Outcome>, Error> {
        let ([end, cancel], alarm) = match &self.state {
            State::Monitored(monitor) => (monitor.interests(), monitor.alarm()),
            State::Watched(watcher) => ([watcher.interest(), Interest::Nothing], None),
            State::Draining(end) => {
                if self.outputs.read_remainder(&mut self.collector, hooks) {
                    return Ok(None);
                }
                return Ok(Some(self.collector.finish(end, hooks)));
            }
        };
        let ([first, second], pause_ends) = self.outputs.interests();
        let until = [until, alarm, pause_ends].into_iter().flatten().min();
        let interests = [end, cancel, first, second, others[0], others[1]];
        let [has_news, is_woken, first, second, ..] =
            os::wait(interests, until).map_err(cannot_watch)?;

        self.outputs
            .read([first, second], &mut self.collector, hooks);
        if self.collector.is_too_large() {
            self.stop();
        }

        let end = match &mut self.state {
            State::Monitored(monitor) => monitor.advance([has_news, is_woken], hooks)?,
            State::Watched(watcher) if has_news => Some(watcher.finish()?),
            _ => None,
        };
        self.adopt_terminal();
        if let Some(end) = end {
            self.state = State::Draining(end);
            self.outputs.measure_remainder();
        }
        Ok(None)
    }

    /// Takes a turn, and moves all that it has read to `events`.
    fn queue_events(&mut self, until: Option<Instant>) {
        let mut text = NewText(String::new());
        let mut result = self
            .take_turn([Interest::Nothing; 2], until, &mut text)
            .transpose();
        let [stdout, stderr] = match &mut result {
            Some(Ok(Outcome {
                output: Output::Full { stdout, stderr },
                ..
            })) => [std::mem::take(stdout), std::mem::take(stderr)],
            _ => self.collector.take_streams(),
        };
        self.collector.release_unfinished_line(&mut text);

        if !text.0.is_empty() {
            self.events.push_back(Event::Text(text.0));
        }
        if !stdout.is_empty() {
            self.events.push_back(Event::Stdout(stdout));
        }
        if !stderr.is_empty() {
            self.events.push_back(Event::Stderr(stderr));
        }
        if matches!(result, Some(Err(_))) {
            self.stop();
        }
        self.result = result;
    }
}

/// Leaves out the output.
impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child")
            .field("has_ended", &self.result.is_some())
            .finish_non_exhaustive()
    }
}

/// Gathers the text of one turn.
struct NewText(String);

impl Hooks for NewText {
    fn text(&mut self, text: &str) {
        self.0.push_str(text);
    }
}

fn cannot_watch(cause: std::io::Error) -> Error {
    Error::system("watch the program", cause)
}

fn no_pipe(cause: std::io::Error) -> Error {
    Error::system("make pipes for the program", cause)
}
