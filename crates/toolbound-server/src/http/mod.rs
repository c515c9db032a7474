//! MCP over Streamable HTTP, with no state for any client between its requests.

mod asking;
mod cancellable;
mod connections;
mod endpoint;
mod host_policy;
mod metrics;
mod post;
mod reply;
mod serve;
mod write_timeout;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use toolbound_runtime::internal::fixed::server::ACCEPT_RETRY;
use toolbound_runtime::{Cancel, Runtime};

use crate::error::ServeError;
use crate::state::{self, ServerState};
use endpoint::Endpoint;
use host_policy::HostPolicy;
use metrics::Metrics;

/// The kernel lowers this to its own bound, `somaxconn`.
const BACKLOG: u32 = i32::MAX as u32;

/// Says where an [`HttpServer`] listens and whom it answers.
#[derive(Debug, Clone)]
#[must_use]
pub struct HttpBuilder {
    address: SocketAddr,
    needs_token: bool,
    metrics_by_tool: bool,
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

    /// Adds each tool's name to the latency metrics. Any token can read those.
    pub fn metrics_by_tool(mut self) -> Self {
        self.metrics_by_tool = true;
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
        let host_policy = HostPolicy::new(self.hosts, self.origins)?;
        let reactor = state::reactor().map_err(ServeError::System)?;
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
            host_policy,
            needs_token: self.needs_token,
            metrics_by_tool: self.metrics_by_tool,
        })
    }
}

/// A listening server, with MCP at `/mcp`, health checks at `/healthz` and `/readyz`, and figures at `/metrics`.
#[derive(Debug)]
pub struct HttpServer {
    listener: TcpListener,
    reactor: tokio::runtime::Runtime,
    address: SocketAddr,
    host_policy: HostPolicy,
    needs_token: bool,
    metrics_by_tool: bool,
}

impl HttpServer {
    /// A builder for a server at `address` that asks every client for a token.
    pub fn builder(address: SocketAddr) -> HttpBuilder {
        HttpBuilder {
            address,
            needs_token: true,
            metrics_by_tool: false,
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
            host_policy,
            needs_token,
            metrics_by_tool,
            ..
        } = self;
        ServerState::run(reactor, runtime, stop, async |state| {
            if needs_token {
                state.dispatcher.serve_tokens();
            }
            let metrics = Metrics::new(&state, metrics_by_tool);
            let endpoint = Endpoint::new(Arc::clone(&state), host_policy, needs_token, metrics);
            let endpoint = Arc::new(endpoint);
            let mut open = JoinSet::new();
            loop {
                tokio::select! {
                    () = state.closing.cancelled() => break,
                    Some(_) = open.join_next() => {}
                    accepted = listener.accept() => match accepted {
                        Ok((stream, _)) => {
                            if let Some(connection) = serve::admit(&endpoint, stream).await {
                                open.spawn(connection);
                            }
                        }
                        Err(error) => {
                            tracing::warn!(%error, "cannot accept a connection");
                            endpoint.connections.make_room();
                            sleep(ACCEPT_RETRY).await;
                        }
                    },
                }
            }
            drop(listener);
            let drained = async { while open.join_next().await.is_some() {} };
            if timeout(state.limits().edge_window(), drained)
                .await
                .is_err()
            {
                tracing::warn!(
                    connections = open.len(),
                    "closing connections that are still in use"
                );
            }
        });
    }
}
