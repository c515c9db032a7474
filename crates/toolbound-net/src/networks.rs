//! The networks of one server: each caller's private loopback, and the links that wait for a call.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, Weak};

use limits_core::Limits;
use toolbound_allowlist::Network;
use toolbound_exec::internal::NetworkNamespace;

use crate::link::Link;
use crate::lock;
use crate::visits::Visits;

/// The networks of one server.
#[derive(Debug, Default)]
pub struct Networks {
    /// By caller. A loopback goes with its last link.
    private: Mutex<HashMap<String, Loopback>>,
    /// Each with the caller and the network that it was made for. The most recently used is last.
    idle: Mutex<Vec<(String, Network, Link)>>,
    pub(crate) open_connections: Arc<AtomicUsize>,
}

#[derive(Debug)]
struct Loopback {
    namespace: Weak<NetworkNamespace>,
    visits: Arc<Visits>,
}

/// The network that a call's row asks for.
#[derive(Debug, Clone)]
pub struct Request {
    pub(crate) caller: String,
    pub(crate) network: Network,
    pub(crate) listen: Vec<u16>,
}

impl Request {
    /// `None` for the forms of `net=` that the sandbox enforces by itself.
    pub fn new(caller: &str, network: &Network, listen: &[u16]) -> Option<Self> {
        matches!(network, Network::Private | Network::Hosts(_)).then(|| Self {
            caller: caller.to_owned(),
            network: network.clone(),
            listen: listen.to_vec(),
        })
    }
}

impl Networks {
    /// An idle link or a new one. `None` if the request needs a namespace and there is none.
    pub(crate) fn take_link(&self, request: &Request, limits: &Limits) -> io::Result<Option<Link>> {
        let has_namespaces = NetworkNamespace::unavailable_reason().is_none();
        let mut idle = lock(&self.idle);
        let fits = |(caller, network, link): &(String, Network, Link)| {
            *caller == request.caller
                && *network == request.network
                && link.namespace.is_some() == has_namespaces
        };
        if let Some(position) = idle.iter().rposition(fits) {
            let (.., link) = idle.remove(position);
            return Ok(Some(link));
        }
        drop(idle);

        let Network::Hosts(hosts) = &request.network else {
            return self.private_link(&request.caller, limits);
        };
        let link = match NetworkNamespace::new(limits)? {
            Some(namespace) => Link::to_hosts(Arc::new(namespace), hosts)?,
            None => Link::by_proxy(hosts)?,
        };
        Ok(Some(link))
    }

    /// Keeps `link` for a later call, in place of the longest unused if there are too many.
    pub(crate) fn put_back(&self, request: Request, link: Link, most: usize) {
        let mut idle = lock(&self.idle);
        idle.push((request.caller, request.network, link));
        let excess = idle.len().saturating_sub(most);
        let evicted: Vec<_> = idle.drain(..excess).collect();
        // Dropping a link waits for its supervisors to end.
        drop(idle);
        drop(evicted);
    }

    fn private_link(&self, caller: &str, limits: &Limits) -> io::Result<Option<Link>> {
        if NetworkNamespace::unavailable_reason().is_some() {
            return Ok(None);
        }
        // The lock is held throughout, so that two first calls of one caller get the same loopback.
        let mut private = lock(&self.private);
        if let Some(loopback) = private.get(caller)
            && let Some(namespace) = loopback.namespace.upgrade()
        {
            return Link::sharing(namespace, Arc::clone(&loopback.visits)).map(Some);
        }
        private.retain(|_, loopback| loopback.namespace.strong_count() > 0);
        let Some(namespace) = NetworkNamespace::new(limits)?.map(Arc::new) else {
            return Ok(None);
        };
        let visits = Arc::default();
        let loopback = Loopback {
            namespace: Arc::downgrade(&namespace),
            visits: Arc::clone(&visits),
        };
        private.insert(caller.to_owned(), loopback);
        Link::sharing(namespace, visits).map(Some)
    }
}
