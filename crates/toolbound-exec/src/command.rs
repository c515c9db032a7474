//! The description of one run of a program.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::{Budget, Cancel, Lane, Limits};

use crate::conversation::{self, InputQueue};
use crate::environment::Variables;
use crate::os::NetworkLink;
use crate::{Child, Error, Hooks, Outcome, Sandbox};

/// What is kept of a program's output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capture {
    /// For a program: stdout and stderr apart and byte for byte, up to `max_capture` together.
    #[default]
    Full,
    /// For a reader: both streams in their true order, cleaned, then cut to `max_output`.
    ///
    /// With a [`secret`](Command::secret) the streams are read apart, so that each can be masked.
    /// Writes that go back and forth between them within a moment may then be grouped by stream.
    Window,
}

/// One run of a program. No shell is involved.
#[derive(Clone)]
#[must_use]
pub struct Command<'a> {
    pub(crate) program: PathBuf,
    pub(crate) program_file: Option<BorrowedFd<'a>>,
    pub(crate) limits: Limits,
    pub(crate) args: Vec<OsString>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) variables: Variables,
    pub(crate) stdin: Cow<'a, [u8]>,
    pub(crate) input_queue: Option<Arc<InputQueue>>,
    pub(crate) capture: Capture,
    pub(crate) memory: Option<u64>,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) network_link: Option<Arc<NetworkLink>>,
    pub(crate) cancel: Option<Cancel>,
    pub(crate) timeout: Budget<Duration>,
    pub(crate) counted_from: Option<Instant>,
}

impl<'a> Command<'a> {
    /// A run of `program`, an absolute path that is also its `argv[0]`, within `direct_timeout`.
    pub fn new(program: impl Into<PathBuf>, limits: &Limits) -> Self {
        Self {
            program: program.into(),
            program_file: None,
            limits: limits.clone(),
            args: Vec::new(),
            cwd: None,
            variables: Variables::default(),
            stdin: Cow::Borrowed(&[]),
            input_queue: None,
            capture: Capture::default(),
            memory: None,
            sandbox: None,
            network_link: None,
            cancel: None,
            timeout: limits.timeout(Lane::Direct),
            counted_from: None,
        }
    }

    /// Adds one argument.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// The working folder, if not this process's own.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.set(name.into(), value.into());
        self
    }

    /// Passes on one of this process's variables, if it is set.
    pub fn pass_env(mut self, name: impl Into<OsString>) -> Self {
        self.variables.pass(name.into());
        self
    }

    /// Passes on a variable and replaces its value with `[REDACTED]` wherever the output has it.
    ///
    /// This guards against accidents. A program that encodes the value can still print it.
    pub fn secret(mut self, name: impl Into<OsString>) -> Self {
        self.variables.keep_secret(name.into());
        self
    }

    /// What the program reads. Without this its input is empty.
    pub fn stdin(mut self, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// What to keep of the output.
    pub fn capture(mut self, capture: Capture) -> Self {
        self.capture = capture;
        self
    }

    /// Caps the data size (heap and other private memory) of each of the program's processes.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Confines the program. If this machine cannot do that, the program is not started.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = Some(sandbox);
        self
    }

    /// Lets another thread stop the run.
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = Some(cancel.clone());
        self
    }

    /// The time budget, in place of `direct_timeout`.
    pub fn timeout(mut self, budget: Budget<Duration>) -> Self {
        self.timeout = budget;
        self
    }

    /// Counts the time budget from `start`, so that time spent in a queue is part of it.
    pub fn counted_from(mut self, start: Instant) -> Self {
        self.counted_from = Some(start);
        self
    }

    /// Executes this open file, whatever the path names by now. `argv[0]` is still the path.
    ///
    /// The file must be a binary: an interpreter could not open a `#!` script given this way. The
    /// kernel names the process after the descriptor's number, which is what `top` then shows.
    pub fn program_file(mut self, file: BorrowedFd<'a>) -> Self {
        self.program_file = Some(file);
        self
    }

    /// Every variable that the program would get, secrets included.
    ///
    /// In a sandbox, each run has a new name for the private temporary folder.
    pub fn environment(&self) -> BTreeMap<OsString, OsString> {
        let temp = self.sandbox.as_ref().map(|_| Sandbox::new_temp_path());
        self.environment_with(temp.as_deref())
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.into_owned()))
            .collect()
    }

    /// Runs the program to its end, on this thread.
    ///
    /// # Errors
    /// If the program could not be started. Whatever it does once started is an [`Outcome`].
    pub fn run(&self) -> Result<Outcome, Error> {
        self.run_with(&mut ())
    }

    /// Like [`run`](Self::run), and calls `hooks` on this thread along the way.
    ///
    /// # Errors
    /// If the program could not be started.
    pub fn run_with(&self, hooks: &mut dyn Hooks) -> Result<Outcome, Error> {
        match &self.input_queue {
            Some(queue) => conversation::run(self, queue, hooks),
            None => crate::run::run(self, hooks),
        }
    }

    /// Starts the program, and returns while it runs.
    ///
    /// # Errors
    /// If the program could not be started, or the command has [`stdin`](Self::stdin): a child's
    /// input is written through [`Child::take_input`].
    pub fn spawn(&self) -> Result<Child, Error> {
        Child::spawn(self)
    }
}

/// Leaves out variables and input, which may be secret.
impl fmt::Debug for Command<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("args", &self.args)
            .field("cwd", &self.cwd)
            .field("capture", &self.capture)
            .field("timeout", &self.timeout)
            .field("sandbox", &self.sandbox)
            .finish_non_exhaustive()
    }
}
