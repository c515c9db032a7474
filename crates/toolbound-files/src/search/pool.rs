//! The threads of one search, and the order of their output.
//!
//! Each batch has a short channel of its own, and the calling thread reads those in the order in
//! which the batches were given out. A thread that is ahead waits until its channel is read, so
//! output never piles up. The threads take batches in the same order, so the oldest is never stuck.
//!
//! A pattern can take long on one long line, and cannot be interrupted there. So a call that must
//! stop does not wait for its threads. They end after that line, and count against
//! [`SEARCH_THREADS`] until then.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::{mem, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use limits_core::Cancel;
use limits_core::internal::fixed::files::{
    BATCH_FILES, BATCH_FOLDERS, BATCHES_PER_THREAD, PIECES_PER_BATCH, SEARCH_THREADS,
    THREADS_PER_SEARCH, WAIT_STEP,
};

use super::Report;
use super::scan::{Event, FileToSearch, Query, Scanner};
use crate::error::Error;
use crate::host::Host;

static THREADS_WANTED: LazyLock<usize> = LazyLock::new(|| {
    let processors = thread::available_parallelism().map_or(1, NonZero::get);
    processors.min(THREADS_PER_SEARCH)
});

/// The threads of all searches.
static THREADS_ALIVE: AtomicUsize = AtomicUsize::new(0);

/// What a thread has found in a batch since its last piece.
pub(super) struct Piece {
    pub(super) events: Vec<Event>,
    pub(super) is_last: bool,
}

type Batch = (Vec<FileToSearch>, Sender<Piece>);

pub(super) struct Pool {
    query: Arc<Query>,
    ended: Cancel,
    threads: usize,
    queue: (Sender<Batch>, Receiver<Batch>),
    /// The files of the next batch, and how many folders they lie in.
    files: Vec<FileToSearch>,
    folders: usize,
    /// The batches that have been given out, the oldest first.
    under_way: VecDeque<Receiver<Piece>>,
}

impl Pool {
    pub(super) fn new(query: Query) -> Self {
        Self {
            query: Arc::new(query),
            ended: Cancel::new(),
            threads: 0,
            queue: crossbeam_channel::bounded(*THREADS_WANTED * BATCHES_PER_THREAD),
            files: Vec::new(),
            folders: 0,
            under_way: VecDeque::new(),
        }
    }

    pub(super) fn add(
        &mut self,
        file: FileToSearch,
        report: &mut Report,
        host: &mut dyn Host,
    ) -> Result<(), Error> {
        let shares_folder = |last: &FileToSearch| Arc::ptr_eq(&last.folder, &file.folder);
        if !self.files.last().is_some_and(shares_folder) {
            if self.folders == BATCH_FOLDERS {
                self.give_out(report, host)?;
            }
            self.folders += 1;
        }
        self.files.push(file);
        if self.files.len() == BATCH_FILES {
            self.give_out(report, host)?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, report: &mut Report, host: &mut dyn Host) -> Result<(), Error> {
        if !self.files.is_empty() {
            self.give_out(report, host)?;
        }
        while !self.under_way.is_empty() {
            self.take_oldest(report, host)?;
        }
        Ok(())
    }

    fn give_out(&mut self, report: &mut Report, host: &mut dyn Host) -> Result<(), Error> {
        if self.threads < *THREADS_WANTED {
            self.start_thread(host)?;
        }
        if self.under_way.len() == *THREADS_WANTED * BATCHES_PER_THREAD {
            self.take_oldest(report, host)?;
        }
        let (sender, receiver) = crossbeam_channel::bounded(PIECES_PER_BATCH);
        let batch = (mem::take(&mut self.files), sender);
        self.queue.0.send(batch).map_err(|_| lost())?;
        self.folders = 0;
        self.under_way.push_back(receiver);
        Ok(())
    }

    /// Only a search that has no thread yet waits for one.
    fn start_thread(&mut self, host: &mut dyn Host) -> Result<(), Error> {
        let slot = loop {
            match ThreadSlot::take() {
                Some(slot) => break slot,
                None if self.threads > 0 => return Ok(()),
                None => thread::sleep(WAIT_STEP),
            }
            host.go_on()?;
        };
        let (query, ended) = (Arc::clone(&self.query), self.ended.clone());
        let batches = self.queue.1.clone();
        let work = move || {
            let _slot = slot;
            let mut scanner = Scanner::new(&query, &ended);
            for (files, pieces) in batches {
                scanner.search_batch(&files, &pieces);
            }
        };
        let builder = thread::Builder::new().name("toolbound-search".to_owned());
        match builder.spawn(work) {
            Ok(_) => self.threads += 1,
            Err(_) if self.threads > 0 => {}
            Err(_) => return Err(lost()),
        }
        Ok(())
    }

    fn take_oldest(&mut self, report: &mut Report, host: &mut dyn Host) -> Result<(), Error> {
        let Some(pieces) = self.under_way.pop_front() else {
            return Ok(());
        };
        loop {
            host.go_on()?;
            let piece = match pieces.recv_timeout(WAIT_STEP) {
                Ok(piece) => piece,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Err(lost()),
            };
            for event in piece.events {
                report.take(event, host)?;
            }
            if piece.is_last {
                return Ok(());
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

/// One of the [`SEARCH_THREADS`].
struct ThreadSlot;

impl ThreadSlot {
    fn take() -> Option<Self> {
        let one_more = |alive| (alive < SEARCH_THREADS).then_some(alive + 1);
        THREADS_ALIVE
            .try_update(Ordering::Relaxed, Ordering::Relaxed, one_more)
            .ok()?;
        Some(Self)
    }
}

impl Drop for ThreadSlot {
    fn drop(&mut self) {
        THREADS_ALIVE.fetch_sub(1, Ordering::Relaxed);
    }
}

fn lost() -> Error {
    Error::Failed("a thread of this search was lost; try again".to_owned())
}
