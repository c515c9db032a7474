//! Coroutines, and switching between them.
//!
//! A task and the coroutines that it has resumed, one within another, form a chain. Only the last
//! one runs, and when it blocks the whole chain waits. The script's top level heads a chain too.

use std::mem;

use super::Vm;
use crate::bytecode::WINDOW;
use crate::cost;
use crate::heap::{Closure, Coroutine, Ref, State, Wake};
use crate::unwind::{FatalError, Result, Unwind, UnwindCause};
use crate::value::Value;

impl Vm<'_> {
    pub(super) fn start_main(&mut self) -> Result<()> {
        let start = self.store(Closure {
            function: self.program.start,
            ..Closure::default()
        })?;
        let main = self.new_coroutine(start)?;
        // The top level is not one of the script's calls.
        self.heap.coroutines[main].frame_limit = self.limits().max_frames() + 1;
        self.scheduler.start(main);
        self.load_coroutine(main)
    }

    /// `function` must have no parameters.
    pub(crate) fn new_coroutine(&mut self, function: Ref<Closure>) -> Result<Ref<Coroutine>> {
        let id = self.heap.closures[function].function;
        let body = &self.program.functions[id as usize];
        self.pay(cost::COROUTINE_SWITCH + body.cost as usize)?;
        let stack = vec![Value::Function(function)];
        let pc = body.entry as usize + 1;
        self.store(Coroutine {
            function: id,
            stack,
            pc,
            ..Coroutine::default()
        })
    }

    pub(crate) fn status(&self, coroutine: Ref<Coroutine>) -> &'static str {
        match self.heap.coroutines[coroutine].state {
            State::Created => "created",
            State::Running => "running",
            State::Suspended => "suspended",
            State::Finished => "finished",
        }
    }

    /// The builtin `resume`. Like every builtin that suspends, it returns [`Unwind::SUSPENDED`],
    /// and the script gets its result from the [`Wake`] that the coroutine is later given.
    pub(crate) fn resume(&mut self, coroutine: Ref<Coroutine>) -> Result<Value> {
        let target = &self.heap.coroutines[coroutine];
        if matches!(target.state, State::Running | State::Finished) || target.blocked_in.is_some() {
            let status = if target.blocked_in.is_some() {
                "blocked"
            } else {
                self.status(coroutine)
            };
            return Err(Unwind::error(
                "runtime",
                format!("Cannot resume {status} coroutine"),
            ));
        }
        let room = self.heap.coroutines[self.scheduler.current]
            .frame_limit
            .checked_sub(self.frames.len() + 1);
        let frame_limit = room
            .filter(|&room| room >= target.frames.len())
            .ok_or(FatalError::Frames)?;
        self.heap.coroutines[coroutine].frame_limit = frame_limit;
        self.switch_to(coroutine, false)
    }

    /// Adds `coroutine`, and any chain below it, to the current chain.
    fn switch_to(&mut self, coroutine: Ref<Coroutine>, cancels: bool) -> Result<Value> {
        let current = self.scheduler.current;
        self.heap.coroutines[current].callee = Some(coroutine);
        let target = &mut self.heap.coroutines[coroutine];
        target.resumer = Some(current);
        target.resumer_cancels = cancels;
        target.blocked_in = None;
        target.generation += 1;
        self.scheduler.next = Some(self.end_of_chain(coroutine)?);
        Err(Unwind::SUSPENDED)
    }

    /// Goes back to the resumer of `coroutine`, if it has one, and says whether it did.
    fn return_to_resumer(&mut self, coroutine: Ref<Coroutine>, wake: Wake) -> bool {
        let callee = &mut self.heap.coroutines[coroutine];
        let Some(resumer) = callee.resumer.take() else {
            return false;
        };
        let wake = if callee.resumer_cancels {
            Wake::Value(Value::True)
        } else {
            wake
        };
        self.scheduler.next = Some(resumer);
        let resumer = &mut self.heap.coroutines[resumer];
        resumer.callee = None;
        resumer.wake = wake;
        true
    }

    pub(super) fn end_of_chain(&self, mut coroutine: Ref<Coroutine>) -> Result<Ref<Coroutine>> {
        while let Some(callee) = self.heap.coroutines[coroutine].callee {
            self.pay(1)?;
            coroutine = callee;
        }
        Ok(coroutine)
    }

    pub(super) fn yield_value(&mut self, value: Value) -> Result<()> {
        let current = self.scheduler.current;
        if current == self.scheduler.main {
            return Err(Unwind::error("runtime", "yield outside coroutine")
                .hint("run the function with `resume(coroutine(f))` or `spawn(f)`"));
        }
        self.return_to_resumer(current, Wake::Value(value));
        let coroutine = &mut self.heap.coroutines[current];
        coroutine.state = State::Suspended;
        coroutine.wake = Wake::Value(Value::Nil);
        if coroutine.task.is_some() {
            self.make_ready(current)?;
        }
        Err(Unwind::SUSPENDED)
    }

    /// Ends the current coroutine.
    pub(super) fn finish(&mut self, ending: Wake) -> Result<()> {
        self.finish_coroutine(self.scheduler.current, ending)?;
        Err(Unwind::SUSPENDED)
    }

    fn finish_coroutine(&mut self, coroutine: Ref<Coroutine>, ending: Wake) -> Result<()> {
        let finished = &mut self.heap.coroutines[coroutine];
        finished.state = State::Finished;
        finished.wake = ending;
        finished.stack = Vec::new();
        finished.generation += 1;
        finished.is_awaited |= finished.resumer.is_some() && !finished.resumer_cancels;
        self.return_to_resumer(coroutine, ending);
        self.finish_task(coroutine, ending)
    }

    /// The builtin `cancel`. The task's `finally` blocks run before it returns.
    pub(crate) fn cancel(&mut self, task: Ref<Coroutine>) -> Result<Value> {
        let target = &mut self.heap.coroutines[task];
        if target.task.is_none()
            || target.state == State::Finished
            || mem::replace(&mut target.is_cancelled, true)
        {
            return Ok(Value::False);
        }
        if target.state == State::Created {
            self.finish_coroutine(task, Wake::Cancelled)?;
            return Ok(Value::True);
        }
        let is_resumed = target.resumer.is_some();
        let mut link = Some(task);
        while let Some(coroutine) = link {
            self.pay(1)?;
            self.heap.coroutines[coroutine].must_unwind = true;
            link = self.heap.coroutines[coroutine].callee;
        }
        if self.heap.coroutines[self.scheduler.current].must_unwind {
            self.scheduler.next = Some(self.scheduler.current);
            return Err(Unwind::SUSPENDED);
        }
        if is_resumed {
            // It is part of another task's chain, and unwinds when that next runs.
            return Ok(Value::True);
        }
        self.abandon_tools(task)?;
        self.switch_to(task, true)
    }

    /// Saves the current coroutine's state, and loads that of the one that runs next.
    pub(super) fn reschedule(&mut self) -> Result<()> {
        self.heap.begin_instruction();
        self.pay(cost::COROUTINE_SWITCH)?;
        self.save_current()?;
        let next = match self.scheduler.next.take() {
            Some(next) => next,
            None => {
                let task = self.next_task()?;
                self.end_of_chain(task)?
            }
        };
        self.load_coroutine(next)
    }

    /// Moves the machine's stack and frames into the current coroutine. A short stack is copied, so
    /// that a waiting coroutine does not hold a whole window of registers.
    fn save_current(&mut self) -> Result<()> {
        let current = self.scheduler.current;
        let top = self.stack_top();
        if self.heap.coroutines[current].state == State::Finished {
            self.frames.clear();
        } else {
            if top <= WINDOW {
                self.pay(top / cost::SAVED_REGISTERS_PER_STEP)?;
                self.make_room_in(top, |vm| &mut vm.heap.coroutines[current].stack)?;
                self.heap.coroutines[current]
                    .stack
                    .extend_from_slice(&self.stack[..top]);
            } else {
                self.stack.truncate(top);
                self.heap.coroutines[current].stack = mem::take(&mut self.stack);
            }
            let coroutine = &mut self.heap.coroutines[current];
            coroutine.pc = self.pc;
            coroutine.base = self.base;
            coroutine.frames = mem::take(&mut self.frames);
        }
        self.pc = 0;
        self.base = 0;
        Ok(())
    }

    fn load_coroutine(&mut self, next: Ref<Coroutine>) -> Result<()> {
        self.scheduler.current = next;
        let is_short = self.heap.coroutines[next].stack.len() <= WINDOW;
        if is_short {
            self.make_room_for_window(self.heap.coroutines[next].base)?;
        }
        let coroutine = &mut self.heap.coroutines[next];
        self.pc = coroutine.pc;
        self.base = coroutine.base;
        self.frames = mem::take(&mut coroutine.frames);
        if is_short {
            let kept = coroutine.stack.len().min(self.stack.len());
            self.stack.splice(..kept, coroutine.stack.drain(..));
        } else {
            self.stack = mem::take(&mut coroutine.stack);
        }
        coroutine.state = State::Running;
        let wake = mem::take(&mut coroutine.wake);
        let must_unwind = mem::take(&mut coroutine.must_unwind);
        self.extend_stack();
        self.update_frame_room();
        match wake {
            _ if must_unwind => return Err(UnwindCause::TaskCancelled.into()),
            Wake::Start => self.pc -= 1,
            Wake::Value(value) => self.deliver(value),
            Wake::Error(error) => return Err(UnwindCause::Raised(error).into()),
            Wake::Cancelled => return Err(Unwind::error("cancelled", "Task cancelled")),
            Wake::Deadlock => return Err(self.deadlock()?),
        }
        Ok(())
    }

    /// Completes the instruction that called a builtin which suspended.
    fn deliver(&mut self, result: Value) {
        if let Some(dst) = self.program.code[self.pc - 1].dst() {
            self.set_reg(dst, result);
        }
    }
}
