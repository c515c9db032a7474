//! How a builtin is written in Rust. The library defines them, and the machine calls them.
//!
//! A native is a Rust function of the [`Vm`] and its arguments. It sees values only through the
//! machine's methods, which pay for what they read and make. Three rules are left to it:
//!
//! - Work that costs more than a pass over its input calls [`Vm::pay`] as it goes.
//! - Its own buffers grow through [`Vm::grow`], [`Vm::push_to`] and [`Vm::write`], or are
//!   [reserved](Vm::reserve) first. That is released when it returns.
//! - It does not recurse on a script's data.
//!
//! Any allocation may collect garbage. The arguments, all that they reach, and all that the native
//! has made are safe until it returns. A native cannot call a script's function: what takes a
//! callback is written in Nodus, in its module's `source`.

use std::collections::HashMap;
use std::ops::Index;

use super::Vm;
use crate::bytecode::NATIVE_ARGUMENTS;
use crate::unwind::{CatchableError, Result};
use crate::value::{NativeId, Value};

/// A native's code, by the number of its parameters.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Run {
    Zero(fn(&mut Vm) -> Result<Value>),
    One(fn(&mut Vm, Value) -> Result<Value>),
    Two(fn(&mut Vm, Value, Value) -> Result<Value>),
    Three(fn(&mut Vm, Value, Value, Value) -> Result<Value>),
    Four(fn(&mut Vm, Value, Value, Value, Value) -> Result<Value>),
    /// Takes any arguments, and throws an error saying that this feature is left out.
    LeftOut(&'static str),
}

#[derive(Debug)]
pub(crate) struct Native {
    global: Option<&'static str>,
    member: Option<&'static str>,
    is_exported: bool,
    optional: usize,
    run: Run,
}

impl Native {
    /// A builtin that any script can call with no import.
    pub(crate) const fn global(name: &'static str, run: Run) -> Self {
        Self {
            global: Some(name),
            member: None,
            is_exported: false,
            optional: 0,
            run,
        }
    }

    /// A function that its module exports, or a method. Arguments that are left out are nil.
    pub(crate) const fn member(name: &'static str, run: Run) -> Self {
        Self {
            global: None,
            ..Self::global(name, run).exported_as(name)
        }
    }

    /// A function that only its module's `source` can see.
    pub(crate) const fn private(name: &'static str, run: Run) -> Self {
        Self {
            is_exported: false,
            ..Self::member(name, run)
        }
    }

    /// Makes a global builtin a member of its module too.
    pub(crate) const fn exported_as(self, name: &'static str) -> Self {
        Self {
            member: Some(name),
            is_exported: true,
            ..self
        }
    }

    /// Lets a call by the global name leave out this many of the last arguments, which are then
    /// nil.
    pub(crate) const fn optional(self, count: usize) -> Self {
        Self {
            optional: count,
            ..self
        }
    }

    pub(crate) fn global_name(&self) -> Option<&'static str> {
        self.global
    }

    pub(crate) fn member_name(&self) -> Option<&'static str> {
        self.member
    }

    pub(crate) fn name(&self) -> &'static str {
        self.member.or(self.global).unwrap_or_default()
    }

    pub(crate) fn is_exported(&self) -> bool {
        self.is_exported
    }

    #[inline(always)]
    pub(crate) fn run(&self) -> Run {
        self.run
    }

    pub(crate) fn arity(&self) -> usize {
        match self.run {
            Run::Zero(_) | Run::LeftOut(_) => 0,
            Run::One(_) => 1,
            Run::Two(_) => 2,
            Run::Three(_) => 3,
            Run::Four(_) => 4,
        }
    }

    pub(crate) fn required(&self) -> usize {
        self.arity() - self.optional
    }

    pub(crate) fn is_left_out(&self) -> bool {
        matches!(self.run, Run::LeftOut(_))
    }

    /// What a call by this `name` throws, if the native stands for something that is left out.
    pub(crate) fn refusal(&self, name: &str) -> Option<CatchableError> {
        match self.run {
            Run::LeftOut(feature) => Some(Self::left_out_error(name, feature)),
            _ => None,
        }
    }

    fn left_out_error(name: &str, feature: &str) -> CatchableError {
        let message = format!(
            "{name} is not available: Toolbound leaves out {feature}; a script's only way out is tool_call(name, args)"
        );
        CatchableError::new("sandbox", message).hint(
            "call a vetted tool instead, as in `tool_call(\"name\", {param: value})`".to_owned(),
        )
    }

    pub(crate) fn call(&self, vm: &mut Vm, arguments: [Value; NATIVE_ARGUMENTS]) -> Result<Value> {
        let [a, b, c, d] = arguments;
        match self.run {
            Run::Zero(run) => run(vm),
            Run::One(run) => run(vm, a),
            Run::Two(run) => run(vm, a, b),
            Run::Three(run) => run(vm, a, b, c),
            Run::Four(run) => run(vm, a, b, c, d),
            Run::LeftOut(feature) => Err(Self::left_out_error(self.name(), feature).into()),
        }
    }
}

/// The natives that one run uses. Values and instructions name a native by its number here, so
/// that they depend on nothing of the machine.
#[derive(Default)]
pub(crate) struct Natives {
    by_id: Vec<&'static Native>,
    ids: HashMap<*const Native, NativeId>,
}

impl Natives {
    /// The number of `native`, which is added if it is new.
    pub(crate) fn intern(&mut self, native: &'static Native) -> NativeId {
        *self.ids.entry(native).or_insert_with(|| {
            self.by_id.push(native);
            NativeId(self.by_id.len() - 1)
        })
    }
}

impl Index<NativeId> for Natives {
    type Output = &'static Native;

    #[inline(always)]
    fn index(&self, id: NativeId) -> &Self::Output {
        &self.by_id[id.0]
    }
}

impl Vm<'_> {
    /// `native` as a value that a script can call, such as a record's method.
    pub(crate) fn native_value(&mut self, native: &'static Native) -> Value {
        Value::Native(self.natives.intern(native))
    }
}
