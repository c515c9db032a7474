//! A pseudo-terminal for one program.
//!
//! The process that starts the program opens it, so in a sandbox it is one of the sandbox's own. The
//! runner then holds both ends. It reads and types at the one, and keeps the program's end open so
//! that the terminal does not hang up while the last output is being read.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use limits_core::internal::fixed::exec::{TERMINAL_COLUMNS, TERMINAL_ROWS};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Winsize,
};

use super::pipes::set_nonblocking;
use crate::Error;
use crate::launch::{Descriptors, Launch};

pub(crate) struct Terminal {
    pub(crate) runner_end: OwnedFd,
    pub(crate) program_end: OwnedFd,
}

/// How the program has set its terminal to take input.
pub(crate) struct Typing {
    /// Whether the program is given whole lines, and not each character as it comes.
    pub(crate) is_by_lines: bool,
    pub(crate) end_of_input: u8,
    pub(crate) interrupt: u8,
}

impl Terminal {
    /// A new terminal, if `launch` asks for one.
    pub(super) fn for_launch(launch: &Launch) -> Result<Option<Self>, Error> {
        if !launch.has_terminal {
            return Ok(None);
        }
        let failed = |cause| Error::system("open a terminal for the program", cause);
        Self::open().map(Some).map_err(failed)
    }

    /// `descriptors`, with `terminal` as all three standard streams if there is one.
    pub(super) fn in_place_of<'a>(
        terminal: Option<&'a Self>,
        descriptors: Descriptors<BorrowedFd<'a>>,
    ) -> Descriptors<BorrowedFd<'a>> {
        let Some(terminal) = terminal else {
            return descriptors;
        };
        Descriptors {
            stdin: Some(terminal.program_end.as_fd()),
            stdout: terminal.program_end.as_fd(),
            stderr: None,
            program: descriptors.program,
        }
    }

    fn open() -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let runner_end = pty::openpt(flags)?;
        pty::unlockpt(&runner_end)?;
        let program_end = pty::ioctl_tiocgptpeer(&runner_end, flags)?;
        set_nonblocking(runner_end.as_fd())?;

        let mut settings = termios::tcgetattr(&program_end)?;
        // An echo would put a password in the output, and `until` would find the caller's own words.
        settings.local_modes -= LocalModes::ECHO;
        // Ctrl-C must not throw away output that has not been read yet.
        settings.local_modes |= LocalModes::NOFLSH;
        // A stray Ctrl-S would hold all output back.
        settings.input_modes -= InputModes::IXON;
        settings.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&program_end, OptionalActions::Now, &settings)?;
        let size = Winsize {
            ws_row: TERMINAL_ROWS,
            ws_col: TERMINAL_COLUMNS,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        termios::tcsetwinsize(&program_end, size)?;
        Ok(Self {
            runner_end,
            program_end,
        })
    }

    /// The terminal whose [`ends`](Self::ends) came with a message.
    pub(super) fn from_ends(ends: Vec<OwnedFd>) -> Option<Self> {
        let [runner_end, program_end] = ends.try_into().ok()?;
        Some(Self {
            runner_end,
            program_end,
        })
    }

    pub(super) fn ends(&self) -> [BorrowedFd<'_>; 2] {
        [self.runner_end.as_fd(), self.program_end.as_fd()]
    }

    pub(crate) fn typing(&self) -> io::Result<Typing> {
        let settings = termios::tcgetattr(&self.runner_end)?;
        Ok(Typing {
            is_by_lines: settings.local_modes.contains(LocalModes::ICANON),
            end_of_input: settings.special_codes[SpecialCodeIndex::VEOF],
            interrupt: settings.special_codes[SpecialCodeIndex::VINTR],
        })
    }

    /// Types without waiting, and returns how much of `bytes` the terminal took.
    pub(crate) fn type_what_fits(&self, bytes: &[u8]) -> usize {
        rustix::io::write(&self.runner_end, bytes).unwrap_or(0)
    }

    /// Throws away what has been typed and not read.
    pub(crate) fn discard_input(&self) {
        // This fails only if the program has hung the terminal up.
        let _ = termios::tcflush(&self.program_end, QueueSelector::IFlush);
    }
}
