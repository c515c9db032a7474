//! Calls that need more than the inner loop does: room, a message, or arguments filled in.

use super::Vm;
use super::native::Native;
use crate::bytecode::{NATIVE_ARGUMENTS, Reg, WINDOW};
use crate::heap::Frame;
use crate::hints;
use crate::unwind::{FatalError, Result, Unwind};
use crate::value::Value;

impl<'a> Vm<'a> {
    pub(super) fn call(&mut self, dst: Reg, base: Reg, count: u8) -> Result<()> {
        let id = match self.reg(base) {
            Value::Function(closure) => self.heap.closures[closure].function,
            Value::Native(native) => {
                return self.call_native(dst, base, count, self.natives[native]);
            }
            other => {
                let message = format!("Cannot call non-function: {}", self.excerpt(other)?);
                return Err(Unwind::error("call", message)
                    .hint("a variable hides any function or builtin of the same name"));
            }
        };
        let function = &self.program.functions[id as usize];
        let is_imported = function.is_top_level
            && function.module != self.program.function_at(self.pc - 1).module;
        if count > function.arity || (count < function.arity && !is_imported) {
            let arity = function.arity.into();
            return Err(hints::wrong_count(&function.name, arity..=arity, count.into()).into());
        }
        self.push_frame(dst, base, id)?;
        for missing in count..function.arity {
            self.set_reg(missing + 1, Value::Nil);
        }
        self.consume_fuel(function.cost)
    }

    pub(super) fn call_method(&mut self, dst: Reg, base: Reg, count: u8) -> Result<()> {
        if let Value::Module(_) = self.reg(base + 1) {
            self.set_reg(base + 1, self.reg(base));
            return self.call(dst, base + 1, count - 1);
        }
        let passes_one_more = self
            .signature(self.reg(base))
            .is_some_and(|(_, arity)| arity + 1 == usize::from(count));
        match self.call(dst, base, count) {
            Err(unwind) if passes_one_more => {
                Err(unwind
                    .hint("`r.f(a)` calls `f(r, a)`; give the function a first parameter `self`"))
            }
            result => result,
        }
    }

    /// Calls `function` with one argument, on behalf of the current instruction.
    pub(super) fn call_with(&mut self, dst: Reg, function: Value, argument: Value) -> Result<()> {
        let base = self.program.sites[self.pc - 1].live;
        // A collection would clear these two registers, so make room before filling them.
        self.make_room_for_call(base)?;
        self.set_reg(base, function);
        self.set_reg(base + 1, argument);
        self.call(dst, base, 1)
    }

    fn call_native(
        &mut self,
        dst: Reg,
        base: Reg,
        count: u8,
        native: &'static Native,
    ) -> Result<()> {
        if let Some(refusal) = native.refusal(native.name()) {
            return Err(refusal.into());
        }
        if usize::from(count) > native.arity() {
            return Err(hints::wrong_count(
                native.name(),
                native.arity()..=native.arity(),
                count.into(),
            )
            .into());
        }
        let mut arguments = [Value::Nil; NATIVE_ARGUMENTS];
        arguments[..count.into()].copy_from_slice(self.regs(base + 1, count));
        let result = native.call(self, arguments)?;
        self.set_reg(dst, result);
        Ok(())
    }

    pub(super) fn enter(&mut self, dst: Reg, base: Reg, function: u32) -> Result<()> {
        self.push_frame(dst, base, function)?;
        self.consume_fuel(self.program.functions[function as usize].cost)
    }

    fn push_frame(&mut self, dst: Reg, base: Reg, function: u32) -> Result<()> {
        self.make_room_for_call(base)?;
        self.frames.push(Frame {
            pc: self.pc as u32,
            base: self.base as u32,
            dst,
        });
        self.base += usize::from(base);
        self.pc = self.program.functions[function as usize].entry as usize;
        // A collection while making room may have cut the stack's length, but not its capacity.
        self.extend_stack();
        Ok(())
    }

    fn make_room_for_call(&mut self, base: Reg) -> Result<()> {
        if self.frames.len() >= self.heap.coroutines[self.scheduler.current].frame_limit {
            return Err(FatalError::Frames.into());
        }
        self.make_room_in(1, |vm| &mut vm.frames)?;
        self.update_frame_room();
        self.make_room_for_window(self.base + usize::from(base))
    }

    pub(super) fn make_room_for_window(&mut self, base: usize) -> Result<()> {
        // Frames keep a base in 32 bits.
        u32::try_from(base).map_err(|_| FatalError::Memory)?;
        while self.stack.capacity() < base + WINDOW {
            self.make_room_in(base + WINDOW - self.stack.len(), |vm| &mut vm.stack)?;
        }
        Ok(())
    }

    /// Lengthens the stack to hold the current window, and if there is room, the next few calls.
    pub(super) fn extend_stack(&mut self) {
        if self.stack.len() < self.base + WINDOW {
            self.stack.resize(
                self.stack.capacity().min(self.base + 2 * WINDOW),
                Value::Nil,
            );
        }
    }

    pub(super) fn update_frame_room(&mut self) {
        self.frame_room = self
            .frames
            .capacity()
            .min(self.heap.coroutines[self.scheduler.current].frame_limit);
    }

    /// Charges for bytecode, with `pc` at the instruction that comes next.
    pub(super) fn consume_fuel(&mut self, cost: u32) -> Result<()> {
        if self.meter.consume_fuel(cost) {
            Ok(())
        } else {
            self.refuel()
        }
    }

    #[cold]
    pub(super) fn refuel(&mut self) -> Result<()> {
        // If the coroutine stops here, the next instruction counts as the one in progress.
        self.pc += 1;
        self.meter.refuel()?;
        self.heap.begin_instruction();
        self.end_turn_if_due()?;
        self.pc -= 1;
        Ok(())
    }

    /// Whether `function` can be called with just one argument, and has no need of more.
    pub(crate) fn takes_one_argument(&self, function: Value) -> bool {
        match function {
            Value::Native(id) => {
                (self.natives[id].required()..=self.natives[id].arity()).contains(&1)
            }
            _ => self
                .signature(function)
                .is_some_and(|(_, arity)| arity == 1),
        }
    }

    /// A function's name and parameter count.
    pub(crate) fn signature(&self, function: Value) -> Option<(&'a str, usize)> {
        match function {
            Value::Function(closure) => {
                let function =
                    &self.program.functions[self.heap.closures[closure].function as usize];
                Some((&function.name, function.arity.into()))
            }
            Value::Native(id) => Some((self.natives[id].name(), self.natives[id].arity())),
            _ => None,
        }
    }
}
