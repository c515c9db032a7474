//! The network of a sandboxed call that has `net=private`, `listen=` or host names.
//!
//! Invariant: a call's program never holds a socket that leads to the machine's network. Each of its
//! connections ends in this crate, which dials only what the row lists, looks up no other name, and
//! closes everything when the call ends.
//!
//! With namespaces, the program runs on a `link` that has only a loopback. A small name server gives
//! each listed name a spare address there, so the address that the program dials says which host it
//! wants, and no program needs to know of a proxy. Without namespaces, the sandbox hands over the
//! connections that the program makes to an HTTP proxy.
//!
//! `Networks` keeps links between calls. For each call it opens a `Session`, whose `gateway` thread
//! takes what comes from `inside`. Each `connection` then has a thread that checks it against the
//! `rules`, dials `outside` and runs the `relay`. What happened is kept in a `tally`.
//!
//! This crate serves `toolbound-runtime`, and promises nothing to other programs.
//!
//! ```standalone_crate
//! use toolbound_net::internal::{Network, Networks, Request, Session, exec};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     exec::init();
//!     let (limits, networks) = (exec::Limits::default(), Networks::default());
//!     let request = Request::new("local", &Network::Private, &[]).ok_or("no session is needed")?;
//!
//!     let session = Session::open(&networks, request, &limits)?;
//!     let command = exec::Command::new("/bin/true", &limits).sandbox(exec::Sandbox::new());
//!     let outcome = session.apply(command).run()?;
//!     assert!(session.finish(&outcome, || false).refused.is_empty());
//!     Ok(())
//! }
//! ```
#![forbid(unsafe_code)]

mod connection;
mod gateway;
mod http;
mod inside;
mod link;
mod networks;
mod outside;
mod relay;
mod rules;
mod session;
mod stop;
mod tally;
mod visits;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use toolbound_allowlist::Network;
    pub use toolbound_exec as exec;

    pub use crate::networks::{Networks, Request};
    pub use crate::outside::upstream_proxy;
    pub use crate::session::{Preview, Session, preview};
    pub use crate::tally::{HostTraffic, RefusedHost, Summary};
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
