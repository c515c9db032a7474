//! Runs a program to its end on the calling thread.
//!
//! A run is a [`Child`] that needs no thread of its own, since its caller takes turns of the
//! child's loop without a break until the program has ended. Between two turns the run writes as
//! much of the input as the pipe takes. So neither a program that reads nothing nor one that
//! prints before it has read everything can block the run.

use crate::child::InputPipe;
use crate::os::Interest;
use crate::{Child, Command, Error, Hooks, Outcome};

pub(crate) fn run(command: &Command<'_>, hooks: &mut dyn Hooks) -> Result<Outcome, Error> {
    let mut unsent: &[u8] = &command.stdin;
    let mut input = None;
    if !unsent.is_empty() {
        input = Some(InputPipe::new()?);
    }
    let mut child = Child::start_on_this_thread(command, input.as_ref(), hooks)?;
    loop {
        if let Some(pipe) = &input {
            unsent = &unsent[pipe.write_what_fits(unsent)..];
            if unsent.is_empty() {
                // Closing the pipe shows the program the end of its input.
                input = None;
            }
        }
        let until = hooks.before_wait();
        let room = input
            .as_ref()
            .map_or(Interest::Nothing, InputPipe::interest);
        if let Some(outcome) = child.take_turn([room, Interest::Nothing], until, hooks)? {
            return Ok(outcome);
        }
    }
}
