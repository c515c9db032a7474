//! The simpler kinds of object.

use std::collections::VecDeque;
use std::rc::Rc;

use num_bigint::BigInt;
use smallvec::{Array, SmallVec};

use super::{Growable, Object, Ref, Shape, block};
use crate::value::Value;

/// The block behind an `Rc` of a vector: two counts, the vector and the allocator's share.
pub(super) const SHARED_HEADER: usize = 64;

pub(crate) type List = Vec<Value>;

impl Object for List {
    fn footprint(&self) -> usize {
        self.bytes()
    }

    fn trace(&self, mut visit: impl FnMut(Value)) {
        for &item in self {
            visit(item);
        }
    }
}

/// Shared, so that a builtin can read one while it allocates.
pub(crate) type Big = Rc<BigInt>;

impl Object for Big {
    const SLOT: usize = SHARED_HEADER + size_of::<Self>();

    fn footprint(&self) -> usize {
        block(self.bits().div_ceil(8) as usize)
    }
}

pub(crate) type Bytes = Rc<Vec<u8>>;

impl Object for Bytes {
    const SLOT: usize = SHARED_HEADER + size_of::<Self>();

    fn footprint(&self) -> usize {
        self.bytes()
    }
}

pub(crate) type Fields = SmallVec<[Value; 4]>;

#[derive(Default, Clone)]
pub(crate) struct Record {
    pub(crate) shape: Shape,
    pub(crate) fields: Fields,
}

impl Object for Record {
    fn footprint(&self) -> usize {
        spilled_bytes(&self.fields)
    }

    fn trace(&self, mut visit: impl FnMut(Value)) {
        for &field in &self.fields {
            visit(field);
        }
    }
}

#[derive(Default)]
pub(crate) struct Closure {
    pub(crate) function: u32,
    pub(crate) captures: SmallVec<[Value; 2]>,
}

impl Object for Closure {
    fn footprint(&self) -> usize {
        spilled_bytes(&self.captures)
    }

    fn trace(&self, mut visit: impl FnMut(Value)) {
        for &capture in &self.captures {
            visit(capture);
        }
    }
}

#[inline(always)]
fn spilled_bytes<A: Array>(values: &SmallVec<A>) -> usize {
    if values.spilled() {
        block(values.capacity() * size_of::<A::Item>())
    } else {
        0
    }
}

#[derive(Default)]
pub(crate) struct Variable(pub(crate) Value);

impl Object for Variable {
    fn footprint(&self) -> usize {
        0
    }

    fn trace(&self, mut visit: impl FnMut(Value)) {
        visit(self.0);
    }
}

/// A call that is waiting for its callee to return.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    pub(crate) pc: u32,
    pub(crate) base: u32,
    /// The caller's register for the result.
    pub(crate) dst: u8,
}

/// A stack of calls that can be suspended. While it runs, the machine holds its stack and frames.
#[derive(Default)]
pub(crate) struct Coroutine {
    pub(crate) function: u32,
    pub(crate) state: State,
    pub(crate) stack: Vec<Value>,
    pub(crate) frames: Vec<Frame>,
    /// One past the instruction at which it stopped.
    pub(crate) pc: usize,
    pub(crate) base: usize,
    /// The most `frames` that it may have, given the calls open in its resumers.
    pub(crate) frame_limit: usize,
    /// What it finds when it next runs; once it has finished, how it ended.
    pub(crate) wake: Wake,
    /// Who resumed or cancelled it, and is waiting for it to stop.
    pub(crate) resumer: Option<Ref<Coroutine>>,
    /// The coroutine whose `resumer` this one is.
    pub(crate) callee: Option<Ref<Coroutine>>,
    /// Its place in the order of spawning, if it is a task.
    pub(crate) task: Option<u64>,
    /// Goes up whenever the task wakes, which puts its earlier [`Waiter`]s out of date.
    pub(crate) generation: u64,
    pub(crate) joiners: Vec<Waiter>,
    /// The builtin in which it is blocked.
    pub(crate) blocked_in: Option<&'static str>,
    pub(crate) pending_tools: usize,
    pub(crate) is_cancelled: bool,
    /// When the coroutine next runs, it ignores its `wake` and unwinds, as it has been cancelled.
    pub(crate) must_unwind: bool,
    /// Its `resumer` is waiting in `cancel`.
    pub(crate) resumer_cancels: bool,
    pub(crate) is_awaited: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Created,
    Running,
    Suspended,
    Finished,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Wake {
    /// The instruction has not run yet.
    #[default]
    Start,
    /// The instruction gives this result.
    Value(Value),
    /// The instruction throws this error.
    Error(Ref<Record>),
    Cancelled,
    /// Nothing can ever wake it.
    Deadlock,
}

/// A task's place in a queue. It counts only while the task's `generation` is still this one.
#[derive(Clone, Copy)]
pub(crate) struct Waiter {
    pub(crate) task: Ref<Coroutine>,
    pub(crate) generation: u64,
}

impl Object for Coroutine {
    fn footprint(&self) -> usize {
        /// Its entry in the scheduler's table of tasks.
        const LISTING: usize = 48;
        LISTING + self.stack.bytes() + self.frames.bytes() + self.joiners.bytes()
    }

    fn trace(&self, mut visit: impl FnMut(Value)) {
        match self.wake {
            Wake::Value(value) => visit(value),
            Wake::Error(error) => visit(Value::Record(error)),
            _ => {}
        }
        for &value in &self.stack {
            visit(value);
        }
        for joiner in &self.joiners {
            visit(Value::Coroutine(joiner.task));
        }
        if let Some(resumer) = self.resumer {
            visit(Value::Coroutine(resumer));
        }
        if let Some(callee) = self.callee {
            visit(Value::Coroutine(callee));
        }
    }
}

#[derive(Default)]
pub(crate) struct Channel {
    pub(crate) items: VecDeque<Value>,
    /// Senders block once it holds this many.
    pub(crate) capacity: Option<usize>,
    pub(crate) receivers: VecDeque<Waiter>,
    pub(crate) senders: VecDeque<(Waiter, Value)>,
    pub(crate) is_closed: bool,
}

impl Object for Channel {
    fn footprint(&self) -> usize {
        self.items.bytes() + self.receivers.bytes() + self.senders.bytes()
    }

    fn trace(&self, mut visit: impl FnMut(Value)) {
        for &item in &self.items {
            visit(item);
        }
        for receiver in &self.receivers {
            visit(Value::Coroutine(receiver.task));
        }
        for &(sender, item) in &self.senders {
            visit(Value::Coroutine(sender.task));
            visit(item);
        }
    }
}
