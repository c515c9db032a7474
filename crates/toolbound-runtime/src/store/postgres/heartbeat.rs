//! The thread that keeps a replica's lease, and its copy of the revocations, up to date.
//!
//! Calls are checked against that copy, so they cost the database no query. The copy is trusted only
//! for a few ticks, and `token revoke` returns only once every replica has the revocation or has
//! stopped trusting its copy. So no call is accepted after that.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use limits_core::internal::fixed::replicas::{
    EXPIRY_TICKS, RECONNECT_PAUSE, RENEWAL_WAIT_TICKS, RUN_TICKS, TRUST_TICKS,
};
use toolbound_postgres::internal::{Listener, Topic};

use super::replica::Postgres;
use crate::store::cluster::{Cluster, Lease};
use crate::store::tokens::Standing;
use crate::support::ids;
use crate::support::sync::lock;

pub(super) struct Heartbeat {
    postgres: Arc<Postgres>,
    listener: Option<Listener>,
    seen_revocation: i64,
}

impl Heartbeat {
    pub(super) fn new(postgres: Arc<Postgres>) -> Self {
        Self {
            postgres,
            listener: None,
            seen_revocation: 0,
        }
    }

    pub(super) fn run(mut self) {
        while self.postgres.is_replica() {
            let pause = match self.listener {
                Some(_) => self.postgres.ticks(1),
                None => RECONNECT_PAUSE,
            };
            let _ = self.postgres.beat_now.receiver.recv_timeout(pause);
            if self.postgres.is_replica() {
                self.beat();
            }
        }
    }

    pub(super) fn beat(&mut self) {
        let postgres = Arc::clone(&self.postgres);
        let listener = self.listener.take().filter(|open| !open.is_closed());
        if listener.is_none() {
            lock(&postgres.view).trusted_until = None;
        }
        let renewed = listener
            .map_or_else(|| self.connect(), Ok)
            .and_then(|listener| {
                self.renew(&listener)?;
                Ok(listener)
            });
        match renewed {
            Ok(listener) => {
                self.listener = Some(listener);
                if lock(&postgres.view).failure.take().is_some() {
                    tracing::warn!("the store is back, and calls are served again");
                }
                postgres.signals.tick.raise();
            }
            Err(error) => {
                let mut view = lock(&postgres.view);
                view.trusted_until = None;
                if view.failure.replace(error.to_string()).is_none() {
                    tracing::error!(%error, "calls are refused until the store can be used");
                }
            }
        }
        // Finding that the lease has lapsed ends the jobs that were held under it.
        postgres.lease().inspect(|lease| _ = lease.has_lapsed());
    }

    fn connect(&mut self) -> io::Result<Listener> {
        // The database may have been restored from a backup, and count from an earlier sequence.
        self.seen_revocation = 0;
        self.postgres.database.forget_connections();
        let postgres = Arc::downgrade(&self.postgres);
        let notify = move |topic| {
            let Some(postgres) = postgres.upgrade() else {
                return;
            };
            match topic {
                Topic::Queue => postgres.signals.queue.raise(),
                Topic::Cancels => postgres.signals.orders.raise(),
                Topic::Messages => postgres.signals.messages.raise(),
                Topic::Revocations | Topic::Disconnected => postgres.beat_now.raise(),
            }
        };
        Listener::open(&self.postgres.database, self.deadline(), notify)
    }

    fn renew(&mut self, listener: &Listener) -> io::Result<()> {
        let (began, deadline) = (Instant::now(), self.deadline());
        let good_until = began + self.postgres.ticks(RUN_TICKS);
        let length = self.postgres.ticks(EXPIRY_TICKS);
        // A new lease comes first, so that a later revocation waits for this replica.
        let lease = match self.postgres.lease().filter(|lease| !lease.has_lapsed()) {
            Some(lease) => lease,
            None => {
                lock(&self.postgres.view).trusted_until = None;
                let id = ids::random("srv")?;
                listener.join(&id, length, deadline)?;
                let lease = Arc::new(Lease::new(id, good_until));
                Arc::clone(lock(&self.postgres.view).lease.insert(lease))
            }
        };
        self.read_revocations(listener, deadline)?;
        let renewal = listener.renew(&lease.id, length, self.seen_revocation, deadline)?;
        if !renewal.is_renewed || !lease.extend(good_until) {
            lease.lapsed.cancel();
            return Err(io::Error::other("this replica's lease has expired"));
        }
        toolbound_exec::internal::kill_programs_at(Some(good_until));
        let mut view = lock(&self.postgres.view);
        view.trusted_until = Some(began + self.postgres.ticks(TRUST_TICKS));
        view.replicas = renewal.replicas;
        view.queued = renewal.queued;
        Ok(())
    }

    fn read_revocations(&mut self, listener: &Listener, deadline: Instant) -> io::Result<()> {
        let revocations = listener.revocations_after(self.seen_revocation, deadline)?;
        let mut view = lock(&self.postgres.view);
        for revocation in revocations {
            self.seen_revocation = revocation.sequence;
            let standing = Standing::revoked(revocation.ends_calls);
            view.revoked.insert(revocation.token_id, standing);
            self.postgres.signals.orders.raise();
        }
        Ok(())
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.postgres.ticks(RENEWAL_WAIT_TICKS)
    }
}
