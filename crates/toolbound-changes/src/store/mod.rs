//! Where one workspace's changes are kept: named strings of bytes, and a lock.

pub(crate) mod format;
mod local;

use std::fmt::Debug;
use std::io;

use crate::terms::Patience;
pub use local::LocalStore;

/// What an object in the store is. Each kind has names of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The list of changes and running calls. There is one.
    Ledger,
    /// What each path was when it was last seen.
    Index,
    /// The paths of one change, named by its id.
    Change,
    /// A file's contents, named by their digest.
    Content,
}

/// Something that lasts until it is dropped, or until its process dies.
pub type Guard = Box<dyn Debug + Send>;

/// The objects of one workspace, shared by every process that works on it.
///
/// Objects are changed only under the lock, though from several threads at once.
pub trait Store: Debug + Send + Sync {
    /// Keeps every other thread and process out. It gives `None` if `patience` ends first.
    fn lock(&self, patience: &Patience) -> io::Result<Option<Guard>>;

    /// An object, if it exists.
    fn read(&self, kind: Kind, name: &str) -> io::Result<Option<Vec<u8>>>;

    /// The size of an object, if it exists.
    fn size(&self, kind: Kind, name: &str) -> io::Result<Option<u64>>;

    /// Makes or replaces an object, whole or not at all.
    fn write(&self, kind: Kind, name: &str, bytes: &[u8]) -> io::Result<()>;

    /// Removes an object, if it exists.
    fn remove(&self, kind: Kind, name: &str) -> io::Result<()>;

    /// The name and size of every object of a kind.
    fn list(&self, kind: Kind) -> io::Result<Vec<(String, u64)>>;

    /// Bytes that may still be written, whatever the store's own bound is.
    fn free_bytes(&self) -> io::Result<u64>;

    /// Shows to everyone that the call `id` is alive.
    fn hold(&self, id: &str) -> io::Result<Guard>;

    /// Whether the guard that `hold` gave for `id` still lasts.
    fn is_held(&self, id: &str) -> bool;

    /// Removes what dead processes have left, and the stores of workspaces that nobody uses.
    fn sweep(&self) -> io::Result<()>;
}
