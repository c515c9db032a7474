//! The address that a program gives to `bind` or `connect`.

use rustix::io::Errno;

use crate::linux::confine::broker::caller::Caller;

pub(super) enum Address {
    Path(Vec<u8>),
    /// A name that is in no folder.
    Abstract(Vec<u8>),
    /// This asks `bind` to choose an abstract name.
    Unnamed,
}

impl Address {
    pub(super) fn read(caller: &Caller<'_>) -> Result<Self, Errno> {
        let &[_, pointer, length, ..] = caller.arguments();
        let length = length as u32 as usize;
        let mut buffer = [0; size_of::<libc::sockaddr_un>()];
        let bytes = caller.read(pointer, buffer.get_mut(..length).ok_or(Errno::INVAL)?)?;
        if bytes.len() < length {
            return Err(Errno::FAULT);
        }
        let family = (libc::AF_UNIX as libc::sa_family_t).to_ne_bytes();
        Ok(match bytes.strip_prefix(&family).ok_or(Errno::INVAL)? {
            [] => Self::Unnamed,
            [0, name @ ..] => Self::Abstract(name.to_vec()),
            path => {
                let end = memchr::memchr(0, path).unwrap_or(path.len());
                Self::Path(path[..end].to_vec())
            }
        })
    }
}
