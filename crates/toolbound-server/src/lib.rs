//! Offers a [`Runtime`]'s tools over MCP, on stdio or Streamable HTTP.
//!
//! Invariant: this crate decides nothing about a call. It bounds what a client can make it hold
//! (bytes, requests, connections, time), hands each call to the runtime and translates the result.
//! Both the handshake revisions of the protocol and the stateless one are served, message by message.
//!
//! Serving blocks the calling thread, and runs its own reactor there. Do not call it from async code.
//!
//! ```standalone_crate
//! use std::io::{Read, Write};
//! use std::net::TcpStream;
//!
//! use toolbound_server::{Cancel, HttpServer, Runtime};
//!
//! // First in `main`. It lets each call end every process that it started.
//! toolbound_server::init();
//!
//! let state = std::env::temp_dir().join("toolbound-server-example");
//! let runtime = Runtime::builder().allowlist("tool_allowlist.conf").state_dir(state).build()?;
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
//! client.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
//! client.read_to_string(&mut answer)?;
//! assert!(answer.starts_with("HTTP/1.1 200"));
//!
//! stop.cancel();
//! assert!(serving.join().is_ok());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod blocking;
mod client;
mod error;
mod exchange;
mod form;
mod http;
mod intake;
mod mcp;
mod quota;
mod replies;
mod state;
mod stdio;
mod wire;

pub use error::ServeError;
pub use http::{HttpBuilder, HttpServer};
pub use stdio::serve_stdio;
pub use toolbound_runtime::{Cancel, Runtime, init};
