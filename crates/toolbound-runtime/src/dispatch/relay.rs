//! Messages between replicas.
//!
//! Only the replica that holds a job has its output so far, its input and its questions. So a call
//! about another replica's job is passed on whole, takes the pipeline there, and its answer is passed
//! back. A message arrives once or not at all.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::fixed::replicas::FORWARD_WAIT;
use serde::{Deserialize, Serialize};

use super::Shared;
use super::memory::CallMemory;
use super::replica::Replica;
use super::request::Request;
use crate::model::{Answer, Call, CallResult, ClientReply, JobInfo, PortableCall};
use crate::support::ids;
use crate::support::sync::lock;
use crate::tools::{Forward, Forwarding};

#[derive(Serialize, Deserialize)]
pub(super) enum Message<'a> {
    Call {
        id: String,
        /// The lease of the replica that waits for the answer.
        from: String,
        call: Box<PortableCall<'a>>,
    },
    Answer {
        id: String,
        result: Box<CallResult>,
        job: Option<JobInfo>,
    },
    /// A host's reply to a question. Every replica gets it, since the job and the call that showed
    /// the question may each be anywhere.
    Reply {
        who: String,
        ticket: String,
        reply: ClientReply,
    },
}

/// What this replica waits to hear from others.
#[derive(Default)]
pub(super) struct Relay {
    /// By the id of the message.
    forwarded: Mutex<HashMap<String, Sent>>,
    /// The `settled` of other replicas' questions that were shown here, and when each expires.
    questions: Mutex<Vec<(Instant, Cancel)>>,
}

struct Sent {
    to: String,
    time: Instant,
    forwarding: Weak<Forwarding>,
}

impl Replica {
    /// Passes `call` on. This waits for the store, but not for the answer.
    pub(super) fn forward(&self, call: &Call, forward: &Forward) -> Arc<Forwarding> {
        let forwarding = Arc::new(Forwarding::default());
        let send = || {
            let id = ids::random("msg")?;
            let sent = Sent {
                to: forward.holder.clone(),
                time: Instant::now(),
                forwarding: Arc::downgrade(&forwarding),
            };
            lock(&self.relay.forwarded).insert(id.clone(), sent);
            let mut call = Box::new(PortableCall::of(call));
            if let Some(wait) = forward.wait {
                (call.arguments.to_mut()).insert("wait".to_owned(), wait.as_secs_f64().into());
            }
            let from = self.cluster.lease().map(|lease| lease.id.clone());
            let from = from.unwrap_or_default();
            self.send(Some(&forward.holder), &Message::Call { id, from, call })
        };
        match send() {
            Ok(true) => {}
            Ok(false) => forwarding.give_up_unsent(),
            Err(error) => {
                tracing::debug!(%error, "cannot pass a call on to another replica");
                forwarding.ended.set();
            }
        }
        forwarding
    }

    pub(super) fn send(&self, to: Option<&str>, message: &Message<'_>) -> io::Result<bool> {
        self.cluster
            .send(to, &serde_json::to_string(message)?, FORWARD_WAIT)
    }

    pub(super) fn take_messages(&self, shared: &Arc<Shared>) -> io::Result<()> {
        for body in self.cluster.receive()? {
            match serde_json::from_str(&body) {
                Ok(Message::Call { id, from, call }) => answer_for(shared, id, from, *call),
                Ok(Message::Answer { id, result, job }) => self.deliver(shared, &id, *result, job),
                Ok(Message::Reply { who, ticket, reply }) => {
                    let approvals = &shared.services.stores.approvals;
                    approvals.take_reply(&who, &ticket, reply);
                    if let Some(listener) = self.on_reply.get() {
                        listener(&who, &ticket, reply);
                    }
                }
                Err(error) => tracing::warn!(%error, "cannot read another replica's message"),
            }
        }
        Ok(())
    }

    fn deliver(&self, shared: &Shared, id: &str, result: CallResult, job: Option<JobInfo>) {
        let sent = lock(&self.relay.forwarded).remove(id);
        let Some(forwarding) = sent.and_then(|sent| sent.forwarding.upgrade()) else {
            return;
        };
        let expires = Instant::now() + shared.services.policy.limits.approval_timeout();
        for question in job.iter().flat_map(|job| &job.questions) {
            if question.is_new {
                lock(&self.relay.questions).push((expires, question.settled.clone()));
            }
        }
        forwarding.finish(Answer {
            job,
            ..result.into()
        });
    }

    /// Stops waiting for replicas that have died, and for questions that have expired.
    pub(super) fn end_hopeless_waits(&self) {
        // A replica that has just joined may be missing from the last list of those alive.
        let is_dead =
            |sent: &Sent| sent.time.elapsed() > FORWARD_WAIT && !self.cluster.is_alive(&sent.to);
        let is_over =
            |_: &String, sent: &mut Sent| sent.forwarding.strong_count() == 0 || is_dead(sent);
        let over = Vec::from_iter(lock(&self.relay.forwarded).extract_if(is_over));
        for forwarding in over
            .iter()
            .filter_map(|(_, sent)| sent.forwarding.upgrade())
        {
            forwarding.ended.set();
        }
        let now = Instant::now();
        let expired =
            Vec::from_iter(lock(&self.relay.questions).extract_if(.., |(time, _)| *time <= now));
        for (_, settled) in expired {
            settled.cancel();
        }
    }
}

fn answer_for(shared: &Arc<Shared>, id: String, from: String, call: PortableCall<'_>) {
    let mut call = call.into_call();
    call.is_forwarded = true;
    let for_reply = Arc::clone(shared);
    let reply = move |answer: Answer| {
        let (result, job) = (Box::new(answer.result), answer.job);
        if let Some(replica) = &for_reply.replica {
            replica.send_soon(Some(from), Message::Answer { id, result, job });
        }
    };
    Request::new(shared, call, CallMemory::default(), Box::new(reply)).begin();
}
