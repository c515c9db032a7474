//! The cases of each instruction that the [inner loop](super::dispatch) leaves undone.

use toolbound_syntax::internal::BinaryOp;

use super::Vm;
use crate::bytecode::{Capture, Op, Reg, Test};
use crate::cost;
use crate::heap::{Closure, Record, Str, Variable, Wake};
use crate::hints;
use crate::unwind::{Result, Unwind, UnwindCause};
use crate::value::Value;

impl Vm<'_> {
    #[inline(never)]
    pub(super) fn execute(&mut self) -> Result<()> {
        let op = &self.program.code[self.pc - 1];
        self.heap.begin_instruction();
        let (dst, result) = match *op {
            Op::Add { dst, a, b } => (
                dst,
                self.arithmetic(BinaryOp::Add, self.reg(a), self.reg(b)),
            ),
            Op::Subtract { dst, a, b } => (
                dst,
                self.arithmetic(BinaryOp::Subtract, self.reg(a), self.reg(b)),
            ),
            Op::Multiply { dst, a, b } => (
                dst,
                self.arithmetic(BinaryOp::Multiply, self.reg(a), self.reg(b)),
            ),
            Op::Divide { dst, a, b } => (
                dst,
                self.arithmetic(BinaryOp::Divide, self.reg(a), self.reg(b)),
            ),
            Op::Modulo { dst, a, b } => (
                dst,
                self.arithmetic(BinaryOp::Modulo, self.reg(a), self.reg(b)),
            ),
            Op::AddInt { dst, a, int } => (
                dst,
                self.arithmetic(BinaryOp::Add, self.reg(a), Value::Int(int)),
            ),
            Op::SubtractInt { dst, a, int } => (
                dst,
                self.arithmetic(BinaryOp::Subtract, self.reg(a), Value::Int(int)),
            ),
            Op::MultiplyInt { dst, a, int } => (
                dst,
                self.arithmetic(BinaryOp::Multiply, self.reg(a), Value::Int(int)),
            ),
            Op::DivideInt { dst, a, int } => (
                dst,
                self.arithmetic(BinaryOp::Divide, self.reg(a), Value::Int(int)),
            ),
            Op::ModuloInt { dst, a, int } => (
                dst,
                self.arithmetic(BinaryOp::Modulo, self.reg(a), Value::Int(int)),
            ),
            Op::AddFloat { dst, a, float } => (
                dst,
                self.arithmetic(BinaryOp::Add, self.reg(a), float.into()),
            ),
            Op::SubtractFloat { dst, a, float } => (
                dst,
                self.arithmetic(BinaryOp::Subtract, self.reg(a), float.into()),
            ),
            Op::MultiplyFloat { dst, a, float } => (
                dst,
                self.arithmetic(BinaryOp::Multiply, self.reg(a), float.into()),
            ),
            Op::DivideFloat { dst, a, float } => (
                dst,
                self.arithmetic(BinaryOp::Divide, self.reg(a), float.into()),
            ),
            Op::Append { list, src } => (list, self.append(self.reg(list), self.reg(src))),
            Op::Negate { dst, a } => (dst, self.negate(self.reg(a))),
            Op::LoadBigInt { dst, string } => (
                dst,
                self.parse_digits(&self.heap.text(Str::constant(string))),
            ),
            Op::Interpolate { dst, first, count } => (dst, self.interpolate(first, count)),
            Op::NewVariable { reg } => (
                reg,
                self.store(Variable(self.reg(reg))).map(Value::Variable),
            ),
            Op::NewList { dst, first, count } => (
                dst,
                self.store(self.regs(first, count).to_vec())
                    .map(Value::List),
            ),
            Op::NewMap { dst } => (dst, self.new_map().map(Value::Map)),
            Op::NewRecord {
                dst,
                first,
                count,
                shape,
            } => (
                dst,
                self.store(Record {
                    shape,
                    fields: self.regs(first, count).into(),
                })
                .map(Value::Record),
            ),
            Op::NewClosure { dst, function } => (dst, self.new_closure(function)),
            Op::GetIndex {
                dst,
                container,
                index,
            } => (dst, self.index(self.reg(container), self.reg(index))),
            Op::GetIndexInt {
                dst,
                container,
                int,
            } => (dst, self.index(self.reg(container), Value::Int(int))),
            Op::GetField {
                dst,
                record,
                ref site,
            } => (dst, self.read_field(self.reg(record), site, false)),
            Op::GetMethod {
                base,
                record,
                ref site,
            } => {
                self.set_reg(base + 1, self.reg(record));
                (base, self.read_field(self.reg(record), site, true))
            }
            Op::Length { dst, a } => (dst, self.length(self.reg(a))),
            Op::Push { dst, list, src } => (dst, self.push_checked(self.reg(list), self.reg(src))),
            Op::CallHost {
                dst,
                arguments,
                function,
            } => (dst, self.call_host(function, self.reg(arguments))),
            _ => return self.execute_control(op),
        };
        self.set_reg(dst, result?);
        Ok(())
    }

    /// The instructions that do not simply give a value.
    fn execute_control(&mut self, op: &Op) -> Result<()> {
        match *op {
            Op::JumpIf { a, b, test, target } => {
                self.jump_if(self.reg(a), test, self.reg(b), target)
            }
            Op::JumpIfInt {
                a,
                test,
                target,
                int,
            } => self.jump_if(self.reg(a), test, Value::Int(int), target),
            Op::JumpIfFloat {
                a,
                test,
                target,
                float,
            } => self.jump_if(self.reg(a), test, float.into(), target),
            Op::JumpIfStr {
                a,
                when,
                string,
                target,
            } => self.jump_if(
                self.reg(a),
                Test::IS_EQUAL.when(when),
                Value::Str(Str::constant(string)),
                target,
            ),
            Op::LoopIf {
                a,
                b,
                test,
                cost,
                target,
            } => {
                self.jump_if(self.reg(a), test, self.reg(b), target)?;
                self.consume_fuel(cost)
            }
            Op::LoopStep {
                a,
                b,
                test,
                step,
                cost,
                target,
            }
            | Op::LoopFloatStep {
                a,
                b,
                test,
                step,
                cost,
                target,
            } => {
                let size = match op {
                    Op::LoopStep { .. } => Value::Int(step.abs().into()),
                    _ => f64::from(step.abs()).into(),
                };
                let op = if step < 0 {
                    BinaryOp::Subtract
                } else {
                    BinaryOp::Add
                };
                let counter = self.arithmetic(op, self.reg(a), size)?;
                self.set_reg(a, counter);
                self.execute_control(&Op::LoopIf {
                    a,
                    b,
                    test,
                    cost,
                    target,
                })
            }
            Op::BeginAppend { list } => {
                if let Value::List(list) = self.reg(list) {
                    self.heap.unshared.begin_append(list);
                }
                Ok(())
            }
            Op::Share { list } => {
                if let Value::List(list) = self.reg(list) {
                    self.heap.unshared.share(list);
                }
                Ok(())
            }
            Op::IterOpen { state } => self.open_iterator(state),
            Op::IterStart { state } => self.start_iterator(state),
            Op::IterRange { state, count } => self.start_range(state, count),
            Op::ExtendList { list, first, count } => {
                for item in first..first + count {
                    self.push_checked(self.reg(list), self.reg(item))?;
                }
                Ok(())
            }
            Op::SetIndex {
                container,
                index,
                src,
            } => self.set_index(self.reg(container), self.reg(index), self.reg(src)),
            Op::SetField {
                record,
                src,
                ref site,
            } => self.write_field(self.reg(record), site, self.reg(src)),
            Op::Call { dst, base, count } => self.call(dst, base, count),
            Op::CallMethod { dst, base, count } => self.call_method(dst, base, count),
            Op::CallDirect {
                dst,
                base,
                function,
                ..
            } => self.enter(dst, base, function),
            Op::Return { src } => self.finish(Wake::Value(self.reg(src))),
            Op::Yield { src } => self.yield_value(self.reg(src)),
            Op::Throw { src } => Err(UnwindCause::Raised(self.thrown(self.reg(src))?).into()),
            Op::Rethrow { src } => match self.reg(src) {
                Value::Record(error) => Err(UnwindCause::Raised(error).into()),
                _ => Err(UnwindCause::TaskCancelled.into()),
            },
            Op::Fail { failure } => Err(self.program.failures[failure as usize].clone().into()),
            Op::GetGlobal { global, .. } => {
                let name = &self.program.globals[global as usize].name;
                Err(Unwind::error("name", format!("Undefined variable: {name}"))
                    .hint("its `let` has not run yet; move that up"))
            }
            _ => unreachable!("the inner loop completes every {op:?}"),
        }
    }

    fn jump_if(&mut self, a: Value, test: Test, b: Value, target: u32) -> Result<()> {
        let holds = if test.is_equality() {
            test.holds_if_equal(self.equal(a, b)?)
        } else {
            test.holds(self.order(a, b)?)
        };
        if holds {
            self.pc = target as usize;
        }
        Ok(())
    }

    fn new_closure(&mut self, function: u32) -> Result<Value> {
        let sources = &self.program.functions[function as usize].captures;
        self.pay(sources.len() / cost::CAPTURES_PER_STEP)?;
        let captures = sources.iter().map(|&source| match (source, self.reg(0)) {
            (Capture::Register(reg), _) => self.reg(reg),
            (Capture::Capture(capture), Value::Function(own)) => {
                self.heap.closures[own].captures[capture as usize]
            }
            (Capture::Capture(_), _) => Value::Nil,
        });
        self.store(Closure {
            function,
            captures: captures.collect(),
        })
        .map(Value::Function)
    }

    fn open_iterator(&mut self, state: Reg) -> Result<()> {
        let iterable = self.reg(state);
        if let Some(open) = self.method(iterable, "__iter__")? {
            return self.call_with(state, open, iterable);
        }
        if self.is_iterator(iterable)? {
            Ok(())
        } else {
            Err(self.not_iterable(iterable))
        }
    }

    fn start_iterator(&mut self, state: Reg) -> Result<()> {
        if !self.is_iterator(self.reg(state))? {
            return Err(Unwind::type_error(
                "__iter__ must return a list or a record with __next__",
            ));
        }
        self.set_reg(state + 1, Value::Int(0));
        Ok(())
    }

    fn start_range(&mut self, state: Reg, count: u8) -> Result<()> {
        let mut arguments = [Value::Nil; 3];
        arguments[..count.into()].copy_from_slice(self.regs(state, count));
        let [start, end, stride] = self.range_bounds(arguments)?;
        if matches!(stride, Value::Int(0)) {
            return Err(Unwind::type_error("Value is not iterable")
                .hint("the step of `range` cannot be zero"));
        }
        if let [Value::Int(_), Value::Int(_), Value::Int(_)] = [start, end, stride] {
            self.set_reg(state, end);
            self.set_reg(state + 1, start);
            self.set_reg(state + 2, stride);
            return Ok(());
        }
        let list = self.range(start, end, stride)?;
        self.set_reg(state, list);
        self.start_iterator(state)
    }

    pub(super) fn call_next(&mut self, state: Reg, dst: Reg, cost: u32) -> Result<()> {
        self.heap.begin_instruction();
        self.pay(cost as usize)?;
        let iterator = self.reg(state);
        let next = self.method(iterator, "__next__")?.unwrap_or_default();
        self.call_with(dst, next, iterator)
    }

    fn is_iterator(&self, value: Value) -> Result<bool> {
        Ok(matches!(value, Value::List(_)) || self.method(value, "__next__")?.is_some())
    }

    fn method(&self, value: Value, name: &str) -> Result<Option<Value>> {
        match value {
            Value::Record(record) => self.field(record, name),
            _ => Ok(None),
        }
    }

    fn not_iterable(&self, value: Value) -> Unwind {
        if let Value::Map(_) = value {
            return Unwind::type_error(
                "maps are not directly iterable; use 'for k in keys(m)' to iterate keys or 'for v in values(m)' for values",
            );
        }
        self.wrong_type(
            "Value is not iterable",
            value,
            hints::iteration(self.type_name(value)),
        )
    }
}
