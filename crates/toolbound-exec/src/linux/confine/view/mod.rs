//! The mounts that a sandbox sees in place of the machine's.
//!
//! A supervisor with namespaces changes its own mount namespace, which its programs inherit and
//! its broker shares. It adds pseudo-terminals of its own, the `private` folders, and the `covers`
//! over masked paths. Mounting is slow beside the start of a program, so the mounts stay from one
//! call to the next. Each call checks them, and changes only what no longer fits.
//!
//! Some mounts serve only as the source of others, or to keep a folder from being renamed. They
//! are in the store: a small file system that lies under `/proc`, where no path leads to it.
//!
//! The thread that starts programs gives up its capabilities and is under the seccomp filter. So
//! every change is made by another thread, which keeps the right to mount.

mod calls;
mod covers;
mod files;
mod private;

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use limits_core::internal::fixed::exec::MOST_TERMINALS;
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::MountAttrFlags;

pub(super) use self::calls::mount_id;
use self::calls::{attach, copy_tree, new_file_system};
use self::covers::Covers;
pub(super) use self::files::ReplacedFile;
pub(in crate::linux) use self::private::PrivateContents;
use self::private::PrivateFolders;
use super::masks::MaskSet;
use crate::Error;
use crate::launch::as_path;
use crate::private::PrivatePlan;

/// The terminal of a process's session. It is never the operator's, since a program starts in a
/// session of its own.
pub(super) const OWN_TERMINAL: &str = "/dev/tty";

/// The devices of a sandbox's own pseudo-terminals.
pub(super) const TERMINALS: [&str; 3] = ["/dev/pts", "/dev/ptmx", OWN_TERMINAL];

type Job = Box<dyn FnOnce() + Send>;

/// A supervisor's means of changing what its programs see.
pub(in crate::linux) struct View {
    mounts: Arc<Mutex<Mounts>>,
    jobs: mpsc::SyncSender<Job>,
    has_terminals: bool,
}

struct Mounts {
    store: OwnedFd,
    private: Option<PrivateFolders>,
    covers: Covers,
    /// Whether a mount that should have gone is still there.
    has_strays: bool,
}

impl View {
    /// Call this in new namespaces, while the calling thread may still mount.
    pub(in crate::linux) fn new() -> Result<Self, String> {
        let failed = |step: &str, cause: io::Error| format!("{step} in them failed: {cause}");
        let store = mount_store().map_err(|errno| failed("mounting a `tmpfs`", errno.into()))?;
        let covers = Covers::new(&store).map_err(|cause| failed("making a file", cause))?;
        let has_terminals = match mount_terminals() {
            Ok(()) => true,
            Err(Errno::NOENT | Errno::NODEV) => false,
            Err(errno) => return Err(failed("mounting `/dev/pts`", errno.into())),
        };
        let (jobs, queue) = mpsc::sync_channel::<Job>(1);
        let work = move || {
            for job in queue {
                job();
            }
        };
        thread::Builder::new()
            .spawn(work)
            .map_err(|cause| failed("starting a thread", cause))?;
        let mounts = Mounts {
            store,
            private: None,
            covers,
            has_strays: false,
        };
        Ok(Self {
            mounts: Arc::new(Mutex::new(mounts)),
            jobs,
            has_terminals,
        })
    }

    pub(super) fn has_terminals(&self) -> bool {
        self.has_terminals
    }

    /// Whether another call would find only the mounts that it asks for.
    pub(super) fn is_reusable(&self) -> bool {
        let mounts = self.mounts();
        !mounts.has_strays && !mounts.covers.has_strays()
    }

    /// Removes the private folders, unless they were made for the same plan.
    pub(super) fn discard_unless_made_for(&self, plan: &PrivatePlan) -> Result<(), Error> {
        self.discard_if(|private| !private.was_made_for(plan))
    }

    /// Removes the private folders if they cover `path`.
    pub(super) fn uncover(&self, path: &CStr) -> Result<(), Error> {
        self.discard_if(|private| private.covers(as_path(path)))
    }

    /// Removes the private folders if a program has left anything in them.
    pub(super) fn discard_if_used(&self) -> Result<(), Error> {
        self.discard_if(|private| !private.is_untouched())
    }

    /// Makes the private folders if they are not there.
    pub(super) fn make_private(&self, plan: &PrivatePlan) -> Result<(), Error> {
        if self.mounts().private.is_none() && !plan.folders.is_empty() {
            let plan = plan.clone();
            self.change(move |mounts| mounts.make_private(plan))?;
        }
        Ok(())
    }

    /// The ids of the private folders' mounts.
    pub(super) fn private_mounts(&self) -> Vec<u64> {
        let mounts = self.mounts();
        let ids = mounts.private.as_ref().map(PrivateFolders::mount_ids);
        ids.unwrap_or_default()
    }

    pub(super) fn private_contents(&self) -> Option<PrivateContents> {
        self.mounts().private.as_ref()?.contents().ok()
    }

    /// Covers each of `masks` that is not covered yet, and returns the folders among those.
    pub(super) fn cover(&self, masks: &Arc<MaskSet>) -> Result<Vec<PathBuf>, Error> {
        let mounts = self.mounts();
        if mounts.covers.hold(masks, mounts.private.as_ref()) {
            return Ok(Vec::new());
        }
        drop(mounts);
        let masks = Arc::clone(masks);
        self.change(move |mounts| {
            let private = mounts.private.as_ref();
            mounts.covers.add(&masks, &mounts.store, private)
        })
    }

    fn discard_if(&self, test: impl FnOnce(&PrivateFolders) -> bool) -> Result<(), Error> {
        if !self.mounts().private.as_ref().is_some_and(test) {
            return Ok(());
        }
        self.change(Mounts::discard_private)
    }

    fn mounts(&self) -> MutexGuard<'_, Mounts> {
        self.mounts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on the thread that may mount, and waits for it.
    fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Mounts) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::sync_channel(1);
        let mounts = Arc::clone(&self.mounts);
        // If the thread has gone, the job is dropped and no answer comes.
        let _ = self.jobs.send(Box::new(move || {
            let result = work(&mut mounts.lock().unwrap_or_else(PoisonError::into_inner));
            let _ = reply.send(result);
        }));
        answer.recv().unwrap_or_else(|_| {
            self.mounts().has_strays = true;
            Err(Error::no_sandbox("the thread that mounts has failed"))
        })
    }
}

impl Mounts {
    fn make_private(&mut self, plan: PrivatePlan) -> Result<(), Error> {
        let private = PrivateFolders::new(plan, &self.store)?;
        let mounted = self.private.insert(private).mount();
        if mounted.is_err() {
            self.discard_private()?;
        }
        mounted
    }

    fn discard_private(&mut self) -> Result<(), Error> {
        self.covers.forget_private();
        let Some(private) = self.private.take() else {
            return Ok(());
        };
        private.unmount(&self.store).map_err(|errno| {
            self.has_strays = true;
            Error::system("unmount a sandbox's private folders", errno)
        })
    }
}

/// Mounts the store on `/proc`, and `/proc` once more on top of it.
fn mount_store() -> Result<OwnedFd, Errno> {
    let attributes = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    let store = new_file_system("tmpfs", &[("mode", "700")], attributes)?;
    let proc = copy_tree(CWD, "/proc")?;
    attach(&store, CWD, "/proc")?;
    attach(&proc, CWD, "/proc")?;
    Ok(store)
}

/// A pseudo-terminal lasts only while it is open, so one file system serves every call.
fn mount_terminals() -> Result<(), Errno> {
    let [folder, multiplexer, _] = TERMINALS;
    let most = MOST_TERMINALS.to_string();
    let options = [("ptmxmode", "666"), ("mode", "600"), ("max", &most)];
    let terminals = new_file_system("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?;
    attach(&terminals, CWD, folder)?;
    // A container may have mounted its host's multiplexer here. A link leads into the new folder.
    if !Path::new(multiplexer).is_symlink() {
        attach(&copy_tree(terminals.as_fd(), "ptmx")?, CWD, multiplexer)?;
    }
    Ok(())
}
