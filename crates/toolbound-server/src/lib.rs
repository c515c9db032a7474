//! Offers a [`Runtime`](toolbound_runtime::Runtime)'s tools over MCP, on stdio or Streamable HTTP.
//!
//! Invariant: this crate decides nothing about a call. It bounds what a client can make it hold
//! (bytes, requests, connections, time), hands each call to the runtime and translates the result.
//! Both the handshake revisions of the protocol and the stateless one are served, message by message.
//!
//! Serving blocks the calling thread, and runs its own reactor there. Do not call it from async code.
//!
//! ```
//! use std::io::{Read, Write};
//! use std::net::TcpStream;
//!
//! use toolbound_runtime::{Cancel, Runtime};
//! use toolbound_server::HttpServer;
//!
//! # let folder = tempfile::tempdir()?;
//! # let (allowlist, state) = (folder.path().join("tool_allowlist.conf"), folder.path().join("state"));
//! let runtime = Runtime::builder().allowlist(allowlist).state_dir(state).build()?;
//! let server = HttpServer::builder("127.0.0.1:0".parse()?).bind()?;
//! let mut client = TcpStream::connect(server.address())?;
//!
//! let stop = Cancel::new();
//! let serving = std::thread::spawn({
//!     let stop = stop.clone();
//!     move || server.serve(&runtime, &stop)
//! });
//!
//! let mut answer = String::new();
//! client.write_all(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
//! client.read_to_string(&mut answer)?;
//! assert!(answer.starts_with("HTTP/1.1 401"), "no token was sent");
//!
//! stop.cancel();
//! assert!(serving.join().is_ok());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod error;
mod http;
mod hub;
mod mcp;
mod outline;
mod quota;
mod stdio;

pub use error::ServeError;
pub use http::{HttpBuilder, HttpServer};
pub use stdio::serve_stdio;
