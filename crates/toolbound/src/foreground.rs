//! A call that a person waits for: Ctrl-C, a progress line, and the result as text.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{fs, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use toolbound_runtime::internal::fixed::command::PROGRESS_LINE_INTERVAL;
use toolbound_runtime::internal::{escape_controls, remarks};
use toolbound_runtime::{Call, CallResult, Cancel, Runtime};

use crate::{prompt, terminal};

/// Makes `call`. A signal cancels it, so that its processes end and its output so far is shown.
pub(crate) fn call(runtime: &Runtime, call: Call, label: &str) -> io::Result<CallResult> {
    let cancel = cancel_on_signal()?;
    let result = with_progress(label, || runtime.call(call.cancel_with(&cancel)));
    // With the call over, the next signal should end this process as usual.
    cancel.cancel();
    Ok(result)
}

/// A handle that the first request to end cancels. A later one has its default effect.
///
/// Ctrl-Z is refused: it would suspend Toolbound, which enforces timeouts, while the tools run on.
pub(crate) fn cancel_on_signal() -> io::Result<Cancel> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGTSTP])?;
    if !is_hang_up_ignored() {
        signals.add_signal(SIGHUP)?;
    }
    let cancel = Cancel::new();
    let on_signal = cancel.clone();
    thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            if signal == SIGTSTP {
                terminal::note(
                    "not suspended, since tools would run on past their time; Ctrl-C ends them",
                );
                continue;
            }
            // A terminal that closes sends SIGHUP twice: through its shell, and by itself.
            if on_signal.is_cancelled() && signal != SIGHUP {
                drop(emulate_default_handler(signal));
            }
            on_signal.cancel();
        }
    })?;
    Ok(cancel)
}

/// Whether this process was started as `nohup` does it, to outlast its terminal.
fn is_hang_up_ignored() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

fn with_progress<T>(label: &str, work: impl FnOnce() -> T) -> T {
    const ERASE_LINE: &str = "\r\x1b[K";
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return work();
    }
    thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        drop(thread::Builder::new().spawn_scoped(scope, move || {
            let mut seconds = 0;
            while finished.recv_timeout(PROGRESS_LINE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The line must not be drawn over a question.
                let Ok(_terminal) = prompt::TERMINAL.try_lock() else {
                    continue;
                };
                seconds += 1;
                drop(write!(
                    io::stderr(),
                    "{ERASE_LINE}running {} ({seconds}s)",
                    escape_controls(label)
                ));
            }
            if seconds > 0 {
                drop(write!(io::stderr(), "{ERASE_LINE}"));
            }
        }));
        work()
    })
}

/// Puts the output alone on stdout, and all that Toolbound has to say on stderr.
pub(crate) fn show(result: &CallResult, as_json: bool) -> io::Result<()> {
    let shown = if as_json {
        terminal::write_json(result)
    } else {
        show_text(result)
    };
    match shown {
        // A reader such as `head` may close the pipe early. Keep the call's own exit code then.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn show_text(result: &CallResult) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let output = result.output();
    stdout.write_all(output.as_bytes())?;
    stdout.write_all(result.stdout())?;
    if stdout.is_terminal() && !output.is_empty() && !output.ends_with('\n') {
        writeln!(stdout)?;
    }
    stdout.flush()?;
    io::stderr().write_all(result.stderr())?;
    if let Some(error) = result.error() {
        terminal::error(error);
    }
    for remark in remarks(result) {
        terminal::note(remark);
    }
    Ok(())
}
