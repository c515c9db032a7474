//! What a running script does to the world, in any language: it calls tools and it prints.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use limits_core::internal::{Allowance, Reservation, Subscription, on_cancel};
use limits_core::{Budget, Cancel, Overrides, Source};

use super::nested::{ParentScript, Shortage};
use crate::model::{Arguments, Call, CallResult, Refusal, Status};
use crate::store::approvals::Pending;
use crate::store::audit::ScriptShare;
use crate::store::jobs::LiveOutput;
use crate::store::output::Recorder;
use crate::support::sync::lock;
use crate::tools::provisional::ProvisionalRecord;
use crate::tools::{Audience, Context, Origin, changes};

/// How a script's tool call ended.
pub(super) enum Reply {
    /// The reservation counts the result's output against the script's memory.
    Finished(Box<CallResult>, Option<Reservation>),
    /// The call did not fit in the script's memory, which ends the script.
    OutOfMemory(Shortage),
}

enum Event<Id> {
    Reply(Id, Reply),
    /// The call waits for approval.
    Question(Id, Arc<Pending>),
    /// Wakes a script that has been cancelled.
    Cancelled,
}

/// One run of a script. `Id` is whatever the language uses to tell its tool calls apart.
///
/// Each tool call runs on a thread of its own, so the script can go on meanwhile. The language
/// must keep the number of running calls within `max_parallel_tools`, which bounds `events` too.
pub(super) struct Session<'a, 'c, Id> {
    context: &'a mut Context<'c>,
    memory: Allowance,
    /// Keeps the token's share alive, so that its other scripts find the same one.
    _token_share: Arc<Allowance>,
    recorder: Recorder<'c>,
    audit_share: Arc<ScriptShare>,
    provisional: ProvisionalRecord,
    running: HashMap<Id, Cancel>,
    notes: Arc<Mutex<Vec<String>>>,
    has_changed_workspace: bool,
    event_sender: Sender<Event<Id>>,
    events: Receiver<Event<Id>>,
    _wake_on_cancel: Subscription,
}

impl<'a, 'c, Id: Copy + Eq + Hash + Send + 'static> Session<'a, 'c, Id> {
    pub(super) fn new(context: &'a mut Context<'c>) -> Self {
        if context.call.caller.can_ask_user && context.live_output.is_none() {
            // A question would make the script a job.
            context.live_output = Some(LiveOutput::new(&context.limits));
        }
        let token_share = context
            .services
            .script_memory
            .share_of(&context.call.caller);
        let max_memory = context.limits.max_memory();
        let is_raised_by_flag = context.call.trusted_source == Source::Flag
            && max_memory > context.services.policy.limits.max_memory();
        let memory = if is_raised_by_flag {
            // The command runs one script, so a flag that raises its memory raises the total too.
            Allowance::new(max_memory)
        } else {
            token_share.child(max_memory)
        };
        let (event_sender, events) = crossbeam_channel::unbounded();
        let waker = event_sender.clone();
        Self {
            memory,
            _token_share: token_share,
            recorder: context.recorder(),
            audit_share: context.services.stores.audit.script_share(&context.limits),
            provisional: ProvisionalRecord::new(context),
            running: HashMap::new(),
            notes: Arc::default(),
            has_changed_workspace: false,
            event_sender,
            events,
            _wake_on_cancel: on_cancel(&context.cancel, move || drop(waker.send(Event::Cancelled))),
            context,
        }
    }

    /// The memory of the script itself, and of its calls' arguments and output.
    pub(super) fn memory(&self) -> Allowance {
        self.memory.clone()
    }

    #[cfg(feature = "javascript")]
    pub(super) fn audience(&self) -> Audience {
        self.context.audience()
    }

    /// Starts a tool without waiting for it. `size` is the memory that `arguments` take. Every
    /// call gets one reply from [`wait`](Self::wait).
    pub(super) fn start_tool(&mut self, id: Id, name: &str, arguments: Arguments, size: usize) {
        let cancel = Cancel::new();
        self.running.insert(id, cancel.clone());
        let owed = OwedReply {
            id,
            events: self.event_sender.clone(),
            reply: None,
        };
        let Some(reservation) = self.memory.reserve(size) else {
            return owed.send(Reply::OutOfMemory(Shortage::of(&self.memory, size)));
        };

        let script = &*self.context;
        let call = Call::untrusted(script.call.caller.clone(), name.to_owned(), arguments)
            .full_capture()
            .cancel_with(&cancel);
        let entry = script.entry.nested(name, &self.audit_share);
        // A tool has no timeout but its row's, since it is ended with the script anyway.
        let untimed = Overrides::new().timeout("unlimited").unwrap_or_default();
        let events = self.event_sender.clone();
        let mut parent = ParentScript {
            limits_for_tools: script.limits.clone().with(&untimed, Source::Library),
            may_become_job: script.may_become_job(),
            has_server: script.audience() == Audience::Remote,
            on_question: Box::new(move |question| drop(events.send(Event::Question(id, question)))),
            allowance: self.memory.clone(),
            reservation,
            notes: Arc::clone(&self.notes),
            shortage: None,
        };
        let services = Arc::clone(script.services);
        script.services.schedule.threads.run(move |claim| {
            let mut context = Context::new(&services, &call, Origin::Script(&mut parent), entry);
            let result = services.nested_calls.call(&mut context);
            drop(context);
            drop(call);
            parent.reservation.shrink(size);
            drop(claim);
            owed.send(match parent.shortage {
                Some(shortage) if result.status == Status::OutputTooLarge => {
                    Reply::OutOfMemory(shortage)
                }
                _ => Reply::Finished(Box::new(result), Some(parent.reservation)),
            });
        });
    }

    /// The next reply. `None` comes by `deadline`, once the script has been cancelled, or sooner.
    pub(super) fn wait(&mut self, deadline: Option<Instant>) -> Option<(Id, Reply)> {
        let deadline = [deadline, self.record_if_due()].into_iter().flatten().min();
        let event = match deadline {
            Some(deadline) => self.events.recv_deadline(deadline).ok()?,
            None => self.events.recv().ok()?,
        };
        let (id, reply) = match event {
            Event::Reply(id, reply) => (id, reply),
            Event::Question(id, question) => {
                if !self.running.get(&id)?.is_cancelled() {
                    self.context.pass_on_question(question);
                }
                return None;
            }
            Event::Cancelled => return None,
        };
        self.running.remove(&id);
        if let Reply::Finished(result, _) = &reply {
            self.has_changed_workspace |= result.change_id().is_some();
        }
        Some((id, reply))
    }

    /// Gives the script its provisional audit record, or says when that is due. The language must
    /// call this often while the script computes.
    pub(super) fn record_if_due(&self) -> Option<Instant> {
        self.provisional.write_if_due(self.context)
    }

    pub(super) fn cancel_tool(&self, id: Id) {
        if let Some(cancel) = self.running.get(&id) {
            cancel.cancel();
        }
    }

    pub(super) fn print(&mut self, text: &str) {
        self.context.observe(&mut self.recorder, text);
    }

    /// Asked when the script's deadline passes. It gets a later one if it can become a job.
    pub(super) fn extend_deadline(&mut self) -> Option<Budget<Instant>> {
        let budget = self.context.promote_to_job()?;
        Some(budget.map(|time| self.context.since + time))
    }

    /// Ends the tools that still run, and waits until their processes are gone.
    pub(super) fn end(mut self) -> EndedSession<'c> {
        for cancel in self.running.values() {
            cancel.cancel();
        }
        while !self.running.is_empty() {
            self.wait(None);
        }
        let notes = lock(&self.notes).clone();
        EndedSession {
            recorder: self.recorder,
            notes,
            has_changed_workspace: self.has_changed_workspace,
        }
    }
}

/// What a session leaves for the script's result.
pub(super) struct EndedSession<'c> {
    recorder: Recorder<'c>,
    notes: Vec<String>,
    has_changed_workspace: bool,
}

impl EndedSession<'_> {
    /// Adds the stored output, the notes that the tools have passed on, and what they changed.
    pub(super) fn add_to(self, result: &mut CallResult, context: &Context<'_>) {
        result.notes.extend(self.notes);
        if self.has_changed_workspace {
            changes::join_script(result, context);
        }
        self.recorder.finish(result);
    }
}

/// Sends a reply when dropped, so that the script hears even of a call whose thread was lost.
struct OwedReply<Id: Copy> {
    id: Id,
    events: Sender<Event<Id>>,
    reply: Option<Reply>,
}

impl<Id: Copy> OwedReply<Id> {
    fn send(mut self, reply: Reply) {
        self.reply = Some(reply);
    }
}

impl<Id: Copy> Drop for OwedReply<Id> {
    fn drop(&mut self) {
        let lost = || Reply::Finished(Box::new(Refusal::lost().into()), None);
        let reply = self.reply.take().unwrap_or_else(lost);
        drop(self.events.send(Event::Reply(self.id, reply)));
    }
}
