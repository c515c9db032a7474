//! Decides which task runs next, and waits when none can.
//!
//! A task is a coroutine that was given to `spawn`. All tasks share one thread and take turns. A
//! task's turn ends when it yields, when it blocks (in `sleep`, `recv`, `wait`, a tool call and
//! the like) or when it has used [`SLICE_STEPS`]. The script's top level, called `main` here, is
//! a coroutine too. It is never interrupted, and tasks run only while it waits for them.
//!
//! What is scheduled is a *chain*: a task with the coroutines that it has resumed, one within
//! another (see [`coroutines`](super::coroutines)). The task is the chain's *head*.
//!
//! A builtin blocks by calling [`Vm::block`], leaving the [`Waiter`] that this gives in a queue (a
//! channel's, the timers', another task's) and returning [`Unwind::SUSPENDED`]. Whoever ends the
//! wait calls [`Vm::wake`] with the builtin's result, which puts the task in the `ready` queue. A
//! task that is cancelled meanwhile is not searched for in those queues. Its `generation` changes
//! instead, and a waiter of an earlier one is skipped when its turn comes.
//!
//! When no task is ready, [`Vm::next_task`] waits in the host for a tool's reply or the next timer.
//! If there is neither, `run_loop` returns or the script has a deadlock.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use limits_core::internal::fixed::vm::{DEADLOCK_NAMED_TASKS, LONGEST_SLEEP, SLICE_STEPS};

use super::Vm;
use crate::cost;
use crate::heap::{Coroutine, Growable, Ref, State, Waiter, Wake};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) struct Scheduler {
    pub(super) is_started: bool,
    /// The script's top level.
    pub(super) main: Ref<Coroutine>,
    pub(super) current: Ref<Coroutine>,
    /// The head of the current chain.
    head: Ref<Coroutine>,
    /// The coroutine of the same chain that runs when the current one stops, if any.
    pub(super) next: Option<Ref<Coroutine>>,
    turn_started: u64,

    /// Tasks run only while the top level waits for them, not while it waits for a tool of its own.
    tasks_may_run: bool,
    is_main_ready: bool,
    ready: VecDeque<Waiter>,
    timers: BinaryHeap<Timer>,
    /// The chains that are blocked in `run_loop`, innermost last.
    idle: Vec<Waiter>,
    unfinished: BTreeMap<u64, Ref<Coroutine>>,
    /// Numbers tasks and timers.
    serial: u64,

    /// Tasks that have failed since `run_loop` last returned.
    failed: Vec<Ref<Coroutine>>,
    reports: Vec<String>,
    unreported: usize,
}

struct Timer {
    due: (Instant, u64),
    waiter: Waiter,
}

/// The earliest is the greatest, since that is what a `BinaryHeap` gives first.
impl Ord for Timer {
    fn cmp(&self, other: &Self) -> Ordering {
        other.due.cmp(&self.due)
    }
}

impl PartialOrd for Timer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Timer {
    fn eq(&self, other: &Self) -> bool {
        self.due == other.due
    }
}

impl Eq for Timer {}

impl Scheduler {
    pub(super) fn new() -> Self {
        let unset = Ref::FIRST;
        Self {
            is_started: false,
            main: unset,
            current: unset,
            head: unset,
            next: None,
            turn_started: 0,
            tasks_may_run: false,
            is_main_ready: false,
            ready: VecDeque::new(),
            timers: BinaryHeap::new(),
            idle: Vec::new(),
            unfinished: BTreeMap::new(),
            serial: 0,
            failed: Vec::new(),
            reports: Vec::new(),
            unreported: 0,
        }
    }

    pub(super) fn start(&mut self, main: Ref<Coroutine>) {
        self.is_started = true;
        self.main = main;
        self.current = main;
        self.head = main;
    }

    /// Shows `visit` what the scheduler keeps alive, and gives the bytes of its queues.
    pub(super) fn trace(&self, mut visit: impl FnMut(Value)) -> usize {
        let mut keep = |coroutine| visit(Value::Coroutine(coroutine));
        if self.is_started {
            keep(self.main);
            keep(self.current);
            keep(self.head);
        }
        if let Some(next) = self.next {
            keep(next);
        }
        for waiter in self.ready.iter().chain(&self.idle) {
            keep(waiter.task);
        }
        for timer in &self.timers {
            keep(timer.waiter.task);
        }
        for &task in self.unfinished.values().chain(&self.failed) {
            keep(task);
        }
        self.ready.bytes() + self.timers.bytes() + self.idle.bytes() + self.failed.bytes()
    }
}

impl Vm<'_> {
    /// Makes `coroutine` a task that is ready after `delay_ms`, unless it is one already.
    pub(crate) fn spawn(&mut self, coroutine: Ref<Coroutine>, delay_ms: Option<f64>) -> Result<()> {
        let task = &mut self.heap.coroutines[coroutine];
        if task.task.is_some() {
            return Ok(());
        }
        self.scheduler.serial += 1;
        task.task = Some(self.scheduler.serial);
        if task.state == State::Finished {
            return Ok(());
        }
        self.scheduler
            .unfinished
            .insert(self.scheduler.serial, coroutine);
        match (task.state, delay_ms) {
            // A running coroutine is queued when it next yields.
            (State::Running, _) => Ok(()),
            (_, Some(delay)) => self.set_timer(self.waiter(coroutine), delay),
            (_, None) => self.make_ready(coroutine),
        }
    }

    /// The builtin `wait`.
    pub(crate) fn wait(&mut self, task: Ref<Coroutine>) -> Result<Value> {
        let target = &mut self.heap.coroutines[task];
        if target.task.is_none() {
            return Err(Unwind::error(
                "runtime",
                "wait(task) on a task that was never spawned — call spawn(c) first",
            ));
        }
        if target.state == State::Finished {
            target.is_awaited = true;
            self.heap.coroutines[self.scheduler.current].wake = target.wake;
            self.scheduler.next = Some(self.scheduler.current);
            return Err(Unwind::SUSPENDED);
        }
        if task == self.scheduler.head {
            return Err(Unwind::error(
                "runtime",
                "wait(task) on the task doing the joining",
            ));
        }
        self.make_room_in(1, |vm| &mut vm.heap.coroutines[task].joiners)?;
        let waiter = self.block("wait", true);
        self.heap.coroutines[task].joiners.push(waiter);
        Err(Unwind::SUSPENDED)
    }

    /// The builtin `run_loop`.
    pub(crate) fn run_loop(&mut self) -> Result<Value> {
        self.make_room_in(1, |vm| &mut vm.scheduler.idle)?;
        let waiter = self.block("run_loop", true);
        self.scheduler.idle.push(waiter);
        Err(Unwind::SUSPENDED)
    }

    /// The builtin `sleep`.
    pub(crate) fn sleep(&mut self, milliseconds: f64) -> Result<Value> {
        self.require_coroutine("sleep(ms) outside coroutine")?;
        let waiter = self.block("sleep", false);
        self.heap.coroutines[self.scheduler.current].wake = Wake::Value(Value::Nil);
        self.set_timer(waiter, milliseconds)?;
        Err(Unwind::SUSPENDED)
    }

    /// The tasks that have not finished, oldest first.
    pub(crate) fn unfinished_tasks(&mut self) -> Result<Vec<Value>> {
        let mut tasks = Vec::new();
        let count = self.scheduler.unfinished.len();
        self.grow(&mut tasks, count)?;
        tasks.extend(
            self.scheduler
                .unfinished
                .values()
                .copied()
                .map(Value::Coroutine),
        );
        Ok(tasks)
    }

    pub(super) fn require_coroutine(&self, problem: impl std::fmt::Display) -> Result<()> {
        let remedy = "wrap your code in spawn(coroutine(fn() { ... })) and call run_loop()";
        if self.scheduler.current == self.scheduler.main {
            return Err(Unwind::error("runtime", format!("{problem} — {remedy}")));
        }
        Ok(())
    }

    fn set_timer(&mut self, waiter: Waiter, milliseconds: f64) -> Result<()> {
        let delay =
            Duration::try_from_secs_f64(milliseconds.max(0.0) / 1e3).unwrap_or(LONGEST_SLEEP);
        self.make_room_in(1, |vm| &mut vm.scheduler.timers)?;
        self.scheduler.serial += 1;
        self.scheduler.timers.push(Timer {
            due: (
                Instant::now() + delay.min(LONGEST_SLEEP),
                self.scheduler.serial,
            ),
            waiter,
        });
        Ok(())
    }

    fn waiter(&self, task: Ref<Coroutine>) -> Waiter {
        Waiter {
            task,
            generation: self.heap.coroutines[task].generation,
        }
    }

    pub(super) fn is_waiting(&self, waiter: Waiter) -> bool {
        self.heap.coroutines[waiter.task].generation == waiter.generation
    }

    /// Stops the current chain until the result is [woken](Self::wake). The caller must return
    /// [`Unwind::SUSPENDED`].
    pub(super) fn block(&mut self, builtin: &'static str, needs_tasks: bool) -> Waiter {
        let head = self.scheduler.head;
        if head == self.scheduler.main {
            self.scheduler.tasks_may_run = needs_tasks;
        }
        self.heap.coroutines[head].blocked_in = Some(builtin);
        self.pause_chain();
        self.waiter(head)
    }

    /// The inner links of a chain stay `running`, so that nothing else can resume them.
    fn pause_chain(&mut self) {
        if self.scheduler.head == self.scheduler.current {
            self.heap.coroutines[self.scheduler.head].state = State::Suspended;
        }
    }

    /// Makes a blocked chain ready. Gives false, and does nothing, if `waiter` is out of date.
    pub(super) fn wake(&mut self, waiter: Waiter, wake: Wake) -> Result<bool> {
        if !self.is_waiting(waiter) {
            return Ok(false);
        }
        let last = self.end_of_chain(waiter.task)?;
        self.heap.coroutines[last].wake = wake;
        self.make_ready(waiter.task)?;
        Ok(true)
    }

    pub(super) fn make_ready(&mut self, task: Ref<Coroutine>) -> Result<()> {
        let frame_limit = self.limits().max_frames() - 1;
        let coroutine = &mut self.heap.coroutines[task];
        coroutine.generation += 1;
        coroutine.blocked_in = None;
        if task == self.scheduler.main {
            self.scheduler.is_main_ready = true;
            return Ok(());
        }
        coroutine.frame_limit = frame_limit;
        self.make_room_in(1, |vm| &mut vm.scheduler.ready)?;
        self.scheduler.ready.push_back(self.waiter(task));
        Ok(())
    }

    /// Sends a task that has run for a whole slice to the back of the queue. The library is not
    /// interrupted, so it can rely on what it has just read.
    pub(super) fn end_turn_if_due(&mut self) -> Result<()> {
        let Scheduler {
            head,
            main,
            current,
            turn_started,
            ..
        } = self.scheduler;
        if head == main
            || self.meter.steps() - turn_started < SLICE_STEPS
            || self.program.module_at(self.pc - 1).is_library
        {
            return Ok(());
        }
        self.heap.coroutines[current].wake = Wake::Start;
        self.pause_chain();
        self.make_ready(head)?;
        Err(Unwind::SUSPENDED)
    }

    /// Tells those who wait for a finished coroutine, if it is a task.
    pub(super) fn finish_task(&mut self, task: Ref<Coroutine>, ending: Wake) -> Result<()> {
        let Some(serial) = self.heap.coroutines[task].task else {
            return Ok(());
        };
        for position in 0..self.heap.coroutines[task].joiners.len() {
            let was_waiting = self.wake(self.heap.coroutines[task].joiners[position], ending)?;
            self.heap.coroutines[task].is_awaited |= was_waiting;
        }
        self.heap.coroutines[task].joiners = Vec::new();
        if matches!(ending, Wake::Error(_)) && !self.heap.coroutines[task].is_awaited {
            self.make_room_in(1, |vm| &mut vm.scheduler.failed)?;
            self.scheduler.failed.push(task);
        }
        self.scheduler.unfinished.remove(&serial);
        Ok(())
    }

    /// The head of the chain that runs next. Waits for one if need be.
    pub(super) fn next_task(&mut self) -> Result<Ref<Coroutine>> {
        loop {
            let next_timer = self.wake_due_timers()?;
            self.collect_ready_replies()?;
            if let Some(head) = self.pop_ready() {
                self.scheduler.head = head;
                self.scheduler.turn_started = self.meter.steps();
                return Ok(head);
            }
            if next_timer.is_some() || self.has_pending_tools() {
                self.wait_for_host(next_timer.into_iter().chain(self.meter.deadline()).min())?;
                self.meter.check_clock()?;
            } else {
                self.wake_when_idle()?;
            }
        }
    }

    fn pop_ready(&mut self) -> Option<Ref<Coroutine>> {
        if mem::take(&mut self.scheduler.is_main_ready) {
            return Some(self.scheduler.main);
        }
        while self.scheduler.tasks_may_run {
            let waiter = self.scheduler.ready.pop_front()?;
            if self.is_waiting(waiter) {
                return Some(waiter.task);
            }
        }
        None
    }

    /// Wakes the sleepers that are due, and says when the next one is.
    fn wake_due_timers(&mut self) -> Result<Option<Instant>> {
        while let Some(&Timer {
            due: (due, _),
            waiter,
        }) = self.scheduler.timers.peek()
        {
            if self.is_waiting(waiter) {
                if due > Instant::now() {
                    return Ok(Some(due));
                }
                self.make_ready(waiter.task)?;
            }
            self.scheduler.timers.pop();
            self.pay(cost::TIMER)?;
        }
        Ok(None)
    }

    /// Nothing can run or will wake by itself: the innermost `run_loop` returns, or it is deadlock.
    fn wake_when_idle(&mut self) -> Result<()> {
        let main = self.scheduler.main;
        let (waiter, wake) = match self.scheduler.idle.pop() {
            Some(waiter) if !self.is_waiting(waiter) => return Ok(()),
            Some(waiter) if waiter.task != main || self.scheduler.unfinished.is_empty() => {
                (waiter, Wake::Value(self.failure_messages()?))
            }
            _ => (self.waiter(main), Wake::Deadlock),
        };
        self.wake(waiter, wake)?;
        Ok(())
    }

    /// What `run_loop` gives.
    fn failure_messages(&mut self) -> Result<Value> {
        let mut messages = Vec::new();
        for position in 0..self.scheduler.failed.len() {
            if let Some(error) = self.unawaited_error(self.scheduler.failed[position]) {
                let message = self.field(error, "message")?.unwrap_or_default();
                self.push_to(&mut messages, message)?;
            }
        }
        let messages = if messages.is_empty() {
            Value::Nil
        } else {
            self.list_from(messages)?
        };
        self.report_failures();
        Ok(messages)
    }

    fn unawaited_error(&self, task: Ref<Coroutine>) -> Option<Ref<crate::heap::Record>> {
        match self.heap.coroutines[task] {
            Coroutine {
                wake: Wake::Error(error),
                is_awaited: false,
                ..
            } => Some(error),
            _ => None,
        }
    }

    fn report_failures(&mut self) {
        for task in mem::take(&mut self.scheduler.failed) {
            match self.unawaited_error(task) {
                Some(error) if self.scheduler.reports.len() < self.limits().max_task_reports() => {
                    self.scheduler.reports.push(format!(
                        "a task failed: {}",
                        self.error_report(error).headline()
                    ));
                }
                Some(_) => self.scheduler.unreported += 1,
                None => {}
            }
        }
    }

    pub(super) fn task_warnings(&mut self, has_completed: bool) -> Vec<String> {
        self.report_failures();
        let Scheduler {
            reports,
            unreported,
            unfinished,
            ..
        } = &mut self.scheduler;
        if *unreported > 0 {
            reports.push(format!("{unreported} more task(s) failed"));
        }
        if has_completed && !unfinished.is_empty() {
            reports.push(format!(
                "{} task(s) did not finish; call `run_loop()` or `wait(task)` after `spawn`",
                unfinished.len()
            ));
        }
        mem::take(reports)
    }

    pub(super) fn deadlock(&self) -> Result<Unwind> {
        self.pay(self.scheduler.unfinished.len())?;
        let tasks = || {
            self.scheduler
                .unfinished
                .values()
                .map(|&task| &self.heap.coroutines[task])
        };
        let any_in = |builtin| tasks().any(|task| task.blocked_in == Some(builtin));
        let cause = match (any_in("recv"), any_in("send"), any_in("wait")) {
            (false, true, _) => "send() with no possible receiver",
            (false, false, true) => "wait() for each other",
            _ => "recv() with no possible sender",
        };
        let names: Vec<&str> = tasks()
            .take(DEADLOCK_NAMED_TASKS)
            .map(|task| &*self.program.functions[task.function as usize].name)
            .collect();
        let count = self.scheduler.unfinished.len().max(1);
        let message = format!(
            "Deadlock: {count} coroutine(s) blocked on {cause}: {}",
            names.join(", ")
        );
        Ok(Unwind::error("deadlock", message)
            .hint("`close` a channel once nothing more will be sent on it"))
    }
}
