//! The operator's log, on stderr.
//!
//! A host may never read its server's stderr, and a full pipe would then block whichever thread
//! logs next. So lines go through a bounded queue to a thread of their own, and are dropped and
//! counted when it is full.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Instant;

use clap::{ArgAction, Args, ValueEnum};
use toolbound_runtime::internal::escape_controls;
use toolbound_runtime::internal::fixed::command::{
    LOG_FLUSH_POLL, LOG_FLUSH_WAIT, LOG_QUEUE_LINES,
};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::terminal;

/// Set on first use, so that a quiet run starts no thread.
static QUEUE: OnceLock<SyncSender<Vec<u8>>> = OnceLock::new();
static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, Args)]
#[command(next_help_heading = "Log")]
pub(crate) struct LogFlags {
    /// Log each call on stderr, not only warnings and errors; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
    /// The form of the log's lines
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogFlags {
    pub(crate) fn start(&self) {
        let level = match self.verbose {
            0 => Level::WARN,
            1 => Level::INFO,
            _ => Level::DEBUG,
        };
        // Other crates are left out, since the MCP library logs whole requests.
        let own_crates = Targets::new().with_target("toolbound", level);
        let format = self.log_format;
        let lines = fmt::layer()
            .with_target(false)
            .with_writer(move || Line(format));
        let log = tracing_subscriber::registry().with(own_crates);
        match format {
            Format::Text => log.with(lines).init(),
            Format::Json => log.with(lines.json().flatten_event(true)).init(),
        }
    }
}

/// Gives the queued lines a moment to be written before the process ends.
pub(crate) fn flush() {
    let deadline = Instant::now() + LOG_FLUSH_WAIT;
    while UNWRITTEN.load(Ordering::SeqCst) > 0 && Instant::now() < deadline {
        thread::sleep(LOG_FLUSH_POLL);
    }
}

/// Takes one event in one write, and queues it as one line with no hidden character.
struct Line(Format);

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = text.trim_end_matches('\n');
        let mut line = Vec::new();
        match self.0 {
            Format::Text => line.extend(escape_controls(text).bytes()),
            Format::Json => terminal::EscapeHidden(&mut line).write_all(text.as_bytes())?,
        }
        line.push(b'\n');
        UNWRITTEN.fetch_add(1, Ordering::SeqCst);
        if QUEUE.get_or_init(start_writer).try_send(line).is_err() {
            UNWRITTEN.fetch_sub(1, Ordering::SeqCst);
            DROPPED.fetch_add(1, Ordering::SeqCst);
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// If the thread cannot be started, the queue is closed and every line is dropped.
fn start_writer() -> SyncSender<Vec<u8>> {
    let (queue, lines) = mpsc::sync_channel::<Vec<u8>>(LOG_QUEUE_LINES);
    let write_lines = move || {
        for line in lines {
            drop(io::stderr().write_all(&line));
            if UNWRITTEN.fetch_sub(1, Ordering::SeqCst) == 1 {
                report_dropped_lines();
            }
        }
    };
    drop(
        thread::Builder::new()
            .name("toolbound-log".to_owned())
            .spawn(write_lines),
    );
    queue
}

fn report_dropped_lines() {
    let lines = DROPPED.swap(0, Ordering::SeqCst);
    if lines > 0 {
        tracing::warn!(lines, "dropped log lines while nothing read them");
    }
}
