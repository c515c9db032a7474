//! What a sandbox needs of the kernel in order to have a network that the runner controls.
//!
//! This crate knows nothing of host names. It offers a [`NetworkNamespace`], in which the runner can
//! open sockets, and a [`NetworkLink`], which ties one call at a time to the runner. The link's
//! supervisors are started in its namespace, and their brokers tell the runner of each TCP `bind`
//! and `connect`. A link without a namespace gives a program only the connections that the broker
//! hands over to the runner.

mod interface;
mod namespace;

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use limits_core::internal::fixed::net::REPORT_WAIT;
use serde::{Deserialize, Serialize};

pub use self::namespace::NetworkNamespace;
pub(super) use self::namespace::{MAKER_NAME, maker_main};
use super::pool::{self, Handle};
use super::wire::{self, Following, Request};
use crate::Command;

/// The network of one sandboxed call at a time.
#[derive(Debug)]
pub struct NetworkLink {
    pub(super) id: u64,
    pub(super) namespace: Option<Arc<NetworkNamespace>>,
    plan: LinkPlan,
    reports: UnixStream,
    /// Each of the link's supervisors gets a copy of this.
    far_end: UnixStream,
    has_broker: AtomicBool,
}

/// What a link's supervisors do for it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct LinkPlan {
    /// Files of the machine, each with the text that a program finds there instead.
    pub(super) files: Vec<(PathBuf, String)>,
    /// Without a namespace, the only addresses that a program can connect to.
    pub(super) handed_over: Vec<SocketAddr>,
}

/// A broker's message to the runner. The socket of a connection that is handed over travels with it.
#[derive(Serialize, Deserialize)]
pub(super) enum LinkReport {
    Bind(u16),
    Connect(SocketAddr),
}

/// What a program has done with a TCP socket.
///
/// A program can falsify its own attempts, so they must never earn it anything.
#[derive(Debug)]
pub enum NetworkEvent {
    /// It has tried to bind this port.
    Bind(u16),
    /// It has tried to connect to this address.
    Connect(SocketAddr),
    /// It believes that it is connected to this address, and this is the other end.
    Connection(SocketAddr, TcpStream),
}

/// Gives the sandbox of `command` the network of `link`, in place of any other.
pub fn with_network_link<'a>(mut command: Command<'a>, link: &Arc<NetworkLink>) -> Command<'a> {
    command.network_link = Some(Arc::clone(link));
    command
}

impl NetworkLink {
    /// A link whose programs run in `namespace`, and see these texts in place of these files.
    ///
    /// # Errors
    /// If there is no room for two more descriptors.
    pub fn in_namespace(
        namespace: Arc<NetworkNamespace>,
        files: Vec<(PathBuf, String)>,
    ) -> io::Result<Self> {
        let plan = LinkPlan {
            files,
            ..LinkPlan::default()
        };
        Self::new(Some(namespace), plan)
    }

    /// A link whose programs can only connect to `addresses`, where the runner answers.
    ///
    /// # Errors
    /// If there is no room for two more descriptors.
    pub fn handing_over(addresses: Vec<SocketAddr>) -> io::Result<Self> {
        let plan = LinkPlan {
            handed_over: addresses,
            ..LinkPlan::default()
        };
        Self::new(None, plan)
    }

    fn new(namespace: Option<Arc<NetworkNamespace>>, plan: LinkPlan) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (reports, far_end) = UnixStream::pair()?;
        reports.set_read_timeout(Some(REPORT_WAIT))?;
        far_end.set_write_timeout(Some(REPORT_WAIT))?;
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            namespace,
            plan,
            reports,
            far_end,
            has_broker: AtomicBool::new(true),
        })
    }

    /// Becomes readable when there is an event.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }

    /// The next event, if one is waiting.
    pub fn next_event(&self) -> Option<NetworkEvent> {
        let (report, mut sockets) = wire::receive(self.descriptor(), Following::More).ok()?;
        Some(match (report, sockets.pop()) {
            (LinkReport::Bind(port), _) => NetworkEvent::Bind(port),
            (LinkReport::Connect(address), None) => NetworkEvent::Connect(address),
            (LinkReport::Connect(address), Some(socket)) => {
                NetworkEvent::Connection(address, socket.into())
            }
        })
    }

    /// False once a run has shown that this machine gives no seccomp listener, and so no events.
    pub fn has_events(&self) -> bool {
        self.has_broker.load(Ordering::Relaxed)
    }

    /// Tells a new supervisor what to do for this link.
    pub(super) fn attach(&self, supervisor: &Handle) -> io::Result<()> {
        let has_broker = supervisor.abilities.broker_unavailable_reason.is_none();
        self.has_broker.store(has_broker, Ordering::Relaxed);
        let request = Request::<()>::Link(self.plan.clone());
        wire::send(supervisor.socket(), &request, &[self.far_end.as_fd()])
    }
}

impl Drop for NetworkLink {
    fn drop(&mut self) {
        pool::release_supervisors_of_link(self.id);
    }
}
