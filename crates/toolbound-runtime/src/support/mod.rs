//! Helpers for files, ids, time and threads. They know nothing of calls or policies.

pub(crate) mod clock;
pub(crate) mod files;
pub(crate) mod ids;
pub(crate) mod json;
pub(crate) mod saved;
pub(crate) mod stamp;
pub(crate) mod sync;
pub(crate) mod watched;
