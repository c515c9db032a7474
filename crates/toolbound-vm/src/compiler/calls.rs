//! Calls, indexing and field access.

use std::iter;
use std::vec::IntoIter;

use toolbound_syntax::internal::{Expr, ExprKind, Name, Span, Suffix, SuffixKind};

use super::modules::Binding;
use super::operators::{Literal, literal};
use super::variables::Place;
use super::{Compiler, Result};
use crate::bytecode::{Constant, NATIVE_ARGUMENTS, Op, Reg};
use crate::hints;
use crate::library::{self, Builtin};
use crate::machine::Native;
use crate::unwind::CatchableError;

/// What a call reaches, where that can be told from its text.
#[derive(Clone, Copy)]
pub(super) enum Callee {
    /// A native, by its global name.
    Builtin(&'static Native),
    /// A native, by its name in a module. Arguments that are left out are nil.
    Member(&'static Native),
    Function(u32),
    Host(u32),
    /// Whatever is in this place at the time.
    Variable(Place),
}

impl Compiler<'_> {
    fn callee_of(&self, binding: Binding) -> Callee {
        match binding.constant {
            Some(Constant::Function(function)) => Callee::Function(function),
            Some(Constant::Native(native)) => Callee::Member(self.natives[native]),
            _ => Callee::Variable(Place::Global(binding)),
        }
    }
    pub(super) fn postfix(&mut self, base: Expr, suffixes: Vec<Suffix>, dst: Reg) -> Result<()> {
        let work = self.workspace(dst, base.span)?;
        let mut suffixes = suffixes.into_iter();
        let result = if suffixes.len() == 1 { dst } else { work };
        let mut value = match &base.kind {
            ExprKind::Name(name)
                if self.named_suffix(name, base.span, &mut suffixes, work, result)? =>
            {
                result
            }
            ExprKind::Name(name)
                if self.is_appended_list(name)
                    && let Some(Suffix {
                        kind: SuffixKind::Index(index),
                        ..
                    }) = suffixes.as_slice().first()
                    && self.is_plain_index(index)?
                    && let Some(place) = self.resolve(name) =>
            {
                self.load(place, work, base.span);
                work
            }
            _ => self.operand_in(base, work)?,
        };
        while let Some(suffix) = suffixes.next() {
            self.release(work + 1);
            let result = if suffixes.len() == 0 { dst } else { work };
            self.suffix(value, suffix, work, result)?;
            value = result;
        }
        Ok(())
    }

    fn suffix(&mut self, value: Reg, suffix: Suffix, base: Reg, dst: Reg) -> Result<()> {
        self.pay(1)?;
        let span = suffix.span;
        let op = match suffix.kind {
            SuffixKind::Index(index) => match literal(&index) {
                Some(Literal::Int(int)) => Op::GetIndexInt {
                    dst,
                    container: value,
                    int,
                },
                _ => Op::GetIndex {
                    dst,
                    container: value,
                    index: self.operand(index)?,
                },
            },
            SuffixKind::Field(name) => Op::GetField {
                dst,
                record: value,
                site: self.field_site(&name),
            },
            SuffixKind::Call(arguments) => {
                self.emit_move(base, value, span);
                Op::Call {
                    dst,
                    base,
                    count: self.push_all(arguments)?,
                }
            }
            SuffixKind::Method(name, arguments) => {
                self.register(span)?;
                let site = self.field_site(&name);
                self.emit(
                    Op::GetMethod {
                        base,
                        record: value,
                        site,
                    },
                    span,
                );
                Op::CallMethod {
                    dst,
                    base,
                    count: 1 + self.push_all(arguments)?,
                }
            }
        };
        self.emit(op, span);
        Ok(())
    }

    /// Compiles `name(...)`, or `name.member` for an imported module, and says whether it did.
    fn named_suffix(
        &mut self,
        name: &str,
        span: Span,
        suffixes: &mut IntoIter<Suffix>,
        work: Reg,
        dst: Reg,
    ) -> Result<bool> {
        let module = match self.resolve(name) {
            Some(Place::Global(Binding {
                constant: Some(Constant::Module(module)),
                ..
            })) => Some(module),
            _ => None,
        };
        let Some(suffix) = suffixes.as_mut_slice().first_mut() else {
            return Ok(false);
        };
        match (&mut suffix.kind, module) {
            (SuffixKind::Call(arguments), _) => match self.callee(name)? {
                Some(callee) => {
                    self.call(callee, name, std::mem::take(arguments), work, dst, span)?
                }
                None => self.failing_call(
                    self.undefined("function", name),
                    std::mem::take(arguments),
                    span,
                )?,
            },
            (SuffixKind::Field(member), Some(module)) => match self.member(module, member) {
                Ok(binding) => self.load(Place::Global(binding), dst, member.span),
                Err(failure) => self.emit_failure(failure, member.span)?,
            },
            (SuffixKind::Method(member, arguments), Some(module)) => {
                match self.member(module, member) {
                    Ok(binding) => self.call(
                        self.callee_of(binding),
                        &member.text,
                        std::mem::take(arguments),
                        work,
                        dst,
                        member.span,
                    )?,
                    Err(failure) => {
                        self.failing_call(failure, std::mem::take(arguments), member.span)?
                    }
                }
            }
            _ => return Ok(false),
        }
        suffixes.next();
        Ok(true)
    }

    fn member(&self, module: u32, name: &Name) -> std::result::Result<Binding, CatchableError> {
        if let Some(&binding) = self.namespaces[module as usize].exports.get(&name.text) {
            return Ok(binding);
        }
        let error = CatchableError::new("key", format!("Missing module export: {}", name.text));
        if !self.has_hints_left() {
            return Err(error);
        }
        Err(error.hint(hints::missing_export(
            &name.text,
            &self.program.modules[module as usize],
        )))
    }

    pub(super) fn callee(&mut self, name: &str) -> Result<Option<Callee>> {
        Ok(match self.resolve(name) {
            // In `let keys = keys(m)` the variable does not exist yet.
            Some(Place::Global(binding))
                if binding.is_pending && self.unit.enclosing.is_empty() =>
            {
                self.builtin(name)?.or(Some(self.callee_of(binding)))
            }
            Some(Place::Global(binding)) => Some(self.callee_of(binding)),
            Some(place) => Some(Callee::Variable(place)),
            None if self.program.modules[self.unit.module as usize].is_library => {
                self.builtin(name)?
            }
            None => match self.host_function(name) {
                Some(function) => Some(Callee::Host(function)),
                None => self.builtin(name)?,
            },
        })
    }

    pub(super) fn host_function(&self, name: &str) -> Option<u32> {
        self.inputs
            .functions
            .iter()
            .position(|(other, _)| other == name)
            .map(|position| position as u32)
    }

    fn builtin(&mut self, name: &str) -> Result<Option<Callee>> {
        if let Some(&known) = self.builtins.get(name) {
            return Ok(known);
        }
        let callee = match library::builtin(name) {
            None => None,
            Some(Builtin::Native(native)) => Some(Callee::Builtin(native)),
            Some(Builtin::Written(definition)) => {
                let module = self.library_module(definition)?;
                self.namespaces[module as usize]
                    .bindings
                    .get(name)
                    .copied()
                    .map(|binding| self.callee_of(binding))
            }
        };
        self.builtins.insert(name.into(), callee);
        Ok(callee)
    }

    fn call(
        &mut self,
        callee: Callee,
        name: &str,
        mut arguments: Vec<Expr>,
        base: Reg,
        dst: Reg,
        span: Span,
    ) -> Result<()> {
        let given = arguments.len();
        let (least, most) = match callee {
            Callee::Builtin(native) => (native.required(), native.arity()),
            Callee::Member(native) => (0, native.arity()),
            Callee::Function(function) => {
                let function = &self.program.functions[function as usize];
                let arity = usize::from(function.arity);
                (
                    if function.module == self.unit.module {
                        arity
                    } else {
                        0
                    },
                    arity,
                )
            }
            Callee::Host(_) => self
                .namespace()
                .externs
                .get(name)
                .map_or((given, given), |&arity| (arity, arity)),
            Callee::Variable(_) => (given, given),
        };
        if let Callee::Builtin(native) | Callee::Member(native) = callee
            && let Some(refusal) = native.refusal(name)
        {
            return self.failing_call(refusal, arguments, span);
        }
        if !(least..=most).contains(&given) {
            let least = if matches!(callee, Callee::Builtin(_)) {
                least
            } else {
                most
            };
            let mut error = hints::wrong_count(name, least..=most, given);
            if let Callee::Builtin(native) | Callee::Member(native) = callee {
                error = error.hint(hints::native_arguments(native.name()));
            }
            return self.failing_call(error, arguments, span);
        }
        arguments.extend(iter::repeat_n(
            Expr {
                kind: ExprKind::Nil,
                span,
            },
            most - given,
        ));
        let op = match callee {
            Callee::Builtin(native) | Callee::Member(native) => {
                self.native_call(native, arguments, dst)?
            }
            Callee::Function(function) => {
                self.push_all(arguments)?;
                Op::CallDirect {
                    dst,
                    base,
                    function,
                    cost: 0,
                    entry: 0,
                }
            }
            Callee::Host(function) => {
                self.list(arguments, base, span)?;
                Op::CallHost {
                    dst,
                    arguments: base,
                    function,
                }
            }
            Callee::Variable(place) => {
                self.load(place, base, span);
                Op::Call {
                    dst,
                    base,
                    count: self.push_all(arguments)?,
                }
            }
        };
        self.emit(op, span);
        Ok(())
    }

    /// A native reads its arguments where they are, so variables are not copied for it.
    fn native_call(&mut self, native: &'static Native, given: Vec<Expr>, dst: Reg) -> Result<Op> {
        let mut arguments = [0; NATIVE_ARGUMENTS];
        let is_length = matches!(native.global_name(), Some("len" | "collection_len"));
        for (reg, argument) in arguments.iter_mut().zip(given) {
            *reg = if is_length {
                self.borrowed_operand(argument)?
            } else {
                self.operand(argument)?
            };
        }
        Ok(match native.global_name() {
            _ if is_length => Op::Length {
                dst,
                a: arguments[0],
            },
            Some("push" | "list_push") => Op::Push {
                dst,
                list: arguments[0],
                src: arguments[1],
            },
            _ => Op::CallNative {
                dst,
                arguments,
                native: self.natives.intern(native),
            },
        })
    }

    /// A call that is sure to fail still evaluates its arguments first.
    fn failing_call(
        &mut self,
        failure: CatchableError,
        arguments: Vec<Expr>,
        span: Span,
    ) -> Result<()> {
        let top = self.top();
        for argument in arguments {
            self.operand(argument)?;
            self.release(top);
        }
        self.emit_failure(failure, span)
    }
}
