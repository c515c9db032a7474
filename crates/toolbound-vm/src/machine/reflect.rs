//! What the library may know of the running program: its functions, calls and tasks.

use std::iter;

use toolbound_syntax::internal::Span;

use super::Vm;
use crate::heap::{Closure, Coroutine, Ref};
use crate::unwind::Result;

/// A call of one of the script's functions that has not returned.
pub(crate) struct OpenCall<'a> {
    pub(crate) function: &'a str,
    pub(crate) module: &'a str,
    /// How far it has got.
    pub(crate) span: Span,
}

impl<'a> Vm<'a> {
    /// The task that is running, perhaps through coroutines that it resumed. The top level is none.
    pub(crate) fn current_task(&self) -> Result<Option<Ref<Coroutine>>> {
        let mut head = self.scheduler.current;
        // A task that is being cancelled has its canceller as a resumer.
        while self.task_number(head).is_none() {
            self.pay(1)?;
            match self.heap.coroutines[head].resumer {
                Some(resumer) => head = resumer,
                None => return Ok(None),
            }
        }
        Ok(Some(head))
    }

    /// Positive, and different for each task of a run. `None` if the coroutine was never spawned.
    pub(crate) fn task_number(&self, coroutine: Ref<Coroutine>) -> Option<usize> {
        self.heap.coroutines[coroutine]
            .task
            .map(|serial| serial as usize)
    }

    pub(crate) fn is_cancelled(&self, task: Ref<Coroutine>) -> bool {
        self.heap.coroutines[task].is_cancelled
    }

    /// The names of the function that a coroutine started in, and of that function's module.
    pub(crate) fn origin_of(&self, coroutine: Ref<Coroutine>) -> (&'a str, &'a str) {
        self.names_of(self.heap.coroutines[coroutine].function)
    }

    /// The name of the module whose code called the current function.
    pub(crate) fn calling_module(&self) -> Option<&'a str> {
        let caller = self.frames.last()?;
        Some(&self.program.module_at(caller.pc as usize - 1).name)
    }

    pub(crate) fn module_of(&self, closure: Ref<Closure>) -> &'a str {
        self.names_of(self.heap.closures[closure].function).1
    }

    fn names_of(&self, function: u32) -> (&'a str, &'a str) {
        let function = &self.program.functions[function as usize];
        (
            &function.name,
            &self.program.modules[function.module as usize].name,
        )
    }

    /// The calls in the current coroutine, innermost first, less the library's and the top level.
    pub(crate) fn open_calls(&self) -> Result<impl Iterator<Item = OpenCall<'a>>> {
        self.pay(self.frames.len())?;
        // The top level runs as a call from the function that starts the run.
        let outer = if self.scheduler.current == self.scheduler.main {
            2
        } else {
            0
        };
        let positions = self
            .frames
            .iter()
            .map(|frame| frame.pc as usize)
            .chain(iter::once(self.pc));
        let count = (self.frames.len() + 1).saturating_sub(outer);
        let program = self.program;
        Ok(positions.rev().take(count).filter_map(move |pc| {
            let position = pc.checked_sub(1)?;
            let module = program.module_at(position);
            if module.is_library {
                return None;
            }
            Some(OpenCall {
                function: &program.function_at(position).name,
                module: &module.name,
                span: program.sites[position].span,
            })
        }))
    }
}
