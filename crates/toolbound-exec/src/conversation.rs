//! Runs a program to its end on the calling thread, while other threads send it input.
//!
//! They put the input in an [`InputQueue`], which wakes the run. Between two turns of the child's
//! loop, the run passes on as much as the program takes. So no sender ever waits for the program.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use limits_core::internal::fixed::exec::{REDRAW_WAIT, TYPED_LINE_BYTES};

use crate::child::InputPipe;
use crate::os::{self, Interest, Terminal, Wakeup};
use crate::{Child, Command, Error, Hooks, Outcome};

/// What has been sent to a program and has not been passed on yet.
pub struct InputQueue {
    is_terminal: bool,
    capacity: usize,
    unsent: Mutex<Unsent>,
    wakeup: Wakeup,
}

/// One message for a program. Its parts take effect in the order of the fields.
#[derive(Debug, Clone, Copy, Default)]
pub struct Message<'a> {
    /// Ctrl-C. It also drops the earlier input that is still queued.
    pub interrupt: bool,
    /// Passed on exactly.
    pub text: &'a [u8],
    /// Closes a pipe, and is Ctrl-D on a terminal.
    pub end_of_input: bool,
}

/// Why no part of a [`Message`] was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SendError {
    /// The queue has no room for the text.
    Full,
    /// The program's pipe has been closed.
    Closed,
}

#[derive(Default)]
struct Unsent {
    interrupt: bool,
    text: VecDeque<u8>,
    /// For each end of input, how many bytes had been queued before it since the start.
    ends: VecDeque<u64>,
    /// How many bytes have left `text` since the start.
    passed: u64,
    is_closed: bool,
}

impl InputQueue {
    /// A queue of up to `capacity` bytes, for a program on a terminal or on pipes.
    ///
    /// # Errors
    /// If this process has run out of descriptors.
    pub fn new(is_terminal: bool, capacity: usize) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            is_terminal,
            capacity,
            unsent: Mutex::default(),
            wakeup: Wakeup::new()?,
        }))
    }

    /// Whether the program gets a terminal.
    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// Queues `message`, and returns at once.
    ///
    /// # Errors
    /// If the message cannot be taken whole.
    pub fn send(&self, message: Message<'_>) -> Result<(), SendError> {
        let mut unsent = self.unsent();
        if unsent.is_closed && !message.text.is_empty() {
            return Err(SendError::Closed);
        }
        let size = message.text.len() + usize::from(message.end_of_input);
        let mut queued = unsent.text.len() + unsent.ends.len();
        if message.interrupt {
            queued = 0;
        }
        if size > 0 && queued + size > self.capacity {
            return Err(SendError::Full);
        }

        if message.interrupt {
            unsent.interrupt = true;
            unsent.text.clear();
            unsent.ends.clear();
        }
        unsent.text.extend(message.text);
        if message.end_of_input && self.is_terminal {
            let position = unsent.passed + unsent.text.len() as u64;
            unsent.ends.push_back(position);
        } else if message.end_of_input {
            unsent.is_closed = true;
        }
        drop(unsent);
        self.wakeup.wake();
        Ok(())
    }

    fn unsent(&self) -> MutexGuard<'_, Unsent> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for InputQueue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("InputQueue").finish_non_exhaustive()
    }
}

impl Unsent {
    /// The start of the text, up to the next end of input at most.
    fn next_text(&self) -> &[u8] {
        let (start, _) = self.text.as_slices();
        match self.ends.front() {
            Some(&end) => &start[..start.len().min((end - self.passed) as usize)],
            None => start,
        }
    }

    fn consume(&mut self, count: usize) {
        self.text.drain(..count);
        self.passed += count as u64;
    }

    fn is_empty(&self) -> bool {
        !self.interrupt && self.text.is_empty() && self.ends.is_empty()
    }
}

/// Has `command` take its input from `queue`, and show a line before the line's end has come.
pub fn with_input_queue<'a>(mut command: Command<'a>, queue: &Arc<InputQueue>) -> Command<'a> {
    command.input_queue = Some(Arc::clone(queue));
    command
}

pub(crate) fn run(
    command: &Command<'_>,
    queue: &InputQueue,
    hooks: &mut dyn Hooks,
) -> Result<Outcome, Error> {
    let mut pipe = None;
    if !queue.is_terminal {
        pipe = Some(InputPipe::new()?);
    }
    let mut child = Child::start_on_this_thread(command, pipe.as_ref(), hooks)?;
    let mut keyboard = Keyboard::default();
    let mut last_output = (0, Instant::now());
    loop {
        queue.wakeup.clear();
        let mut unsent = queue.unsent();
        let terminal = child.terminal();
        match &terminal {
            Some(terminal) => keyboard.type_what_fits(terminal, &mut unsent),
            None if queue.is_terminal => {}
            None => feed_pipe(&mut pipe, &mut unsent, &mut child),
        }
        let room = match (&terminal, &pipe) {
            _ if unsent.is_empty() => Interest::Nothing,
            (Some(terminal), _) => Interest::Write(terminal.runner_end.as_fd()),
            (None, Some(pipe)) => pipe.interest(),
            (None, None) => Interest::Nothing,
        };
        drop(unsent);

        if child.bytes_read() != last_output.0 {
            last_output = (child.bytes_read(), Instant::now());
        }
        // A prompt is shown at once. A line that is being redrawn, such as a progress display, is
        // held back until it comes to rest, or else every version of it would be shown.
        let mut show_at = child.is_redrawing().then(|| last_output.1 + REDRAW_WAIT);
        if show_at.is_none() || os::is_past(show_at) {
            child.release_unfinished_line(hooks);
            show_at = None;
        }

        let until = [hooks.before_wait(), show_at].into_iter().flatten().min();
        if let Some(outcome) = child.take_turn([room, queue.wakeup.interest()], until, hooks)? {
            return Ok(outcome);
        }
    }
}

fn feed_pipe(pipe: &mut Option<InputPipe>, unsent: &mut Unsent, child: &mut Child) {
    if std::mem::take(&mut unsent.interrupt) {
        child.interrupt();
    }
    if let Some(open) = pipe
        && !unsent.text.is_empty()
    {
        unsent.consume(open.write_what_fits(unsent.next_text()));
    }
    if unsent.is_closed && unsent.text.is_empty() {
        *pipe = None;
    }
}

/// Types at a terminal.
///
/// A terminal that gives its program whole lines holds 4,095 bytes of one, and drops the rest without
/// a word. Ctrl-D in the middle of a line passes on what is there and adds nothing to it. So a long
/// line is typed with a Ctrl-D after each part, and only one at the start of a line ends the input.
#[derive(Default)]
struct Keyboard {
    /// Bytes of the current line that the terminal holds back from the program.
    held: usize,
}

impl Keyboard {
    fn type_what_fits(&mut self, terminal: &Terminal, unsent: &mut Unsent) {
        while !unsent.is_empty() && self.type_once(terminal, unsent) {}
    }

    /// Says whether the terminal took anything.
    fn type_once(&mut self, terminal: &Terminal, unsent: &mut Unsent) -> bool {
        let Ok(typing) = terminal.typing() else {
            return false;
        };
        let press = |key: u8| terminal.type_what_fits(&[key]) == 1;
        if !typing.is_by_lines {
            self.held = 0;
        }
        if unsent.interrupt {
            // Ctrl-C would otherwise wait behind input that the program is not reading.
            terminal.discard_input();
            self.held = 0;
            unsent.interrupt = !press(typing.interrupt);
            return !unsent.interrupt;
        }

        let text = unsent.next_text();
        if text.is_empty() || self.held >= TYPED_LINE_BYTES {
            if !press(typing.end_of_input) {
                return false;
            }
            if self.held == 0 {
                unsent.ends.pop_front();
            }
            self.held = 0;
            return true;
        }
        let part = &text[..text.len().min(TYPED_LINE_BYTES - self.held)];
        let count = terminal.type_what_fits(part);
        let ends_line = |&byte: &u8| byte == b'\n' || byte == b'\r' || byte == typing.end_of_input;
        self.held = match part[..count].iter().rposition(ends_line) {
            Some(position) => count - position - 1,
            None => self.held + count,
        };
        unsent.consume(count);
        count > 0
    }
}
