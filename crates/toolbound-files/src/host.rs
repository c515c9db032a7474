//! What a tool needs from the program that runs it.

use std::path::Path;

use crate::error::Error;

/// Takes a tool's output, and decides how long it may go on.
pub trait Host {
    /// Fails with [`Error::Stopped`] once the call has been cancelled or has used up its time.
    fn go_on(&mut self) -> Result<(), Error>;

    /// Takes the next bytes of the output. A piece may end within a character.
    fn print(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Takes a remark that is not part of the output.
    fn note(&mut self, note: String);

    /// Whether the output goes to a program, which wants exact bytes, and not to a reader.
    fn wants_bytes(&self) -> bool;
}

/// Keeps a tool's output and notes whole, and never stops it.
#[derive(Debug, Default)]
pub struct Transcript {
    /// The output so far.
    pub output: Vec<u8>,
    /// The notes so far.
    pub notes: Vec<String>,
}

impl Host for Transcript {
    fn go_on(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn print(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.output.extend_from_slice(bytes);
        Ok(())
    }

    fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    fn wants_bytes(&self) -> bool {
        false
    }
}

/// Follows what the writing tools do to the workspace.
pub trait Observer {
    /// `path`, which counts from the workspace and leads through no link, is about to be made,
    /// replaced, moved or deleted. A folder stands for all that it holds. The call has passed its
    /// checks, but the change can still fail. An error ends the call before the change.
    fn before_change(&mut self, path: &Path) -> Result<(), Error>;
}

/// Observes nothing.
impl Observer for () {
    fn before_change(&mut self, _: &Path) -> Result<(), Error> {
        Ok(())
    }
}
