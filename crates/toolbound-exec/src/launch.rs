//! What the portable half of this crate and the operating system's half say to each other.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use limits_core::internal::quote;
use serde::{Deserialize, Serialize};

use crate::bounds::Bounds;
use crate::error::show;
use crate::masks::{CurrentMasks, MaskList};
use crate::os::{NetworkLink, Terminal};
use crate::private::PrivatePlan;
use crate::{Command, Containment, Ending, Error, ErrorKind, Network, Sandbox, Usage};

/// A checked command, in the form that the kernel takes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) program: CString,
    pub(crate) args: Vec<CString>,
    /// C strings, one after another.
    pub(crate) environment: Vec<u8>,
    pub(crate) cwd: CString,
    pub(crate) memory: Option<u64>,
    pub(crate) bounds: Bounds,
    pub(crate) kill_timeouts: KillTimeouts,
    pub(crate) grants: Option<Grants>,
    /// Whether a supervisor says that the program has started. A run does not ask, since the
    /// message would wake its thread once more.
    pub(crate) confirm_start: bool,
    /// Whether the program may well do nothing for hours.
    pub(crate) is_interactive: bool,
    /// Whether a new terminal takes the place of the three standard streams.
    pub(crate) has_terminal: bool,
}

/// How long processes are given to end. Both times count from SIGTERM.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct KillTimeouts {
    pub(crate) kill_grace: Duration,
    pub(crate) kill_wait: Duration,
}

/// The sandbox of one run. Its paths are free of links.
#[derive(Serialize, Deserialize)]
pub(crate) struct Grants {
    pub(crate) reads: Vec<CString>,
    pub(crate) writes: Vec<CString>,
    pub(crate) temp: CString,
    pub(crate) temp_removal_wait: Duration,
    pub(crate) network: Network,
    /// This stays with the runner, which chooses a supervisor by it.
    #[serde(skip)]
    pub(crate) network_link: Option<Arc<NetworkLink>>,
    pub(crate) private: PrivatePlan,
    pub(crate) masks: Option<MaskList>,
    /// Where `masks` came from. This stays with the runner.
    #[serde(skip)]
    pub(crate) current_masks: Option<CurrentMasks>,
}

/// The descriptors that a program is started with. `D` is `()` in a message to a supervisor,
/// where it only says which of them travel with the message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Descriptors<D> {
    /// `None` stands for the null device.
    pub(crate) stdin: Option<D>,
    pub(crate) stdout: D,
    /// `None` stands for the same as `stdout`.
    pub(crate) stderr: Option<D>,
    /// The file to execute in place of the path.
    pub(crate) program: Option<D>,
}

impl<D> Descriptors<D> {
    /// Converts each descriptor that is there, always in the same order.
    pub(crate) fn try_map<T, E>(
        self,
        mut convert: impl FnMut(D) -> Result<T, E>,
    ) -> Result<Descriptors<T>, E> {
        Ok(Descriptors {
            stdin: self.stdin.map(&mut convert).transpose()?,
            stdout: convert(self.stdout)?,
            stderr: self.stderr.map(&mut convert).transpose()?,
            program: self.program.map(&mut convert).transpose()?,
        })
    }
}

impl Descriptors<OwnedFd> {
    pub(crate) fn borrowed(&self) -> Descriptors<BorrowedFd<'_>> {
        Descriptors {
            stdin: self.stdin.as_ref().map(AsFd::as_fd),
            stdout: self.stdout.as_fd(),
            stderr: self.stderr.as_ref().map(AsFd::as_fd),
            program: self.program.as_ref().map(AsFd::as_fd),
        }
    }
}

/// A program and its descendants. Dropping it ends them.
pub(crate) trait Running: Send {
    /// Becomes readable when [`try_finish`](Self::try_finish) may have an answer.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// False from a launch with `confirm_start` until `try_finish` has seen the confirmation.
    fn has_started(&self) -> bool;

    /// The terminal of a launch with `has_terminal`, once the program has started.
    fn take_terminal(&mut self) -> Option<Terminal>;

    /// Sends SIGINT to the program's process group.
    fn interrupt(&mut self);

    /// Sends SIGTERM.
    fn stop(&mut self);

    /// Sends SIGKILL, unless a supervisor will. Called `kill_grace` after `stop`.
    fn force(&mut self);

    /// Has the sandbox enforce these masks too, or end the program for the reason given.
    fn mask(&mut self, _masks: Result<MaskList, String>) {
        self.stop();
    }

    /// How the program ended, once it has and its leftovers have too.
    fn try_finish(&mut self) -> Result<Option<Report>, Error>;
}

/// How a program and its descendants ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    /// `None` if the program was still running when the runner told it to stop.
    pub(crate) own_ending: Option<Ending>,
    pub(crate) leftovers: usize,
    pub(crate) containment: Containment,
    pub(crate) remarks: Vec<String>,
    pub(crate) usage: Option<Usage>,
}

impl Launch {
    pub(crate) fn new(command: &Command<'_>) -> Result<Self, Error> {
        if !command.program.is_absolute() {
            let program = show(&command.program);
            return Err(invalid(format!(
                "{program} is relative; give the program's full path"
            )));
        }
        // A supervisor has a working folder of its own, so it needs the absolute path.
        let cwd = std::path::absolute(command.cwd.as_deref().unwrap_or(Path::new(".")));
        let cwd = cwd.map_err(|cause| {
            let message = format!("cannot find the working folder: {cause}; give its full path");
            Error::new(ErrorKind::Folder, message)
        })?;
        let temp = command.sandbox.as_ref().map(|_| Sandbox::new_temp_path());
        let environment = assignments(command.environment_with(temp.as_deref()))?;
        let input_queue = command.input_queue.as_ref();
        let has_terminal = input_queue.is_some_and(|queue| queue.is_terminal());
        Ok(Self {
            program: c_string("the program's path", &command.program)?,
            args: c_strings("the argument", &command.args)?,
            environment,
            cwd: c_string("the working folder", &cwd)?,
            memory: command.memory,
            bounds: Bounds::new(&command.limits),
            kill_timeouts: KillTimeouts {
                kill_grace: command.limits.kill_grace(),
                kill_wait: command.limits.kill_wait(),
            },
            grants: match (&command.sandbox, temp) {
                (Some(sandbox), Some(temp)) => Some(Grants::new(command, sandbox, &cwd, &temp)?),
                _ => None,
            },
            // The terminal travels with the confirmation.
            confirm_start: has_terminal,
            is_interactive: input_queue.is_some(),
            has_terminal,
        })
    }
}

impl Grants {
    fn new(
        command: &Command<'_>,
        sandbox: &Sandbox,
        cwd: &Path,
        temp: &Path,
    ) -> Result<Self, Error> {
        let limits = &command.limits;
        let (mut masks, mut current_masks) = (None, None);
        if let Some(source) = &sandbox.masks {
            let current = CurrentMasks::new(source, limits).map_err(Error::no_sandbox)?;
            masks = Some(current.list().map_err(Error::no_sandbox)?);
            current_masks = Some(current);
        }
        Ok(Self {
            reads: c_strings("the folder", &sandbox.reads)?,
            writes: c_strings("the folder", &sandbox.writes)?,
            temp: c_string("the folder", temp)?,
            temp_removal_wait: limits.temp_removal_wait(),
            network: match command.network_link {
                Some(_) => Network::Off,
                None => sandbox.network.clone(),
            },
            network_link: command.network_link.clone(),
            private: PrivatePlan::new(command, sandbox, cwd, temp)?,
            masks,
            current_masks,
        })
    }

    pub(crate) fn writable(&self) -> impl Iterator<Item = &CStr> {
        self.writes
            .iter()
            .chain([&self.temp])
            .map(CString::as_c_str)
    }
}

pub(crate) fn as_path(path: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(path.to_bytes()))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidCommand, message)
}

pub(crate) fn c_string(role: &str, text: impl AsRef<OsStr>) -> Result<CString, Error> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| {
        let text = quote(&text.as_ref().to_string_lossy());
        invalid(format!(
            "{role} {text} holds a NUL, which no program can be given; remove it"
        ))
    })
}

pub(crate) fn c_strings(role: &str, texts: &[impl AsRef<OsStr>]) -> Result<Vec<CString>, Error> {
    texts.iter().map(|text| c_string(role, text)).collect()
}

/// Each `NAME=value` with its NUL. An error never shows a value, which may be secret.
fn assignments(variables: BTreeMap<&OsStr, Cow<'_, OsStr>>) -> Result<Vec<u8>, Error> {
    let sizes = variables
        .iter()
        .map(|(name, value)| name.len() + value.len() + "=\0".len());
    let mut block = Vec::with_capacity(sizes.sum());
    for (name, value) in &variables {
        let (name, value) = (name.as_bytes(), value.as_bytes());
        if name.is_empty() || name.contains(&b'=') || name.contains(&0) || value.contains(&0) {
            return Err(invalid(format!(
                "cannot set the variable {}; give it a name without `=`, and no NUL in name or value",
                quote(&String::from_utf8_lossy(name))
            )));
        }
        for part in [name, b"=", value, b"\0"] {
            block.extend_from_slice(part);
        }
    }
    Ok(block)
}
