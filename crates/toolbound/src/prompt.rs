//! Asks the person who runs `toolbound call` or `toolbound run` to approve a call.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Mutex;

use limits_core::internal::fixed::command::{ANSWER_BYTES, PROMPT_POLL_INTERVAL};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};
use toolbound_runtime::internal::{asking_operator, lock};
use toolbound_runtime::{Builder, Question};

/// Held by whoever writes a question or the progress line. It says whether keys that were typed
/// before the next question are to be dropped.
pub(crate) static TERMINAL: Mutex<bool> = Mutex::new(false);

/// `builder`, asking on the terminal if there is one. Without one, such calls are refused.
pub(crate) fn if_possible(builder: Builder) -> Builder {
    if !io::stdin().is_terminal() && !io::stderr().is_terminal() {
        return builder;
    }
    asking_operator(builder, |question| ask(question).unwrap_or(false))
}

/// [`if_possible`] for a script, whose calls the person has not typed and so cannot answer unseen.
pub(crate) fn for_script(builder: Builder) -> Builder {
    *lock(&TERMINAL) = true;
    if_possible(builder)
}

fn ask(question: &Question) -> io::Result<bool> {
    let mut drops_typed_keys = lock(&TERMINAL);
    if question.is_settled() {
        return Ok(false);
    }
    let (stdin, stderr) = (io::stdin(), io::stderr());
    let mut keyboard = first_terminal(stdin.as_fd(), stderr.as_fd())?;
    let mut screen = first_terminal(stderr.as_fd(), stdin.as_fd())?;
    if std::mem::replace(&mut drops_typed_keys, true) {
        tcflush(&keyboard, QueueSelector::IFlush)?;
    }
    write!(screen, "\n{question}\nRun it? [y/N] ")?;

    let interval = Timespec::try_from(PROMPT_POLL_INTERVAL).map_err(io::Error::other)?;
    while !question.is_settled() {
        let mut waiting = [PollFd::new(&keyboard, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| poll(&mut waiting, Some(&interval)))? > 0 {
            let mut line = [0; ANSWER_BYTES];
            let length = keyboard.read(&mut line)?;
            let answer = line[..length].trim_ascii().to_ascii_lowercase();
            return Ok(answer == b"y" || answer == b"yes");
        }
    }
    writeln!(screen)?;
    Ok(false)
}

fn first_terminal(first: BorrowedFd<'_>, second: BorrowedFd<'_>) -> io::Result<File> {
    let chosen = if first.is_terminal() { first } else { second };
    Ok(chosen.try_clone_to_owned()?.into())
}
