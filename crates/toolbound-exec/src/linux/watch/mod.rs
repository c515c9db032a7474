//! Holds one call to its bounds, by measuring it from its supervisor.
//!
//! A *sample* takes a `census` of the call's processes, adds up their `memory`, and looks at the
//! `disks` that they write to. It shares the call's memory with other supervisors in a `ledger`.
//! The result is the call's [`Room`]: how far it is from each bound.
//!
//! A sample costs more the more processes there are, so a steady call is sampled seldom. Two things
//! bring the next sample forward. One is that the room shrank since the last. The other is a
//! *glance* at the whole `machine`, which has a small, fixed cost: if the machine has not gained
//! much memory or many processes, then neither has this call. An interactive job at `rest` needs
//! neither.
//!
//! If the call has a cgroup, the kernel holds it to its own bounds on processes and memory. The watch
//! then only names the one that was reached, and takes its figures for them from the cgroup.

mod census;
mod disks;
mod ledger;
mod machine;
mod memory;
mod open_files;
mod pause;
mod rest;
mod room;

use std::time::{Duration, Instant};

use limits_core::internal::fixed::sampling::{
    FASTEST_FILL, FIRST_SAMPLE, LARGEST_UNPAUSED_COUNT, LONGEST_GLANCE_WAIT, LONGEST_RESTING_WAIT,
    MEMORY_NOISE, REST_PER_COST, SHORTEST_GLANCE_WAIT, SHORTEST_WAIT, TASK_NOISE, USUAL_WAIT,
};
use rustix::process::Pid;

use self::census::{Census, Spending, Spent};
use self::disks::Disks;
pub use self::ledger::kill_programs_at;
pub(super) use self::ledger::{Ledger, Reservation, Slot};
use self::machine::Level;
pub use self::machine::total_memory;
pub(crate) use self::machine::total_tasks;
use self::memory::{Memory, Resident};
use self::pause::Pause;
use self::rest::Rest;
use self::room::Room;
use super::cgroup::CallCgroup;
use super::confine::Confiner;
use super::sys;
use crate::launch::Launch;
use crate::{Bound, Enforcement, Usage};

/// The measuring of one call. Until the first sample it holds nothing and reads no file.
pub(super) struct Watch<'a> {
    launch: &'a Launch,
    ledger: &'a Ledger,
    confiner: Option<&'a Confiner>,
    cgroup: Option<&'a CallCgroup>,
    began: Instant,
    /// Whether the runner had set a time to kill its programs, and that had not come, at the start.
    has_kill_time: bool,
    spending: Spending,
    disks: Option<Disks>,
    last: Option<Sample>,
    /// Present for an interactive job.
    rest: Option<Rest>,
    /// The least that the machine has held since the last sample.
    lowest_level: Level,
    next_sample: Instant,
    next_glance: Instant,
    /// When memory may next be counted exactly, if only the reported peak needs that.
    next_count_for_peak: Instant,
    peak_memory: u64,
    peak_processes: u64,
    /// Whether the call was sampled while its program ran, or has passed a bound.
    is_measured: bool,
}

#[derive(Clone, Copy)]
struct Sample {
    time: Instant,
    room: Room,
    memory: Memory,
    resident: u64,
    tasks: u64,
}

impl<'a> Watch<'a> {
    pub(super) fn new(
        launch: &'a Launch,
        ledger: &'a Ledger,
        confiner: Option<&'a Confiner>,
        cgroup: Option<&'a CallCgroup>,
        began: Instant,
    ) -> Self {
        Self {
            launch,
            ledger,
            confiner,
            cgroup,
            began,
            has_kill_time: ledger.time_until_kill().is_some_and(|left| !left.is_zero()),
            spending: Spending::from_now(),
            disks: None,
            last: None,
            rest: launch.is_interactive.then(Rest::default),
            lowest_level: Level::default(),
            next_sample: began + FIRST_SAMPLE,
            next_glance: began + FIRST_SAMPLE,
            next_count_for_peak: began,
            peak_memory: 0,
            peak_processes: 1,
            is_measured: false,
        }
    }

    /// When the program must be killed, unless the runner puts that off.
    pub(super) fn kill_time(&self) -> Option<Instant> {
        if !self.has_kill_time {
            return None;
        }
        Some(Instant::now() + self.ledger.time_until_kill()?)
    }

    /// When to call [`check`](Self::check).
    pub(super) fn due(&self) -> Instant {
        self.next_sample.min(self.next_glance)
    }

    /// Fails with the bound that the call has passed. `leader` must not have been reaped.
    pub(super) fn check(&mut self, leader: Pid) -> Result<(), Bound> {
        self.is_measured = true;
        if let Some(wait) = self.resting_wait() {
            self.next_sample = Instant::now() + wait;
            self.next_glance = self.next_sample;
            return Ok(());
        }
        self.judge_cgroup()?;
        if Instant::now() >= self.next_sample || self.glance_finds_change() {
            self.sample(Pause::of_group(leader))?;
        }
        if let Some(last) = &self.last {
            let wait = Duration::from_millis(last.room.memory() / FASTEST_FILL);
            self.next_glance =
                Instant::now() + wait.clamp(SHORTEST_GLANCE_WAIT, LONGEST_GLANCE_WAIT);
        }
        Ok(())
    }

    /// The same, once the program has ended by itself. Without this, whether a call that passes a
    /// bound is reported would depend on when the samples fell.
    pub(super) fn check_at_exit(&mut self, leader: Pid, has_leftovers: bool) -> Result<(), Bound> {
        self.judge_cgroup()
            .inspect_err(|_| self.is_measured = true)?;
        let bounds = &self.launch.bounds;
        let has_total = bounds.max_cpu_time.is_some() || bounds.max_disk_write.is_some();
        let has_reserved = self.confiner.is_some_and(Confiner::has_reserved);
        if !(self.is_measured || has_leftovers || has_total || has_reserved) {
            return Ok(());
        }
        let verdict = self.sample(Pause::of_leftovers(leader));
        self.is_measured |= verdict.is_err();
        verdict
    }

    /// Stops counting this call against the memory that all calls share.
    pub(super) fn leave_ledger(&self) {
        if self.disks.is_some() {
            self.ledger.publish(Memory::default());
        }
    }

    /// What the call took. Ask once its processes have been reaped.
    pub(super) fn usage(&self) -> Option<Usage> {
        if !self.is_measured {
            return None;
        }
        Some(Usage {
            cpu_ms: self.cpu_time(self.spending.final_cpu()).as_millis() as u64,
            peak_memory: self.peak_memory,
            peak_processes: self.peak_processes,
            enforced_by: match self.cgroup {
                Some(_) => Enforcement::Cgroup,
                None => Enforcement::Sampling,
            },
        })
    }

    /// Fails with the bound at which the kernel has stopped the call.
    fn judge_cgroup(&mut self) -> Result<(), Bound> {
        let Some(cgroup) = self.cgroup else {
            return Ok(());
        };
        self.peak_processes = self.peak_processes.max(cgroup.peak_tasks());
        if let Some((bytes, bound)) = cgroup.memory_bound_reached() {
            self.peak_memory = self.peak_memory.max(bytes);
            return Err(bound);
        }
        let limit = self.launch.bounds.max_processes;
        room_below(limit, self.peak_processes, Bound::MaxProcesses)?;
        Ok(())
    }

    /// A cgroup also knows the time of processes that came and went between two samples.
    fn cpu_time(&self, sampled: Duration) -> Duration {
        sampled.max(self.cgroup.map_or(Duration::ZERO, CallCgroup::cpu_time))
    }

    /// How long to leave the call alone, if it has done nothing since its last sample.
    fn resting_wait(&self) -> Option<Duration> {
        let (rest, last) = (self.rest.as_ref()?, self.last.as_ref()?);
        if !rest.is_unbroken() {
            return None;
        }
        let (others, share) = (self.ledger.others(), self.share());
        if others.needs_sample(last.memory, share) {
            return None;
        }
        let room = last.room.tool_memory.min(others.room(last.memory, share));
        let wait = Duration::from_millis((room / FASTEST_FILL).min(last.room.cpu_ms));
        Some(wait.clamp(LONGEST_GLANCE_WAIT, LONGEST_RESTING_WAIT))
    }

    /// Whether the call could have used up much of its room since the last sample.
    fn glance_finds_change(&mut self) -> bool {
        let (Some(last), Some(disks)) = (&self.last, &self.disks) else {
            return true;
        };
        let level = Level::read();
        self.lowest_level = self.lowest_level.min(level);
        // A fork bomb must be met while it is small, so a call is also sampled if it may have doubled.
        let new_tasks = last.room.processes.min(last.tasks.max(machine::crowd()));
        let may_have_multiplied = level.tasks - self.lowest_level.tasks > TASK_NOISE.max(new_tasks);
        level.memory - self.lowest_level.memory > MEMORY_NOISE.max(last.room.memory() / 2)
            || (may_have_multiplied && self.cgroup.is_none())
            || disks.have_lost(last.room.disk() / 2)
            // The call may have begun to write to a disk that is not watched yet.
            || level.unsaved - self.lowest_level.unsaved > MEMORY_NOISE
            || self.ledger.others().needs_sample(last.memory, self.share())
    }

    /// Bytes of memory for all calls together.
    fn share(&self) -> u64 {
        self.launch.bounds.shared_memory(total_memory())
    }

    fn sample(&mut self, mut pause: Pause) -> Result<(), Bound> {
        let bounds = self.launch.bounds;
        let (time, cpu_before) = (Instant::now(), sys::thread_cpu_time());
        let level_before = std::mem::replace(&mut self.lowest_level, Level::read());

        if let Some(rest) = &mut self.rest {
            rest.before_sample();
        }
        let census = Census::take(bounds.max_processes, level_before, &mut pause);
        if let Some(rest) = &mut self.rest {
            rest.after_sample(&census);
        }
        self.peak_processes = self.peak_processes.max(census.tasks);
        let processes = room_below(bounds.max_processes, census.tasks, Bound::MaxProcesses)?;

        let spent = self.spending.update(&census);
        let reserved = self.confiner.map(Confiner::take_reserved);
        let private = self.confiner.and_then(Confiner::private_contents);
        let disks = self
            .disks
            .get_or_insert_with(|| Disks::new(self.launch, self.began, private));
        let files = disks.update(&census, spent, &reserved.unwrap_or_default());
        let in_files = files.anonymous + private.map_or(0, |private| private.bytes);
        let resident = match self.cgroup {
            Some(cgroup) => Resident::exactly(cgroup.memory()),
            None => Resident::read(&census, in_files),
        };
        let (memory, [tool_memory, memory_share]) = self.judge_memory(&resident, &mut pause)?;
        let room = Room {
            // Nearing a bound that the kernel holds is no reason to sample sooner.
            processes: self.cgroup.map_or(processes, |_| u64::MAX),
            tool_memory,
            memory_share,
            cpu_ms: self.judge_cpu_time(spent)?,
            disk_write: room_below(bounds.max_disk_write, files.written, Bound::MaxDiskWrite)?,
            free_disk: files.room.ok_or(Bound::MinFreeDisk)?,
        };
        pause.end();

        let cost = sys::thread_cpu_time() - cpu_before;
        self.count_for_peak(&resident, memory, room);
        self.next_sample = Instant::now() + self.wait_after(time, room, cost);
        self.last = Some(Sample {
            time,
            room,
            memory,
            resident: resident.estimate().at_most,
            tasks: census.tasks,
        });
        Ok(())
    }

    fn judge_cpu_time(&self, spent: Spent) -> Result<u64, Bound> {
        let millis = |time: Duration| time.as_millis() as u64;
        let limit = self.launch.bounds.max_cpu_time.map(millis);
        room_below(limit, millis(self.cpu_time(spent.cpu)), Bound::MaxCpuTime)
    }

    /// The call's memory, with its room below `max_tool_memory` and below `tool_memory_share`.
    fn judge_memory(
        &mut self,
        resident: &Resident,
        pause: &mut Pause,
    ) -> Result<(Memory, [u64; 2]), Bound> {
        let limit = self.launch.bounds.max_tool_memory.unwrap_or(u64::MAX);
        let share = self.share();
        let mut others = self.ledger.others();
        let mut memory = resident.estimate().within(Level::read().memory);
        let is_over = memory.at_least > limit || others.must_end(memory, share);
        let may_be_over = memory.at_most > limit || others.may_pass(memory, share);
        if may_be_over && !is_over {
            let before = self.last.map_or(0, |last| last.resident);
            let is_growing = resident.estimate().at_most > before + MEMORY_NOISE;
            if is_growing && memory.at_most > LARGEST_UNPAUSED_COUNT {
                pause.begin();
            }
            memory = resident.count_exactly();
            others = self.ledger.others();
        }
        self.peak_memory = self.peak_memory.max(memory.at_least);
        if memory.at_least > limit {
            return Err(Bound::MaxToolMemory);
        }
        if others.must_end(memory, share) {
            return Err(Bound::ToolMemoryShare);
        }
        self.ledger.publish(memory);
        let room = [
            limit.saturating_sub(memory.at_most),
            others.room(memory, share),
        ];
        Ok((memory, room))
    }

    /// Makes the reported peak exact, unless the call could reach a bound while that is counted.
    fn count_for_peak(&mut self, resident: &Resident, memory: Memory, room: Room) {
        let may_be_higher = memory.at_most > self.peak_memory + self.peak_memory / 8;
        let is_safe = room.memory() > memory.at_most / 4;
        if may_be_higher && is_safe && Instant::now() >= self.next_count_for_peak {
            let cpu_before = sys::thread_cpu_time();
            self.peak_memory = self.peak_memory.max(resident.count_exactly().at_least);
            let cost = sys::thread_cpu_time() - cpu_before;
            self.next_count_for_peak = Instant::now() + cost * REST_PER_COST;
        }
    }

    /// How long to wait after a sample that was taken at `time`.
    fn wait_after(&self, time: Instant, room: Room, cost: Duration) -> Duration {
        // A young call has not shown yet what it will do, so it waits no longer than twice its age.
        let age = self.began.elapsed();
        let mut wait = USUAL_WAIT.max(cost * REST_PER_COST).min(age * 2);
        // No glance shows that an idle call has begun to compute.
        wait = wait.min(Duration::from_millis(room.cpu_ms).max(USUAL_WAIT));
        if let Some(last) = &self.last {
            wait = wait.min(room.lasts(last.room, time - last.time) / 2);
        }
        wait.max(SHORTEST_WAIT)
    }
}

fn room_below(limit: Option<u64>, used: u64, bound: Bound) -> Result<u64, Bound> {
    limit.unwrap_or(u64::MAX).checked_sub(used).ok_or(bound)
}
