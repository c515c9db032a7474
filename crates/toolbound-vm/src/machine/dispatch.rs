//! The inner loop, which fetches instructions and runs them.
//!
//! Nearly all of a script's time is spent here, so the loop keeps its two hottest values in local
//! variables: `ahead`, the code from the current instruction on, and `regs`, the current call's
//! window of registers. The window has exactly 256 values, so a `u8` indexes it with no bounds
//! check.
//!
//! Each arm of the `match` handles only the common case of its instruction, such as adding two
//! small ints or reading a field at its cached slot, and then continues the loop through one of the
//! macros (`give!`, `jump_if!`, `proceed!`). In any other case the arm does nothing and control
//! falls out of the `match` to [`execute`](super::execute), which handles errors, collections and
//! the rarer types. Both must charge the same steps for the same work.
//!
//! Code that needs `&mut self` goes through `with_machine!`, which stores the position in `self.pc`
//! first and reloads both locals afterwards. The helpers are macros because they `continue` the
//! loop and assign those locals. A call of a script's function pushes a [`Frame`] and moves the
//! window, so it never recurses in Rust.

use std::hint::cold_path;

use toolbound_syntax::internal::BinaryOp;

use super::Vm;
use super::arithmetic::{as_exact_float, on_small_numbers, order_of_small_numbers};
use super::native::Run;
use crate::bytecode::{Capture, Op, WINDOW};
use crate::cost;
use crate::heap::{Closure, Fields, Frame, Record, Str, Variable};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

#[inline(always)]
fn window(stack: &mut [Value], base: usize) -> &mut [Value; WINDOW] {
    stack[base..]
        .first_chunk_mut()
        .expect("the stack reaches a window past every base")
}

/// A list position, or a number past the end of any list if `index` is not one.
#[inline(always)]
fn position(index: Value) -> usize {
    /// Adding this leaves a float's whole part in its low bits. A cast would take longer.
    const SHIFT: f64 = (1u64 << 52) as f64;
    if let Value::Int(int) = index {
        return int as usize;
    }
    cold_path();
    match index {
        Value::Float(float) if float.get() + SHIFT - SHIFT == float.get() => (float.get() + SHIFT)
            .to_bits()
            .wrapping_sub(SHIFT.to_bits())
            as usize,
        _ => usize::MAX,
    }
}

impl Vm<'_> {
    /// Runs the current coroutine until something stops it.
    pub(super) fn dispatch(&mut self) -> Unwind {
        let Err(unwind) = self.run_instructions();
        unwind
    }

    #[inline(never)]
    fn run_instructions(&mut self) -> Result<std::convert::Infallible> {
        let program = self.program;
        let code = &program.code[..];
        // The code from the current instruction on. Unlike an index, it needs no scaling.
        let mut ahead = code[self.pc..].iter();
        let mut regs = window(&mut self.stack, self.base);

        macro_rules! pc {
            () => {
                code.len() - ahead.len() + 1
            };
        }
        macro_rules! go_to {
            ($target:expr) => {
                ahead = code[$target as usize..].iter()
            };
        }
        macro_rules! proceed {
            () => {{
                ahead.next();
                continue;
            }};
        }
        macro_rules! reg {
            ($reg:expr) => {
                regs[usize::from($reg)]
            };
        }
        // Each of the macros below goes on to the next instruction if it succeeds.
        macro_rules! give {
            ($dst:expr, $value:expr) => {{
                reg!($dst) = $value;
                proceed!()
            }};
        }
        macro_rules! jump_if {
            ($condition:expr, $target:expr) => {{
                if $condition {
                    go_to!($target);
                    continue;
                }
                proceed!()
            }};
        }
        /// Runs code that needs the whole machine, and may move the stack or the position.
        macro_rules! with_machine {
            ($work:expr) => {{
                self.pc = pc!();
                $work;
                go_to!(self.pc);
                regs = window(&mut self.stack, self.base);
                continue;
            }};
        }
        macro_rules! pay_and_jump_if {
            ($cost:expr, $condition:expr, $target:expr) => {{
                if $condition {
                    go_to!($target);
                } else {
                    cold_path();
                    ahead.next();
                }
                if self.meter.consume_fuel($cost) {
                    continue;
                }
                cold_path();
                // The position is already that of the instruction to come.
                with_machine!({
                    self.pc -= 1;
                    self.refuel()?
                })
            }};
        }
        macro_rules! arithmetic {
            ($op:ident, $dst:expr, $a:expr, $b:expr) => {
                on_small_numbers!(BinaryOp::$op, reg!($a), $b, |result| give!($dst, result))
            };
        }
        macro_rules! compare {
            ($a:expr, $b:expr, $test:expr, $target:expr) => {
                order_of_small_numbers!(reg!($a), $b, |order| jump_if!($test.holds(order), $target))
            };
        }
        macro_rules! enter {
            ($dst:expr, $base:expr, $entry:expr, $cost:expr) => {{
                let base = self.base + usize::from($base);
                if self.frames.len() < self.frame_room
                    && let Some(callee) = self
                        .stack
                        .get_mut(base..base + WINDOW)
                        .and_then(|slice| slice.first_chunk_mut())
                {
                    self.frames.push(Frame {
                        pc: pc!() as u32,
                        base: self.base as u32,
                        dst: $dst,
                    });
                    self.base = base;
                    regs = callee;
                    pay_and_jump_if!($cost, true, $entry)
                }
            }};
        }
        macro_rules! call {
            ($dst:expr, $base:expr, $count:expr) => {
                if let Value::Function(closure) = reg!($base) {
                    let function =
                        &program.functions[self.heap.closures[closure].function as usize];
                    if function.arity == $count {
                        enter!($dst, $base, function.entry, function.cost)
                    }
                }
            };
        }
        macro_rules! capture {
            ($capture:expr) => {
                match regs[0] {
                    Value::Function(closure) => {
                        self.heap.closures[closure].captures[$capture as usize]
                    }
                    _ => Value::Nil,
                }
            };
        }
        macro_rules! cached_field {
            ($record:expr, $site:expr) => {
                match $record {
                    Value::Record(record) => {
                        let record = &mut self.heap.records[record];
                        if record.shape == $site.shape.get() {
                            record.fields.get_mut($site.slot.get() as usize)
                        } else if record.fields.len() <= cost::FIELDS_SEARCHED_FREE {
                            $site
                                .search(&self.shapes, record.shape)
                                .and_then(|slot| record.fields.get_mut(slot))
                        } else {
                            None
                        }
                    }
                    _ => None,
                }
            };
        }
        macro_rules! element {
            ($list:expr, $index:expr) => {
                self.heap.lists[$list].get_mut(position($index))
            };
        }

        loop {
            let op = ahead
                .as_slice()
                .first()
                .expect("every function ends in a return");
            match *op {
                Op::Move { dst, src } => give!(dst, reg!(src)),
                Op::LoadNil { dst } => give!(dst, Value::Nil),
                Op::LoadBool { dst, truth } => give!(dst, truth.into()),
                Op::LoadInt { dst, int } => give!(dst, Value::Int(int)),
                Op::LoadFloat { dst, float } => give!(dst, float.into()),
                Op::LoadStr { dst, string } => give!(dst, Value::Str(Str::constant(string))),

                Op::GetGlobal { dst, global } => match self.globals[global as usize] {
                    Value::Unset => {}
                    value => give!(dst, value),
                },
                Op::SetGlobal { src, global } => {
                    self.globals[global as usize] = reg!(src);
                    proceed!()
                }
                Op::NewVariable { reg } => {
                    if self.heap.try_make_room::<Variable>(0) {
                        give!(reg, Value::Variable(self.heap.insert(Variable(reg!(reg)))))
                    }
                }
                Op::GetVariable { dst, variable } => {
                    if let Value::Variable(variable) = reg!(variable) {
                        give!(dst, self.heap.variables[variable].0)
                    }
                }
                Op::SetVariable { src, variable } => {
                    if let Value::Variable(variable) = reg!(variable) {
                        self.heap.variables[variable].0 = reg!(src);
                        proceed!()
                    }
                }
                Op::GetCapture { dst, capture } => give!(dst, capture!(capture)),
                Op::GetCapturedVariable { dst, capture } => {
                    if let Value::Variable(variable) = capture!(capture) {
                        give!(dst, self.heap.variables[variable].0)
                    }
                }
                Op::SetCapturedVariable { src, capture } => {
                    if let Value::Variable(variable) = capture!(capture) {
                        self.heap.variables[variable].0 = reg!(src);
                        proceed!()
                    }
                }

                Op::Add { dst, a, b } => {
                    arithmetic!(Add, dst, a, reg!(b));
                    if let (Value::Str(left), Value::Str(right)) = (reg!(a), reg!(b)) {
                        if let Some(joined) = self.heap.join_fast(left, right) {
                            give!(dst, Value::Str(joined))
                        }
                        with_machine!({
                            self.heap.begin_instruction();
                            let joined = self.concatenate(left, right)?;
                            self.set_reg(dst, joined);
                        })
                    }
                }
                Op::Subtract { dst, a, b } => arithmetic!(Subtract, dst, a, reg!(b)),
                Op::Multiply { dst, a, b } => arithmetic!(Multiply, dst, a, reg!(b)),
                Op::Divide { dst, a, b } => arithmetic!(Divide, dst, a, reg!(b)),
                Op::Modulo { dst, a, b } => arithmetic!(Modulo, dst, a, reg!(b)),
                Op::AddInt { dst, a, int } => arithmetic!(Add, dst, a, Value::Int(int)),
                Op::SubtractInt { dst, a, int } => arithmetic!(Subtract, dst, a, Value::Int(int)),
                Op::MultiplyInt { dst, a, int } => arithmetic!(Multiply, dst, a, Value::Int(int)),
                Op::DivideInt { dst, a, int } => arithmetic!(Divide, dst, a, Value::Int(int)),
                Op::ModuloInt { dst, a, int } => arithmetic!(Modulo, dst, a, Value::Int(int)),
                Op::AddFloat { dst, a, float } => arithmetic!(Add, dst, a, Value::from(float)),
                Op::SubtractFloat { dst, a, float } => {
                    arithmetic!(Subtract, dst, a, Value::from(float))
                }
                Op::MultiplyFloat { dst, a, float } => {
                    arithmetic!(Multiply, dst, a, Value::from(float))
                }
                Op::DivideFloat { dst, a, float } => {
                    arithmetic!(Divide, dst, a, Value::from(float))
                }

                Op::Jump { target } => jump_if!(true, target),
                Op::JumpIfTruth { a, when, target } => {
                    jump_if!(self.heap.is_truthy(reg!(a)) == when, target)
                }
                Op::JumpIfNil { a, when, target } => jump_if!(reg!(a).is_nil() == when, target),
                Op::JumpIfStr {
                    a,
                    when,
                    string,
                    target,
                } => {
                    let Value::Str(text) = reg!(a) else {
                        jump_if!(!when, target)
                    };
                    if let Some(order) = self.heap.order_fast(text, Str::constant(string)) {
                        jump_if!(order.is_eq() == when, target)
                    }
                }
                Op::JumpIf { a, b, test, target } => {
                    compare!(a, reg!(b), test, target);
                    if let (Value::Str(a), Value::Str(b)) = (reg!(a), reg!(b))
                        && let Some(order) = self.heap.order_fast(a, b)
                    {
                        jump_if!(test.holds(Some(order)), target)
                    }
                }
                Op::JumpIfInt {
                    a,
                    test,
                    target,
                    int,
                } => compare!(a, Value::Int(int), test, target),
                Op::JumpIfFloat {
                    a,
                    test,
                    target,
                    float,
                } => compare!(a, Value::from(float), test, target),

                Op::Loop { cost, target } => pay_and_jump_if!(cost, true, target),
                Op::LoopIf {
                    a,
                    b,
                    test,
                    cost,
                    target,
                } => {
                    order_of_small_numbers!(reg!(a), reg!(b), |order| pay_and_jump_if!(
                        cost,
                        test.holds(order),
                        target
                    ))
                }
                Op::LoopStep {
                    a,
                    b,
                    test,
                    step,
                    cost,
                    target,
                } => {
                    if let Value::Int(counter) = reg!(a)
                        && let Some(counter) = counter.checked_add(step.into())
                        && let Value::Int(limit) = reg!(b)
                    {
                        reg!(a) = Value::Int(counter);
                        pay_and_jump_if!(cost, test.holds(Some(counter.cmp(&limit))), target)
                    }
                }
                Op::LoopFloatStep {
                    a,
                    b,
                    test,
                    step,
                    cost,
                    target,
                } => {
                    if let Value::Float(counter) = reg!(a)
                        && let Some(limit) = as_exact_float(reg!(b))
                    {
                        let counter = counter.get() + f64::from(step);
                        reg!(a) = counter.into();
                        pay_and_jump_if!(cost, test.holds(counter.partial_cmp(&limit)), target)
                    }
                }
                Op::IterOpen { state } => {
                    if let Value::List(_) = reg!(state) {
                        proceed!()
                    }
                }
                Op::IterStart { state } => {
                    if let Value::List(_) = reg!(state) {
                        give!(state.wrapping_add(1), Value::Int(0))
                    }
                }
                Op::IterNext {
                    state,
                    dst,
                    cost,
                    target,
                } => {
                    let item = match (
                        reg!(state),
                        reg!(state.wrapping_add(1)),
                        reg!(state.wrapping_add(2)),
                    ) {
                        (Value::List(list), Value::Int(position), _) => self.heap.lists[list]
                            .get(position as usize)
                            .map(|&item| (item, position + 1)),
                        (Value::Int(end), Value::Int(position), Value::Int(stride)) => {
                            let is_within = if stride > 0 {
                                position < end
                            } else {
                                position > end
                            };
                            if is_within {
                                Some((Value::Int(position), position.saturating_add(stride)))
                            } else {
                                None
                            }
                        }
                        _ => with_machine!(self.call_next(state, dst, cost)?),
                    };
                    let Some((item, position)) = item else {
                        give!(dst, Value::Nil)
                    };
                    reg!(dst) = item;
                    reg!(state.wrapping_add(1)) = Value::Int(position);
                    pay_and_jump_if!(cost, true, target)
                }

                Op::NewRecord {
                    dst,
                    first,
                    count,
                    shape,
                } => {
                    if let Some(values) = regs[first.into()..].first_chunk()
                        && usize::from(count) <= values.len()
                        && self.heap.try_make_room::<Record>(0)
                    {
                        let fields = Fields::from_buf_and_len(*values, count.into());
                        give!(
                            dst,
                            Value::Record(self.heap.insert(Record { shape, fields }))
                        )
                    }
                }
                Op::NewClosure { dst, function } => {
                    let sources = &program.functions[function as usize].captures[..];
                    let mut values = [Value::Nil; 2];
                    if sources.len() <= values.len() && self.heap.try_make_room::<Closure>(0) {
                        for (value, &source) in values.iter_mut().zip(sources) {
                            *value = match source {
                                Capture::Register(reg) => reg!(reg),
                                Capture::Capture(capture) => capture!(capture),
                            };
                        }
                        let captures = smallvec::SmallVec::from_buf_and_len(values, sources.len());
                        give!(
                            dst,
                            Value::Function(self.heap.insert(Closure { function, captures }))
                        )
                    }
                }
                Op::GetIndex {
                    dst,
                    container,
                    index,
                } => {
                    if let Value::List(list) = reg!(container)
                        && let Some(&mut item) = element!(list, reg!(index))
                    {
                        give!(dst, item)
                    }
                    if let Value::Map(map) = reg!(container)
                        && let Some(entry) = self.heap.find_fast(map, reg!(index))
                    {
                        give!(dst, self.heap.maps[map].value(entry))
                    }
                    if let Value::Str(string) = reg!(container)
                        && let Some(character) = self.heap.char_fast(string, position(reg!(index)))
                    {
                        give!(dst, Value::Str(character))
                    }
                }
                Op::GetIndexInt {
                    dst,
                    container,
                    int,
                } => {
                    if let Value::List(list) = reg!(container)
                        && let Some(&mut item) = element!(list, Value::Int(int))
                    {
                        give!(dst, item)
                    }
                }
                Op::SetIndex {
                    container,
                    index,
                    src,
                } => {
                    if let Value::List(list) = reg!(container)
                        && let Some(item) = element!(list, reg!(index))
                    {
                        *item = reg!(src);
                        proceed!()
                    }
                    if let Value::Map(map) = reg!(container)
                        && let Some(entry) = self.heap.find_fast(map, reg!(index))
                    {
                        self.heap.maps[map].set_value(entry, reg!(src));
                        proceed!()
                    }
                }
                Op::GetField {
                    dst,
                    record,
                    ref site,
                } => {
                    if let Some(&mut field) = cached_field!(reg!(record), site) {
                        give!(dst, field)
                    }
                }
                Op::SetField {
                    record,
                    src,
                    ref site,
                } => {
                    if let Some(field) = cached_field!(reg!(record), site) {
                        *field = reg!(src);
                        proceed!()
                    }
                }
                Op::GetMethod {
                    base,
                    record,
                    ref site,
                } => {
                    let record = reg!(record);
                    if let Some(&mut method) = cached_field!(record, site) {
                        reg!(base.wrapping_add(1)) = record;
                        give!(base, method)
                    }
                }

                Op::Call { dst, base, count } => call!(dst, base, count),
                Op::CallMethod { dst, base, count } => {
                    if let Value::Record(_) = reg!(base.wrapping_add(1)) {
                        call!(dst, base, count)
                    }
                }
                Op::CallDirect {
                    dst,
                    base,
                    cost,
                    entry,
                    ..
                } => enter!(dst, base, entry, cost),
                Op::CallNative {
                    dst,
                    ref arguments,
                    native,
                } => {
                    let (a, b) = (reg!(arguments[0]), reg!(arguments[1]));
                    let native = self.natives[native];
                    with_machine!({
                        self.heap.begin_instruction();
                        let result = match native.run() {
                            Run::One(run) => run(self, a),
                            Run::Two(run) => run(self, a, b),
                            _ => native.call(self, arguments.map(|reg| self.reg(reg))),
                        }?;
                        self.set_reg(dst, result);
                    })
                }
                Op::Length { dst, a } => match reg!(a) {
                    Value::List(list) => give!(dst, self.heap.lists[list].len().into()),
                    Value::Str(string) => {
                        if let Some(count) = self.heap.strings[string].known_chars() {
                            give!(dst, count.into())
                        }
                    }
                    _ => {}
                },
                Op::Push { dst, list, src } => {
                    if let Value::List(list) = reg!(list) {
                        let items = &mut self.heap.lists[list];
                        if items.len() < items.capacity() {
                            items.push(reg!(src));
                            give!(dst, Value::List(list))
                        }
                    }
                }
                Op::Return { src } => {
                    if let Some(caller) = self.frames.pop() {
                        let result = reg!(src);
                        go_to!(caller.pc);
                        self.base = caller.base as usize;
                        regs = window(&mut self.stack, self.base);
                        reg!(caller.dst) = result;
                        continue;
                    }
                }

                Op::LoadBigInt { .. }
                | Op::Negate { .. }
                | Op::Interpolate { .. }
                | Op::IterRange { .. }
                | Op::NewList { .. }
                | Op::ExtendList { .. }
                | Op::BeginAppend { .. }
                | Op::Append { .. }
                | Op::Share { .. }
                | Op::NewMap { .. }
                | Op::CallHost { .. }
                | Op::Yield { .. }
                | Op::Throw { .. }
                | Op::Rethrow { .. }
                | Op::Fail { .. } => {}
            }
            cold_path();
            with_machine!(self.execute()?)
        }
    }
}
