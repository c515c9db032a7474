//! What a script asks of the program that runs it.

use std::cell::RefCell;
use std::sync::mpsc;
use std::time::Instant;

use limits_core::internal::{Reservation, on_cancel};
use limits_core::{Budget, Cancel};

use crate::data::Data;

/// Runs a script's tools and watches its progress. Every method is called on the script's thread.
///
/// A run can end while tools are still running; it is for the host to stop them then.
pub trait Host {
    /// Starts a tool without waiting for it. `arguments` is always a [`Data::Map`].
    ///
    /// Every call gets one reply from [`wait`](Self::wait), even if it is refused or cancelled.
    fn start_tool(&self, call: CallId, name: &str, arguments: Data);

    /// Blocks until a started call has a reply, `until` has passed or the run is cancelled.
    ///
    /// A sleeping script waits here too, perhaps with no tool running. `until` may be in the past,
    /// which asks for a reply that is ready now. It does no harm to give `None` early.
    fn wait(&self, until: Option<Instant>) -> Option<(CallId, ToolReply)>;

    /// The task that made this call was cancelled, so nobody will read its reply.
    fn cancel_tool(&self, _call: CallId) {}

    /// Sees the script's output as it is printed, before any of it is cut.
    fn printed(&self, _text: &str) {}

    /// The script has just freed much memory. What it still holds may lie scattered in between, so
    /// an allocator may keep it all unless it is now told to give it back.
    fn freed_memory(&self) {}

    /// Called each time that the run looks at the clock.
    ///
    /// For Toolbound's own crates, and not covered by the compatibility promise.
    #[doc(hidden)]
    fn still_running(&self) {}

    /// Asked when the deadline passes. A later one lets the script go on.
    fn extend_deadline(&self) -> Option<Budget<Instant>> {
        None
    }
}

/// Tells apart the tool calls of one run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId(pub(crate) usize);

/// How a tool call ended: what `tool_call` gives the script.
#[derive(Debug, Default)]
#[must_use]
pub struct ToolReply {
    pub(crate) ok: bool,
    pub(crate) status: String,
    pub(crate) exit_code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    pub(crate) error: Option<(String, String)>,
    /// The key of the bound for which the tool was ended.
    pub(crate) limit: Option<String>,
    pub(crate) masked: bool,
    /// Bytes of output that found no room in the script's memory.
    pub(crate) overflow: Option<usize>,
    pub(crate) reservations: Vec<Reservation>,
}

impl ToolReply {
    /// A reply with no output. `status` names the ending, such as `exited` or `refused`.
    pub fn new(ok: bool, status: impl Into<String>) -> Self {
        Self {
            ok,
            status: status.into(),
            ..Self::default()
        }
    }

    /// The output did not fit in the script's memory, which ends the script. `needed` is the size
    /// that was asked for and refused; it tells which limit to name.
    pub fn out_of_memory(needed: usize) -> Self {
        Self {
            overflow: Some(needed),
            ..Self::default()
        }
    }

    /// Sets the exit code, if a process ended.
    pub fn exit_code(self, code: impl Into<Option<i32>>) -> Self {
        Self {
            exit_code: code.into(),
            ..self
        }
    }

    /// Sets both streams. They move into the script's heap without a copy.
    pub fn output(self, stdout: Vec<u8>, stderr: Vec<u8>) -> Self {
        Self {
            stdout,
            stderr,
            ..self
        }
    }

    /// Sets whether a secret was masked, so that the output is not quite what the tool wrote.
    pub fn masked(self, masked: bool) -> Self {
        Self { masked, ..self }
    }

    /// Sets why the call was refused or failed.
    pub fn error(self, kind: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            error: Some((kind.into(), message.into())),
            ..self
        }
    }
}

/// Names, in a reply's error, the bound for which the tool was ended.
pub fn with_limit(reply: ToolReply, limit: Option<String>) -> ToolReply {
    ToolReply { limit, ..reply }
}

/// Keeps memory reserved for a reply's output until the script's heap takes the output over.
pub fn with_reservation(mut reply: ToolReply, reservation: Reservation) -> ToolReply {
    reply.reservations.push(reservation);
    reply
}

/// The host of a script that was given none: it refuses every tool, and can only sleep.
pub(crate) struct NoHost<'a> {
    cancel: &'a Cancel,
    unanswered: RefCell<Vec<CallId>>,
}

impl<'a> NoHost<'a> {
    pub(crate) fn new(cancel: &'a Cancel) -> Self {
        Self {
            cancel,
            unanswered: RefCell::default(),
        }
    }
}

impl Host for NoHost<'_> {
    fn start_tool(&self, call: CallId, _name: &str, _arguments: Data) {
        self.unanswered.borrow_mut().insert(0, call);
    }

    fn wait(&self, until: Option<Instant>) -> Option<(CallId, ToolReply)> {
        if let Some(call) = self.unanswered.borrow_mut().pop() {
            let reason = "this script runs without a host, so it has no tools";
            return Some((
                call,
                ToolReply::new(false, "refused").error("no_allowlist", reason),
            ));
        }
        // A cancel drops the sender, which ends the wait.
        let (sender, receiver) = mpsc::channel::<()>();
        let _subscription = on_cancel(self.cancel, move || drop(sender));
        match until {
            Some(until) => receiver
                .recv_timeout(until.saturating_duration_since(Instant::now()))
                .ok(),
            None => receiver.recv().ok(),
        };
        None
    }
}
