//! The bytes of the ledger, the index and each change: `tbch`, a version, and postcard's encoding.
//!
//! Postcard has no field names, so any change to a stored type needs a new version.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: &[u8] = b"tbch";
const VERSION: u8 = 1;

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_extend(value, [MAGIC, &[VERSION]].concat()).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
        Some((&VERSION, body)) => postcard::from_bytes(body).map_err(|_| damaged()),
        Some((&version, _)) if version > VERSION => Err(io::Error::other(format!(
            "a newer release wrote it, in format {version}; use that release"
        ))),
        _ => Err(damaged()),
    }
}

pub(crate) fn damaged() -> io::Error {
    let message = "it is damaged; delete `changes` in the state folder to start afresh";
    io::Error::new(io::ErrorKind::InvalidData, message)
}
