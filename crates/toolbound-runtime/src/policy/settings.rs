//! `toolbound.toml` over the life of a runtime.
//!
//! Some settings hold from the start: the pools are sized by the limits, and every path is counted
//! from the workspace. The others are read again when the file changes. While the file is faulty,
//! or asks for a restraint that only a restart would give, no tool runs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use limits_core::Limits;
use limits_core::internal::key;

use super::{Config, Diagnostic, Severity};
use crate::model::{Cause, Refusal};
use crate::support::files;
use crate::support::saved::PartialRead;
use crate::support::sync::lock;
use crate::support::watched::Watched;

/// One version of the file, as far as it could be read, and its faults.
struct Parsed {
    config: Arc<Config>,
    faults: Vec<Diagnostic>,
}

pub(crate) struct Settings {
    file: Watched<Parsed>,
    /// What no file at all means.
    absent: Arc<Parsed>,
    /// The settings at the start.
    pub(crate) initial: Arc<Config>,
    /// What the log last said of the file, so that it does not say it for each call.
    last_logged: Mutex<String>,
}

impl Settings {
    /// Reads the file at `path`, which need not exist, and returns its faults too.
    pub(super) fn load(path: PathBuf) -> (Self, Vec<Diagnostic>) {
        let size_limit = (key::max_config_size, Limits::default().max_config_size());
        let mut settings = Self {
            file: Watched::new(path, size_limit, PartialRead::MissingLineMatters),
            absent: Arc::new(Parsed {
                config: Arc::default(),
                faults: Vec::new(),
            }),
            initial: Arc::default(),
            last_logged: Mutex::default(),
        };
        let parsed = settings.read();
        settings.initial = Arc::clone(&parsed.config);
        (settings, parsed.faults.clone())
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    /// The settings as they stand now, or why no tool may run under them.
    pub(super) fn current(&self) -> Result<Arc<Config>, Refusal> {
        let parsed = self.read();
        let refusal = if let Some(fault) = parsed.faults.first() {
            fault.refusal("no tool can run until the operator mends the settings")
        } else if self.needs_restart(&parsed.config) {
            Self::restart_refusal()
        } else {
            let mut warning = "";
            if parsed.config.limits != self.initial.limits {
                warning =
                    "`[limits]` in toolbound.toml has changed, and takes effect at the next start";
            }
            self.log_once(warning);
            return Ok(Arc::clone(&parsed.config));
        };
        self.log_once(&refusal.message);
        Err(refusal)
    }

    /// The settings as they stand now, or as they were at the start if the file has become
    /// faulty. Only for those that restrain nothing.
    pub(crate) fn latest_sound(&self) -> Arc<Config> {
        let parsed = self.read();
        if parsed.faults.is_empty() {
            Arc::clone(&parsed.config)
        } else {
            Arc::clone(&self.initial)
        }
    }

    pub(super) fn restart_refusal() -> Refusal {
        Cause::NoAllowlist.because(
            "no tool can run, because the policy's folder, `workspace` or `sandbox` has changed since the start; \
             the operator must restart the server",
        )
    }

    /// Whether running on would give a tool more than the operator now means it to have.
    fn needs_restart(&self, now: &Config) -> bool {
        now.workspace != self.initial.workspace || (now.sandbox && !self.initial.sandbox)
    }

    fn read(&self) -> Arc<Parsed> {
        let path = self.path();
        let parse = |bytes: Vec<u8>| {
            let (config, faults) = Config::parse(path, &bytes);
            let config = Arc::new(config);
            Ok(Parsed { config, faults })
        };
        let error = match self.file.get(parse) {
            Ok(parsed) => return parsed,
            Err(error) => error,
        };
        let remedy = match error.kind() {
            io::ErrorKind::NotADirectory => return Arc::clone(&self.absent),
            io::ErrorKind::NotFound if files::is_absent(path) => return Arc::clone(&self.absent),
            io::ErrorKind::WouldBlock => "try again when it has been saved",
            _ => "mend it or remove it",
        };
        let cause = format!("cannot read the file: {error}");
        Arc::new(Parsed {
            config: Arc::default(),
            faults: vec![Diagnostic::new(Severity::Error, path, cause, remedy)],
        })
    }

    fn log_once(&self, trouble: &str) {
        let mut last_logged = lock(&self.last_logged);
        if *last_logged != trouble {
            trouble.clone_into(&mut last_logged);
            if !trouble.is_empty() {
                tracing::warn!("{trouble}");
            }
        }
    }
}
