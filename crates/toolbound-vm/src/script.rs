//! The embedding interface: a script, and what it runs with.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, Instant};

use limits_core::internal::Allowance;
use limits_core::{Budget, Cancel, Lane, Limits, Window};

use crate::heap::Memory;
use crate::host::NoHost;
use crate::machine::Vm;
use crate::meter::Meter;
use crate::{Data, Host, Outcome, ScriptError, compiler};

type Loader<'a> = dyn Fn(&str) -> Result<Option<Vec<u8>>, String> + 'a;
type Function<'a> = dyn Fn(Vec<Data>) -> Result<Data, String> + 'a;

/// The text of a script, and what it runs with. Whatever is not set has its default.
#[must_use]
pub struct Script<'a> {
    pub(crate) source: &'a str,
    pub(crate) name: &'a str,
    pub(crate) limits: Cow<'a, Limits>,
    pub(crate) loader: Option<Box<Loader<'a>>>,
    pub(crate) functions: Vec<(String, Box<Function<'a>>)>,
    timeout: Option<Budget<Duration>>,
    cancel: Cancel,
    host: Option<&'a dyn Host>,
    allowance: Option<Allowance>,
    collects_eagerly: bool,
}

impl<'a> Script<'a> {
    /// A script with the default limits, no tools and no imports but the `std:` modules.
    pub fn new(source: &'a str) -> Self {
        Self {
            source,
            name: "<script>",
            limits: Cow::Owned(Limits::default()),
            loader: None,
            functions: Vec::new(),
            timeout: None,
            cancel: Cancel::new(),
            host: None,
            allowance: None,
            collects_eagerly: false,
        }
    }

    /// Sets the file name that errors show.
    pub fn name(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    /// Sets the limits.
    pub fn limits(self, limits: &'a Limits) -> Self {
        Self {
            limits: Cow::Borrowed(limits),
            ..self
        }
    }

    /// Sets the time for compiling and running, in place of the limits' `direct_timeout`.
    pub fn timeout(self, timeout: Budget<Duration>) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Lets another thread stop the run.
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self {
            cancel: cancel.clone(),
            ..self
        }
    }

    /// Sets who runs the script's tools. Without a host, every `tool_call` is refused.
    pub fn host(self, host: &'a dyn Host) -> Self {
        Self {
            host: Some(host),
            ..self
        }
    }

    /// Allows relative imports. `load` gives a file's content, `None` if there is no such file, or
    /// why it cannot be read.
    ///
    /// Its argument is a path below the script's folder, such as `lib/util.nd`, with `/` between
    /// its parts and no `.` or `..` among them. Links are for `load` to deal with, and it need not
    /// read more than one byte past `max_source_size`.
    pub fn loader(self, load: impl Fn(&str) -> Result<Option<Vec<u8>>, String> + 'a) -> Self {
        Self {
            loader: Some(Box::new(load)),
            ..self
        }
    }

    /// Adds a function that the script can call, and can declare with `extern`. An `Err` is thrown
    /// in the script. The deadline cannot interrupt it, so it should be quick.
    pub fn function(
        mut self,
        name: impl Into<String>,
        function: impl Fn(Vec<Data>) -> Result<Data, String> + 'a,
    ) -> Self {
        let name = name.into();
        self.functions.retain(|(other, _)| *other != name);
        self.functions.push((name, Box::new(function)));
        self
    }

    /// Compiles the script and its imports without running them.
    ///
    /// # Errors
    /// The first fault found. An `extern` that has no [function](Self::function) yet is not one.
    pub fn check(&self) -> Result<(), ScriptError> {
        self.metered(|meter, mut memory, _| compiler::compile(self, &meter, &mut memory).map(drop))
    }

    /// Compiles and runs the script on this thread.
    pub fn run(&self) -> Outcome {
        self.metered(|meter, mut memory, host| {
            let compiled = compiler::compile(self, &meter, &mut memory);
            let error = match compiled {
                Ok(compiled) => match compiled.missing_extern {
                    None => {
                        return Vm::new(
                            self,
                            &compiled.program,
                            compiled.shapes,
                            meter,
                            memory,
                            host,
                        )
                        .run();
                    }
                    Some(error) => error,
                },
                Err(error) => error,
            };
            let window = Window::new(self.limits.max_output());
            Outcome {
                error: Some(error),
                window,
                warnings: Vec::new(),
                steps: meter.steps(),
            }
        })
    }

    fn metered<T>(&self, work: impl FnOnce(Meter, Memory, &dyn Host) -> T) -> T {
        let no_host = NoHost::new(&self.cancel);
        let host = self.host.unwrap_or(&no_host);
        let timeout = self
            .timeout
            .unwrap_or_else(|| self.limits.timeout(Lane::Direct));
        let deadline = timeout.deadline_from(Instant::now());
        let meter = Meter::new(self.limits.max_steps(), deadline, &self.cancel, host);
        let limit = self.limits.max_memory();
        let allowance = self
            .allowance
            .clone()
            .unwrap_or_else(|| Allowance::new(limit));
        work(
            meter,
            Memory::new(allowance, limit, self.collects_eagerly),
            host,
        )
    }
}

impl fmt::Debug for Script<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// Reads the bytes of the file called `name` as the text of a script.
///
/// # Errors
/// If they are not UTF-8, or there are more than `max_source_size`.
pub fn decode<'a>(name: &str, bytes: &'a [u8], limits: &Limits) -> Result<&'a str, ScriptError> {
    toolbound_syntax::decode(bytes, limits)
        .map_err(|error| ScriptError::from_syntax(&error, name, "", limits))
}

/// Collects garbage at every allocation, for tests of the collector and of builtins.
pub fn with_eager_collection(script: Script<'_>) -> Script<'_> {
    Script {
        collects_eagerly: true,
        ..script
    }
}

/// Takes the script's memory from `allowance`, whose own limit should be `max_memory`.
pub fn with_allowance(script: Script<'_>, allowance: Allowance) -> Script<'_> {
    Script {
        allowance: Some(allowance),
        ..script
    }
}
