//! Why a server could not start.

use std::io;
use std::net::SocketAddr;

use toolbound_runtime::internal::quote;

/// Why a server could not start. Nothing that a client does ends one with an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// Tokens were switched off on an address that other machines can reach.
    #[error(
        "{0} is not a loopback address, so it needs tokens; listen on 127.0.0.1, or leave out `--no-auth`"
    )]
    NotLoopback(SocketAddr),
    /// A name given to [`allow_host`](crate::HttpBuilder::allow_host) is not a host.
    #[error("{} is not a host; give a name without a scheme or path, such as tools.example.com", quote(.0))]
    InvalidHost(String),
    /// A name given to [`allow_origin`](crate::HttpBuilder::allow_origin) is not an origin.
    #[error("{} is not an origin; give a scheme and a host, such as https://tools.example.com", quote(.0))]
    InvalidOrigin(String),
    /// The address is in use, or is not this machine's.
    #[error("cannot listen on {0}: {1}; choose another address, or port 0 for any free one")]
    Listen(SocketAddr, io::Error),
    /// The system refused a resource.
    #[error("cannot start the server: {0}; check the limit on open files")]
    System(#[source] io::Error),
}
