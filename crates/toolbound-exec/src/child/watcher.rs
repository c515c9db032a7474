//! The thread that monitors a spawned program, whatever its owner is doing.
//!
//! The thread also starts the program. Without a supervisor, the kernel kills a program when the
//! thread that started it ends, and this is the one thread that is sure to outlive the program.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use limits_core::{Cancel, Limits};

use super::monitor::{End, Monitor, StopConditions};
use super::{cannot_watch, no_pipe};
use crate::launch::{Descriptors, Launch};
use crate::os::{self, Interest};
use crate::{Error, ErrorKind};

/// The owner's end of the thread. Dropping it stops the program and waits for the thread.
pub(super) struct Watcher {
    thread: Option<JoinHandle<Result<End, Error>>>,
    stop: Cancel,
    /// The thread holds the other end of this pipe, which so becomes readable when the thread ends.
    end_signal: Arc<PipeReader>,
}

impl Watcher {
    /// Returns once the program has started, or has failed to.
    pub(super) fn start(
        mut launch: Launch,
        descriptors: Descriptors<BorrowedFd<'_>>,
        limits: &Limits,
        mut conditions: StopConditions,
    ) -> Result<Self, Error> {
        launch.confirm_start = true;
        let descriptors = descriptors
            .try_map(|descriptor| descriptor.try_clone_to_owned())
            .map_err(no_pipe)?;
        let limits = limits.clone();
        let stop = conditions.add_cancel();
        let (end_signal, held_until_the_end) = io::pipe().map_err(no_pipe)?;
        let (confirm, confirmation) = mpsc::sync_channel(1);

        let work = move || {
            let _held = held_until_the_end;
            let result = watch(&launch, descriptors, &limits, conditions, &confirm);
            if let Err(error) = &result {
                let _ = confirm.try_send(Err(error.clone()));
            }
            result
        };
        let thread = thread::Builder::new()
            .name("toolbound-child".into())
            .spawn(work)
            .map_err(|cause| Error::system("start a thread for the program", cause))?;
        let watcher = Self {
            thread: Some(thread),
            stop,
            end_signal: Arc::new(end_signal),
        };
        // No message comes if the program was stopped before its start was confirmed.
        match confirmation.recv() {
            Ok(Err(error)) => Err(error),
            _ => Ok(watcher),
        }
    }

    pub(super) fn interest(&self) -> Interest<'_> {
        Interest::Read(self.end_signal.as_fd())
    }

    pub(super) fn end_signal(&self) -> Arc<PipeReader> {
        Arc::clone(&self.end_signal)
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    /// How the program ended. This does not wait once the [interest](Self::interest) is ready.
    pub(super) fn finish(&mut self) -> Result<End, Error> {
        match self.thread.take().map(JoinHandle::join) {
            Some(Ok(result)) => result,
            _ => Err(Error::new(
                ErrorKind::System,
                "the thread that watched the program has failed; run the program again",
            )),
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.stop();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn watch(
    launch: &Launch,
    descriptors: Descriptors<OwnedFd>,
    limits: &Limits,
    conditions: StopConditions,
    confirm: &SyncSender<Result<(), Error>>,
) -> Result<End, Error> {
    let mut monitor = Monitor::start(launch, descriptors.borrowed(), limits, conditions)?;
    drop(descriptors);
    let mut is_confirmed = false;
    loop {
        if !is_confirmed && monitor.has_started() {
            let _ = confirm.try_send(Ok(()));
            is_confirmed = true;
        }
        let ready = os::wait(monitor.interests(), monitor.alarm()).map_err(cannot_watch)?;
        if let Some(end) = monitor.advance(ready, &mut ())? {
            return Ok(end);
        }
    }
}
