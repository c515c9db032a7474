//! Has the kernel hold each call to its bounds on processes and memory, in a cgroup v2.
//!
//! Cgroups are made only below a `home` that is delegated to this program, or that `systemd` gives
//! it. Without one, or if any step here fails, a call is only sampled, and its usage says so.
//!
//! ```text
//! home/
//!   toolbound/             the command and its supervisors, if the command had to leave `home`
//!   toolbound-tools-…/     the `tools` of one runner, under a ceiling on their memory
//!     0/  1/  …            the running or next `call` of each supervisor
//! ```
//!
//! A supervisor stays outside its call's cgroup, so the kernel never kills or starves it with that.

mod call;
mod folder;
mod home;
mod systemd;
mod tools;

pub(super) use self::call::{CallCgroup, CallCgroups};
pub use self::home::MovePermit;
pub(super) use self::tools::{Lease, Serial};
