//! MCP over Streamable HTTP, with no state for any client.

mod connections;
mod endpoint;
mod metrics;
mod names;
mod reply;
mod socket;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use toolbound_runtime::{Cancel, Runtime};

use crate::ServeError;
use crate::hub::{self, Hub};
use endpoint::Endpoint;
use names::Names;

/// Accepting fails while descriptors or memory are short, and trying again at once would spin.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// The kernel lowers this to its own bound, `somaxconn`.
const BACKLOG: u32 = i32::MAX as u32;

/// Says where an [`HttpServer`] listens and whom it answers.
#[derive(Debug, Clone)]
#[must_use]
pub struct HttpBuilder {
    address: SocketAddr,
    needs_token: bool,
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl HttpBuilder {
    /// Lets every process on this machine call every tool. Only a loopback address allows this.
    pub fn no_auth(mut self) -> Self {
        self.needs_token = false;
        self
    }

    /// Also answers to this `Host`, such as the name of a proxy. Without a port, any port matches.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Also takes requests with this `Origin`, such as `https://tools.example.com`.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Starts to listen. Clients that connect now are answered once [`HttpServer::serve`] is called.
    ///
    /// # Errors
    /// If a setting is refused, or the address cannot be had.
    pub fn bind(self) -> Result<HttpServer, ServeError> {
        if !self.needs_token && !self.address.ip().to_canonical().is_loopback() {
            return Err(ServeError::NotLoopback(self.address));
        }
        let names = Names::new(self.hosts, self.origins)?;
        let reactor = hub::reactor().map_err(ServeError::System)?;
        let listen = || {
            let _inside = reactor.enter();
            let socket = if self.address.is_ipv4() {
                TcpSocket::new_v4()
            } else {
                TcpSocket::new_v6()
            }?;
            socket.set_reuseaddr(true)?;
            socket.bind(self.address)?;
            Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (address, listener) =
            listen().map_err(|error| ServeError::Listen(self.address, error))?;
        Ok(HttpServer {
            listener,
            reactor,
            address,
            names,
            needs_token: self.needs_token,
        })
    }
}

/// A listening server, with MCP at `/mcp`, a health check at `/healthz` and figures at `/metrics`.
#[derive(Debug)]
pub struct HttpServer {
    listener: TcpListener,
    reactor: tokio::runtime::Runtime,
    address: SocketAddr,
    names: Names,
    needs_token: bool,
}

impl HttpServer {
    /// A builder for a server at `address` that asks every client for a token.
    pub fn builder(address: SocketAddr) -> HttpBuilder {
        HttpBuilder {
            address,
            needs_token: true,
            hosts: Vec::new(),
            origins: Vec::new(),
        }
    }

    /// The bound address, with the port that the system chose in place of 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What to give an MCP client.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, endpoint::MCP_PATH)
    }

    /// Serves until `stop` is cancelled. It then stops listening, answers the calls in progress,
    /// and ends the jobs, which are stored as `interrupted`.
    pub fn serve(self, runtime: &Runtime, stop: &Cancel) {
        let Self {
            listener,
            reactor,
            names,
            needs_token,
            ..
        } = self;
        Hub::run(reactor, runtime, stop, async |hub| {
            let endpoint = Arc::new(Endpoint::new(Arc::clone(&hub), names, needs_token));
            let mut open = JoinSet::new();
            loop {
                tokio::select! {
                    () = hub.closing.cancelled() => break,
                    Some(_) = open.join_next() => {}
                    accepted = listener.accept() => match accepted {
                        Ok((stream, _)) => {
                            if let Some(conversation) = connections::admit(&endpoint, stream) {
                                open.spawn(conversation);
                            }
                        }
                        Err(_) => {
                            endpoint.connections.make_room();
                            sleep(PAUSE_AFTER_FAILURE).await;
                        }
                    },
                }
            }
            drop(listener);
            let drained = async { while open.join_next().await.is_some() {} };
            drop(timeout(hub.limits().edge_window(), drained).await);
        });
    }
}
