//! What all the clients of one server share.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::internal::{Caller, Remote, on_cancel};
use toolbound_runtime::{Cancel, Limits, Runtime};

use crate::outline::Weight;
use crate::quota::{Claim, Full, Quota};

/// How often the policy files and the listeners' tokens are looked at. Calls never wait for this.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// One thread is enough: the runtime's workers do everything that takes time.
pub(crate) fn reactor() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

pub(crate) struct Hub {
    pub(crate) remote: Remote,
    pub(crate) calls: Arc<Quota>,
    pub(crate) memory: Arc<Quota>,
    pub(crate) subscriptions: Arc<Quota>,
    /// Fires when the server is to take no more requests.
    pub(crate) closing: CancellationToken,
    policy_edits: watch::Sender<()>,
}

impl Hub {
    /// Runs `transport`, which should return soon after [`closing`](Self::closing) fires.
    /// Whatever still runs after that is ended.
    pub(crate) fn run(
        reactor: tokio::runtime::Runtime,
        runtime: &Runtime,
        stop: &Cancel,
        transport: impl AsyncFnOnce(Arc<Self>),
    ) {
        let hub = Arc::new(Self::new(runtime));
        let (remote, closing) = (hub.remote.clone(), hub.closing.clone());
        let _on_stop = on_cancel(stop, move || {
            remote.wind_down();
            closing.cancel();
        });
        reactor.spawn(Arc::clone(&hub).watch_policy());
        reactor.block_on(transport(Arc::clone(&hub)));
        hub.remote.stop();
        // A thread may be blocked on a terminal, which waiting would not end.
        reactor.shutdown_background();
    }

    fn new(runtime: &Runtime) -> Self {
        let limits = runtime.limits();
        let quota =
            |key, capacity, largest| Quota::new(key, capacity, limits.token_share(), largest);
        Self {
            remote: Remote::new(runtime),
            calls: quota("max_calls_in_flight", limits.max_calls_in_flight(), 1),
            memory: quota(
                "max_request_memory",
                limits.max_request_memory(),
                Weight::heaviest(limits).0,
            ),
            subscriptions: quota("max_subscriptions", limits.max_subscriptions(), 1),
            closing: CancellationToken::new(),
            policy_edits: watch::Sender::new(()),
        }
    }

    pub(crate) fn limits(&self) -> &Limits {
        self.remote.limits()
    }

    fn watch_policy(self: Arc<Self>) -> impl Future<Output = ()> {
        // Taken now, so that it is older than any list that a client gets.
        let mut seen = self.remote.policy_version();
        async move {
            loop {
                sleep(LOOK_AGAIN).await;
                let found = self.remote.policy_version();
                if found != seen {
                    seen = found;
                    self.policy_edits.send_replace(());
                }
            }
        }
    }
}

/// Whoever sent a request.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) hub: Arc<Hub>,
    pub(crate) caller: Caller,
    /// Kept so that a long-lived stream can be ended when it lapses.
    pub(crate) token: Option<Arc<str>>,
}

impl Client {
    /// One whom the operator trusts without a token.
    pub(crate) fn local(hub: Arc<Hub>) -> Self {
        Self {
            hub,
            caller: Caller::local(),
            token: None,
        }
    }

    pub(crate) fn claim(&self, quota: &Arc<Quota>, amount: usize) -> Result<Claim, Full> {
        quota.claim(self.token.as_ref().map(|_| self.caller.name()), amount)
    }

    /// One place in `quota`, and the memory for a request that stays while it waits.
    pub(crate) fn admit(&self, quota: &Arc<Quota>, weight: Weight) -> Result<[Claim; 2], Full> {
        Ok([
            self.claim(quota, 1)?,
            self.claim(&self.hub.memory, weight.0)?,
        ])
    }

    pub(crate) fn subscribe(&self, weight: Weight) -> Result<ListChanges, Full> {
        Ok(ListChanges {
            _place: self.admit(&self.hub.subscriptions, weight)?,
            edits: self.hub.policy_edits.subscribe(),
            client: self.clone(),
        })
    }

    fn has_lapsed(&self) -> bool {
        self.token
            .as_deref()
            .is_some_and(|token| self.hub.remote.authenticate(Some(token)).is_err())
    }
}

/// One client's interest in the tool list.
pub(crate) struct ListChanges {
    client: Client,
    edits: watch::Receiver<()>,
    _place: [Claim; 2],
}

impl ListChanges {
    /// Waits for the list to change. False means that the server is closing or the token has lapsed.
    pub(crate) async fn changed(&mut self) -> bool {
        loop {
            let changed = tokio::select! {
                () = self.client.hub.closing.cancelled() => return false,
                edit = self.edits.changed() => edit.is_ok(),
                () = sleep(LOOK_AGAIN), if self.client.token.is_some() => false,
            };
            if self.client.has_lapsed() {
                return false;
            }
            if changed {
                return true;
            }
        }
    }
}
