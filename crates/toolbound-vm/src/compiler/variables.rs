//! Scopes, and where each name's value is kept.

use std::collections::{HashMap, HashSet};

use limits_core::internal::fixed::vm::SPELLING_CHECKS;
use toolbound_syntax::internal::{Name, Span};

use super::body::Body;
use super::modules::Binding;
use super::usage::Effects;
use super::{Compiler, Result, unknown_names};
use crate::bytecode::{Capture, Op, Reg};
use crate::unwind::CatchableError;

/// Variables spill from this register on, which leaves the rest for expressions.
const FIRST_SPILL: Reg = 160;

pub(super) struct Local {
    name: Box<str>,
    pub(super) reg: Reg,
    storage: VariableStorage,
}

/// The variables that are in scope in a function, in the order declared.
#[derive(Default)]
pub(super) struct Locals {
    in_order: Vec<Local>,
    /// Where each name is in `in_order`, innermost last.
    positions: HashMap<Box<str>, Vec<usize>>,
}

impl Locals {
    pub(super) fn last(&self) -> Option<&Local> {
        self.in_order.last()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name)?.last().copied()
    }

    fn push(&mut self, local: Local) {
        let positions = self.positions.entry(local.name.clone()).or_default();
        positions.push(self.in_order.len());
        self.in_order.push(local);
    }

    /// Removes the variables from position `start` on, and adds their names to `ended`.
    fn end_from(&mut self, start: usize, ended: &mut HashSet<Box<str>>) {
        for local in self.in_order.drain(start..) {
            if let Some(positions) = self.positions.get_mut(&local.name) {
                positions.pop();
            }
            ended.insert(local.name);
        }
    }
}

/// How a register or a capture leads to a variable's value.
#[derive(Clone, Copy)]
enum VariableStorage {
    /// The register holds the value itself. Closures copy it.
    Direct,
    /// The register holds a handle to the value, since the variable is both captured and assigned.
    Shared,
    /// The register holds a list with the value at this position, since registers had run short.
    Spilled(i64),
}

#[derive(Default)]
pub(super) struct Scope {
    /// Where it starts in its function's locals.
    start: usize,
    /// The list of its spilled variables, and their number. Each `let` appends to it.
    spill: Option<(Reg, i64)>,
}

/// The variables of enclosing functions that a function uses.
#[derive(Default)]
pub(super) struct Captures {
    /// Where a new closure finds each of them.
    pub(super) sources: Vec<Capture>,
    by_name: HashMap<Box<str>, (Capture, VariableStorage)>,
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    Register(Reg),
    Shared(Reg),
    Capture(u32),
    SharedCapture(u32),
    Spilled(Capture, i64),
    Global(Binding),
}

/// Where a declaration puts its value.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Register(Reg),
    Spilled(Reg),
    Global(u32),
}

impl Body {
    fn find(&self, name: &str) -> Option<(Capture, VariableStorage)> {
        match self.locals.position(name) {
            Some(position) => {
                let local = &self.locals.in_order[position];
                Some((Capture::Register(local.reg), local.storage))
            }
            None => self.captures.by_name.get(name).copied(),
        }
    }

    fn in_innermost_scope(&mut self, name: &str) -> Option<&mut Local> {
        let start = self.scopes.last().map_or(0, |scope| scope.start);
        let position = self.locals.position(name)?;
        if position < start {
            return None;
        }
        Some(&mut self.locals.in_order[position])
    }
}

impl Compiler<'_> {
    /// Gives the first free register, for [`leave_scope`](Self::leave_scope).
    pub(super) fn enter_scope(&mut self) -> Reg {
        let body = &mut self.unit.body;
        body.scopes.push(Scope {
            start: body.locals.in_order.len(),
            spill: None,
        });
        body.top
    }

    pub(super) fn leave_scope(&mut self, top: Reg) {
        let body = &mut self.unit.body;
        let start = body.scopes.pop().unwrap_or_default().start;
        body.locals.end_from(start, &mut self.unit.ended);
        self.release(top);
    }

    pub(super) fn is_at_top_level(&self) -> bool {
        self.unit.enclosing.is_empty() && self.unit.body.scopes.len() == 1
    }

    /// Finds room for a name that is about to be declared. Repeating a `let` takes no more.
    pub(super) fn slot_for(&mut self, name: &Name) -> Result<Slot> {
        if self.is_at_top_level()
            && let Some(binding) = self.binding(&name.text)
        {
            return Ok(Slot::Global(binding.global));
        }
        if let Some(&mut Local {
            reg,
            storage: VariableStorage::Direct | VariableStorage::Shared,
            ..
        }) = self.unit.body.in_innermost_scope(&name.text)
        {
            return Ok(Slot::Register(reg));
        }
        if let Some((list, _)) = *self.spill() {
            return Ok(Slot::Spilled(list));
        }
        let dst = self.temporary(name.span)?;
        if dst < FIRST_SPILL {
            return Ok(Slot::Register(dst));
        }
        self.emit(
            Op::NewList {
                dst,
                first: dst,
                count: 0,
            },
            name.span,
        );
        *self.spill() = Some((dst, 0));
        Ok(Slot::Spilled(dst))
    }

    fn spill(&mut self) -> &mut Option<(Reg, i64)> {
        let scope = self.unit.body.scopes.last_mut();
        &mut scope.expect("a function is itself a scope").spill
    }

    /// Declares a name, whose first value `produce` puts in the register that it is given.
    pub(super) fn initialise(
        &mut self,
        name: &Name,
        slot: Slot,
        produce: impl FnOnce(&mut Self, Reg) -> Result<()>,
    ) -> Result<()> {
        let (top, reg) = match slot {
            Slot::Register(reg) => (self.top(), reg),
            _ => (self.top(), self.temporary(name.span)?),
        };
        produce(self, reg)?;
        match slot {
            Slot::Register(_) => self.bind(name, reg),
            Slot::Spilled(list) => {
                self.emit(
                    Op::ExtendList {
                        list,
                        first: reg,
                        count: 1,
                    },
                    name.span,
                );
                let position = self.spill().map_or(0, |(_, count)| count);
                *self.spill() = Some((list, position + 1));
                self.unit.body.locals.push(Local {
                    name: name.text.clone(),
                    reg: list,
                    storage: VariableStorage::Spilled(position),
                });
            }
            Slot::Global(global) => {
                self.emit(Op::SetGlobal { src: reg, global }, name.span);
                self.mark_declared(&name.text);
            }
        }
        self.release(top);
        Ok(())
    }

    pub(super) fn declare_as_nil(&mut self, name: &Name) -> Result<()> {
        let slot = self.slot_for(name)?;
        self.initialise(name, slot, |compiler, dst| {
            compiler.emit(Op::LoadNil { dst }, name.span);
            Ok(())
        })
    }

    /// Gives a name to the value that is in `reg`.
    pub(super) fn bind(&mut self, name: &Name, reg: Reg) {
        let body = &mut self.unit.body;
        let is_shared =
            body.usage.captured.contains(&name.text) && body.usage.assigned.contains(&name.text);
        let storage = if is_shared {
            VariableStorage::Shared
        } else {
            VariableStorage::Direct
        };
        let local = Local {
            name: name.text.clone(),
            reg,
            storage,
        };
        match body
            .in_innermost_scope(&name.text)
            .filter(|earlier| earlier.reg == reg)
        {
            Some(earlier) => *earlier = local,
            None => body.locals.push(local),
        }
        if is_shared {
            self.emit(Op::NewVariable { reg }, name.span);
        }
    }

    /// Declares the names that the code about to be compiled assigns without a `let`.
    pub(super) fn prepare_for(&mut self, effects: &Effects) -> Result<()> {
        self.unit.body.context.assigns_midway = effects.assigns_midway;
        for name in &effects.assigned {
            match self.resolve(&name.text) {
                None => self.declare_as_nil(name)?,
                // A function's variable must not overwrite an import that happens to share its
                // name.
                Some(import @ Place::Global(_))
                    if !self.unit.enclosing.is_empty()
                        && self.namespace().only_imported.contains(&name.text) =>
                {
                    let slot = self.slot_for(name)?;
                    self.initialise(name, slot, |compiler, dst| {
                        compiler.load(import, dst, name.span);
                        Ok(())
                    })?;
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    pub(super) fn resolve(&mut self, name: &str) -> Option<Place> {
        let found = self.unit.body.find(name).or_else(|| self.capture(name));
        match found {
            Some((Capture::Register(reg), VariableStorage::Direct)) => Some(Place::Register(reg)),
            Some((Capture::Register(reg), VariableStorage::Shared)) => Some(Place::Shared(reg)),
            Some((Capture::Capture(capture), VariableStorage::Direct)) => {
                Some(Place::Capture(capture))
            }
            Some((Capture::Capture(capture), VariableStorage::Shared)) => {
                Some(Place::SharedCapture(capture))
            }
            Some((list, VariableStorage::Spilled(position))) => {
                Some(Place::Spilled(list, position))
            }
            None => self.binding(name).map(Place::Global),
        }
    }

    /// Passes a variable of an enclosing function down through every function in between.
    fn capture(&mut self, name: &str) -> Option<(Capture, VariableStorage)> {
        let mut outer = self.unit.enclosing.iter().enumerate().rev();
        let (owner, (mut source, storage)) =
            outer.find_map(|(level, body)| Some((level, body.find(name)?)))?;
        for body in self.unit.enclosing[owner + 1..]
            .iter_mut()
            .chain([&mut self.unit.body])
        {
            let captures = &mut body.captures;
            captures.sources.push(source);
            source = Capture::Capture(captures.sources.len() as u32 - 1);
            captures.by_name.insert(name.into(), (source, storage));
        }
        Some((source, storage))
    }

    pub(super) fn load(&mut self, place: Place, dst: Reg, span: Span) {
        let op = match place {
            Place::Register(src) => return self.emit_move(dst, src, span),
            Place::Shared(variable) => Op::GetVariable { dst, variable },
            Place::Capture(capture) => Op::GetCapture { dst, capture },
            Place::SharedCapture(capture) => Op::GetCapturedVariable { dst, capture },
            Place::Spilled(list, int) => Op::GetIndexInt {
                dst,
                container: self.spill_list(list, dst, span),
                int,
            },
            Place::Global(binding) => Op::GetGlobal {
                dst,
                global: binding.global,
            },
        };
        self.emit(op, span);
    }

    /// The register of a list of spilled variables: its own, or `spare`.
    fn spill_list(&mut self, list: Capture, spare: Reg, span: Span) -> Reg {
        match list {
            Capture::Register(reg) => return reg,
            Capture::Capture(capture) => self.emit(
                Op::GetCapture {
                    dst: spare,
                    capture,
                },
                span,
            ),
        }
        spare
    }

    pub(super) fn store(&mut self, place: Place, src: Reg, span: Span) -> Result<()> {
        let op = match place {
            Place::Register(dst) if dst == src => return Ok(()),
            Place::Register(dst) => Op::Move { dst, src },
            Place::Spilled(list, int) => {
                let index = self.temporary(span)?;
                let spare = self.temporary(span)?;
                self.emit(Op::LoadInt { dst: index, int }, span);
                Op::SetIndex {
                    container: self.spill_list(list, spare, span),
                    index,
                    src,
                }
            }
            Place::Shared(variable) => Op::SetVariable { src, variable },
            // A variable that a closure assigns is always shared.
            Place::Capture(capture) | Place::SharedCapture(capture) => {
                Op::SetCapturedVariable { src, capture }
            }
            Place::Global(binding) => Op::SetGlobal {
                src,
                global: binding.global,
            },
        };
        self.emit(op, span);
        Ok(())
    }

    pub(super) fn variable(&mut self, name: &str, dst: Reg, span: Span) -> Result<()> {
        match self.resolve(name) {
            Some(place) => {
                self.load(place, dst, span);
                if self.is_appended_list(name) {
                    self.emit(Op::Share { list: dst }, span);
                }
            }
            None if self.unit.ended.contains(name) => {
                let hint = "its block has ended; declare it with `let` before that block";
                return Err(self.syntax_error(format!("Undefined variable: {name}"), hint, span));
            }
            None => {
                let failure = self.undefined("variable", name);
                self.emit_failure(failure, span)?;
            }
        }
        Ok(())
    }

    pub(super) fn has_hints_left(&self) -> bool {
        self.program.failures.len() < SPELLING_CHECKS
    }

    /// The error for a `variable` or `function` that is declared nowhere.
    pub(super) fn undefined(&self, what: &str, name: &str) -> CatchableError {
        let error = CatchableError::new("name", format!("Undefined {what}: {name}"));
        if !self.has_hints_left() {
            return error;
        }
        let bodies = self.unit.enclosing.iter().chain([&self.unit.body]);
        let locals = bodies
            .flat_map(|body| &body.locals.in_order)
            .map(|local| &*local.name);
        let in_scope = locals.chain(self.global_names());
        error.hint(unknown_names::hint(name, what == "function", in_scope))
    }
}
