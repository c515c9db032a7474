//! The thread that does a server's part as a replica: it takes jobs from the shared `queue`, serves
//! the `relay`, and ends the jobs of replicas that have died.
//!
//! Notifications make it prompt. It does not rely on them, since it looks at everything on each tick.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, select};
use limits_core::internal::fixed::replicas::{OBEDIENCE_POLL_INTERVAL, UNSENT_MESSAGES};

use super::Shared;
use super::relay::{Message, Relay};
use crate::model::ClientReply;
use crate::store::cluster::{Cluster, Signal};
use crate::tools::Services;

type Outgoing = (Option<String>, Message<'static>);
pub(super) type OnReply = Box<dyn Fn(&str, &str, ClientReply) + Send + Sync>;

pub(super) struct Replica {
    pub(super) cluster: Arc<dyn Cluster>,
    /// If so, a new job may start here at once without overtaking any.
    pub(super) queue_seems_empty: AtomicBool,
    /// A server that asks for no token, such as one on stdio, leaves the jobs of tokens to others.
    pub(super) serves_tokens: AtomicBool,
    pub(super) relay: Relay,
    pub(super) on_reply: OnceLock<OnReply>,
    outbox: (Sender<Outgoing>, Receiver<Outgoing>),
    left: Signal,
}

impl Replica {
    /// `None` if the stores are in the state folder.
    pub(super) fn join(services: &Services) -> Option<Self> {
        let cluster = services.stores.cluster.clone()?;
        Arc::clone(&cluster).join();
        let queue = cluster.signals().queue.clone();
        services.schedule.job_lane.on_release(move || queue.raise());
        Some(Self {
            queue_seems_empty: AtomicBool::new(cluster.queued() == 0),
            cluster,
            serves_tokens: AtomicBool::new(false),
            relay: Relay::default(),
            on_reply: OnceLock::new(),
            outbox: crossbeam_channel::bounded(UNSENT_MESSAGES),
            left: Signal::default(),
        })
    }

    /// For a thread that must not wait for the store.
    pub(super) fn send_soon(&self, to: Option<String>, message: Message<'static>) {
        if self.outbox.0.try_send((to, message)).is_err() {
            tracing::warn!("too many messages wait for other replicas, so one is dropped");
        }
    }

    /// Gives the running jobs `drain_timeout` to end. Other replicas still reach them meanwhile.
    pub(super) fn drain(&self, services: &Services) {
        let deadline = Instant::now() + services.policy.limits.drain_timeout();
        let pools = [
            &services.schedule.job_lane,
            &services.schedule.interactive_jobs,
        ];
        while pools.iter().any(|pool| pool.load().running > 0) && Instant::now() < deadline {
            thread::sleep(OBEDIENCE_POLL_INTERVAL);
        }
    }

    pub(super) fn leave(&self) {
        self.left.raise();
        for (to, message) in self.outbox.1.try_iter() {
            let _ = self.send(to.as_deref(), &message);
        }
        self.cluster.tidy();
        self.cluster.leave();
    }

    fn serve(&self, shared: &Arc<Shared>) {
        let signals = self.cluster.signals();
        loop {
            let outcome = select! {
                recv(self.left.receiver) -> _ => return,
                recv(self.outbox.1) -> outgoing => match outgoing {
                    Ok((to, message)) => self.send(to.as_deref(), &message).map(drop),
                    Err(_) => return,
                },
                recv(signals.messages.receiver) -> _ => self.take_messages(shared),
                recv(signals.queue.receiver) -> _ => self.take_from_queue(shared),
                recv(signals.orders.receiver) -> _ => {
                    shared.obey_orders();
                    Ok(())
                }
                recv(signals.tick.receiver) -> _ => self.tick(shared),
            };
            if let Err(error) = outcome {
                tracing::debug!(%error, "a replica's work waits for the next tick");
            }
        }
    }

    fn tick(&self, shared: &Shared) -> io::Result<()> {
        let signals = self.cluster.signals();
        signals.messages.raise();
        signals.queue.raise();
        let recovered = shared.services.recover_jobs_now();
        self.end_hopeless_waits();
        self.cluster.tidy();
        recovered
    }
}

pub(super) fn serve_in_background(shared: &Arc<Shared>) {
    let shared = Arc::clone(shared);
    let serve = move || {
        shared
            .replica
            .iter()
            .for_each(|replica| replica.serve(&shared))
    };
    let builder = thread::Builder::new().name("toolbound-replica".to_owned());
    if let Err(error) = builder.spawn(serve) {
        tracing::error!(%error, "cannot start the thread that takes jobs from the shared queue");
    }
}
