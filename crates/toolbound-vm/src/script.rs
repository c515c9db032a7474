//! The embedding interface: a script, and what it runs with.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, Instant};

use limits_core::internal::Allowance;
use limits_core::{Budget, Cancel, Lane, Limits, Window};

use crate::compiler::{self, Compiled};
use crate::data::Data;
use crate::heap::Memory;
use crate::host::{Host, NoHost};
use crate::inputs::Inputs;
use crate::library;
use crate::machine::Vm;
use crate::meter::Meter;
use crate::outcome::{Outcome, ScriptError};

/// The text of a script, and what it runs with. Whatever is not set has its default.
#[must_use]
pub struct Script<'a> {
    inputs: Inputs<'a>,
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
            inputs: Inputs {
                source,
                name: "<script>",
                limits: Cow::Owned(Limits::default()),
                loader: None,
                functions: Vec::new(),
                import_hint: library::import_hint,
            },
            timeout: None,
            cancel: Cancel::new(),
            host: None,
            allowance: None,
            collects_eagerly: false,
        }
    }

    /// Sets the file name that errors show.
    pub fn name(mut self, name: &'a str) -> Self {
        self.inputs.name = name;
        self
    }

    /// Sets the limits.
    pub fn limits(mut self, limits: &'a Limits) -> Self {
        self.inputs.limits = Cow::Borrowed(limits);
        self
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
    pub fn loader(mut self, load: impl Fn(&str) -> Result<Option<Vec<u8>>, String> + 'a) -> Self {
        self.inputs.loader = Some(Box::new(load));
        self
    }

    /// Adds a function that the script can call, and can declare with `extern`. An `Err` is thrown
    /// in the script. The deadline cannot interrupt it, so it should be quick.
    pub fn function(
        mut self,
        name: impl Into<String>,
        function: impl Fn(Vec<Data>) -> Result<Data, String> + 'a,
    ) -> Self {
        let name = name.into();
        self.inputs.functions.retain(|(other, _)| *other != name);
        self.inputs.functions.push((name, Box::new(function)));
        self
    }

    /// Compiles the script and its imports without running them.
    ///
    /// # Errors
    /// The first fault found. An `extern` that has no [function](Self::function) yet is not one.
    pub fn check(&self) -> Result<(), ScriptError> {
        self.metered(|meter, mut memory, _| {
            compiler::compile(&self.inputs, &meter, &mut memory)?;
            Ok(())
        })
    }

    /// Compiles and runs the script on this thread.
    pub fn run(&self) -> Outcome {
        self.metered(|meter, mut memory, host| {
            let error = match compiler::compile(&self.inputs, &meter, &mut memory) {
                Ok(Compiled {
                    program,
                    shapes,
                    natives,
                    missing_extern: None,
                }) => {
                    return Vm::new(&self.inputs, &program, shapes, natives, meter, memory, host)
                        .run();
                }
                Ok(Compiled {
                    missing_extern: Some(error),
                    ..
                })
                | Err(error) => error,
            };
            let window = Window::new(self.inputs.limits.max_output());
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
            .unwrap_or_else(|| self.inputs.limits.timeout(Lane::Direct));
        let deadline = timeout.deadline_from(Instant::now());
        let meter = Meter::new(self.inputs.limits.max_steps(), deadline, &self.cancel, host);
        let limit = self.inputs.limits.max_memory();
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
            .field("name", &self.inputs.name)
            .finish_non_exhaustive()
    }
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
