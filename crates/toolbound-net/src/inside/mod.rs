//! What faces a sandboxed program: its name server, its proxy and the ports on which it listens.

pub(crate) mod dns;
pub(crate) mod listeners;
pub(crate) mod names;
pub(crate) mod proxy;
pub(crate) mod published;
