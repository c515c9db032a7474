//! The runner's side: it starts a script's process, answers its requests and ends it.
//!
//! A fault in the engine could let a script take over its process. So the runner trusts nothing that
//! comes from there: it counts tool calls and memory itself, and bounds all that it reads.

mod arguments;
mod connection;
mod requests;

use std::borrow::Cow;
use std::time::Instant;

use limits_core::internal::fixed::js::{
    FRAME_SIZE, LARGEST_STACK, STACK_BASE, STACK_MARGIN, UNCOUNTED_MEMORY,
};
use limits_core::internal::{Allowance, Reservation};
use limits_core::{Budget, Cancel, Limits};
use serde_json::{Map, Value};
use toolbound_exec::internal::{Worker, WorkerRoom};

use crate::failure::Failure;
use connection::Connection;
use requests::Requests;

/// What a script can ask of the program that runs it.
pub trait Host {
    /// Starts a tool without waiting for it. `size` is the memory that `arguments` take.
    fn start_tool(&mut self, id: u32, name: &str, arguments: Map<String, Value>, size: usize);

    /// The next tool to end. `None` comes by `until`, once the script is cancelled, or sooner.
    ///
    /// # Errors
    /// To end the script.
    fn wait(&mut self, until: Option<Instant>) -> Result<Option<(u32, ToolReply)>, Stop>;

    /// The tools that the script may call.
    fn tool_names(&mut self) -> Vec<String>;

    /// Calls one of the script's `functions`.
    ///
    /// # Errors
    /// The message is thrown in the script.
    fn call_function(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value, String>;

    /// Takes the next piece of the script's output.
    fn printed(&mut self, text: &str);

    /// Called before each wait for the script. Returns a time by which to be called again.
    fn still_running(&mut self) -> Option<Instant>;

    /// Asked when the deadline passes. The script goes on if it gets a later one.
    fn extend_deadline(&mut self) -> Option<Budget<Instant>>;
}

/// How a tool call ended.
#[derive(Debug)]
pub struct ToolReply {
    /// `Ok` holds the fields of the result besides its streams. `Err` holds those of the error for a
    /// tool that did not run, with `kind` and `message`.
    pub fields: Result<Value, Value>,
    /// All of the tool's standard output.
    pub stdout: Vec<u8>,
    /// All of its standard error.
    pub stderr: Vec<u8>,
    /// Counts the streams against the script's memory until they have been handed over.
    pub memory: Option<Reservation>,
}

/// Why a script did not complete.
#[derive(Debug)]
pub enum Stop {
    /// It has no process, so nothing ran.
    NotStarted(toolbound_exec::Error),
    /// It used up its time.
    TimedOut {
        /// What kept it going, if that is not plain.
        hint: Option<&'static str>,
    },
    /// Its caller stopped it.
    Cancelled,
    /// It threw, passed a limit or lost its process.
    Failed(Box<Failure>),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

/// One run of a script.
#[derive(Debug)]
pub struct Script<'a> {
    /// The text of the script.
    pub source: &'a str,
    /// Its limits, apart from time.
    pub limits: &'a Limits,
    /// The names of the host's functions, which become globals.
    pub functions: Vec<&'a str>,
    /// What the script's memory is counted against.
    pub memory: Allowance,
    /// When it is killed.
    pub deadline: Option<Instant>,
    /// Lets another thread end it.
    pub cancel: &'a Cancel,
    /// Whether to stop once the script has been compiled.
    pub only_compile: bool,
}

impl Script<'_> {
    /// Runs the script to its end. Its process is gone when this returns.
    ///
    /// # Errors
    /// If the script does not complete.
    pub fn run(&self, host: &mut dyn Host) -> Result<(), Stop> {
        let source = with_plain_line_ends(self.source);
        if let Some(offset) = source.find('\0') {
            return Err(Failure::null_character(&source, offset).into());
        }
        let (worker, socket) = Worker::start(self.room(), self.limits).map_err(Stop::NotStarted)?;
        let connection = Connection::new(socket, host, self.deadline, self.cancel);
        let mut requests = Requests::new(self, &source, connection);

        let outcome = requests.serve();
        // The memory stays counted until the process is gone.
        let ending = worker.end();
        requests.finish();
        match (outcome, ending) {
            (Some(outcome), _) => outcome,
            (None, Ok(ending)) => Err(Failure::crash(ending).into()),
            (None, Err(error)) => Err(Stop::NotStarted(error)),
        }
    }

    fn room(&self) -> WorkerRoom {
        let memory = self.limits.max_memory();
        let frames = self.limits.max_frames().saturating_mul(FRAME_SIZE);
        let stack = frames.min(memory / 2).min(LARGEST_STACK) + STACK_BASE + STACK_MARGIN;
        WorkerRoom {
            heap: memory.saturating_add(memory / 2 + UNCOUNTED_MEMORY) as u64,
            stack: stack as u64,
        }
    }
}

/// JavaScript reads CR and CRLF as LF, even in a template, but QuickJS does not count a CR as a line.
fn with_plain_line_ends(source: &str) -> Cow<'_, str> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    if source.contains('\r') {
        source.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        source.into()
    }
}
