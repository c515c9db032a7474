//! Changes a file's mode, owner, times or length for a sandboxed program, if it may write the file.
//!
//! Landlock does not check these calls, and builds need them, so they can be neither allowed nor
//! refused outright. The broker reads the path from the caller's memory, opens the file, and checks
//! that it lies in a folder that the current call may write. It then makes the change itself, to
//! the file that it has open. Letting the caller go on instead would not be safe, since the caller
//! could swap the path after the check.

use std::ffi::c_long;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::Writable;
use super::caller::Caller;
use crate::linux::procfs::path_of;

/// The same on every processor, but not yet named for all by the `libc` crate.
const SYS_FCHMODAT2: c_long = 452;

/// The system calls that change attributes, and how to read their arguments.
pub(in crate::linux::confine) const CALLS: &[Call] = &[
    Call::new(libc::SYS_fchmod, Target::Descriptor, Change::Mode),
    Call::new(libc::SYS_fchmodat, Target::At, Change::Mode),
    Call::new(SYS_FCHMODAT2, Target::AtWithFlags, Change::Mode),
    Call::new(libc::SYS_fchown, Target::Descriptor, Change::Owner),
    Call::new(libc::SYS_fchownat, Target::AtWithFlags, Change::Owner),
    Call::new(
        libc::SYS_utimensat,
        Target::AtWithFlags,
        Change::Times(Precision::Nanoseconds),
    ),
    #[cfg(target_arch = "x86_64")]
    Call::new(libc::SYS_chmod, Target::Path, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    Call::new(libc::SYS_chown, Target::Path, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    Call::new(libc::SYS_lchown, Target::Link, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    Call::new(
        libc::SYS_utime,
        Target::Path,
        Change::Times(Precision::Seconds),
    ),
    #[cfg(target_arch = "x86_64")]
    Call::new(
        libc::SYS_utimes,
        Target::Path,
        Change::Times(Precision::Microseconds),
    ),
    #[cfg(target_arch = "x86_64")]
    Call::new(
        libc::SYS_futimesat,
        Target::At,
        Change::Times(Precision::Microseconds),
    ),
];

/// This one is referred only where Landlock is too old to check it.
pub(super) const TRUNCATE: Call = Call::new(libc::SYS_truncate, Target::Path, Change::Length);

pub(in crate::linux::confine) struct Call {
    pub(in crate::linux::confine) number: c_long,
    target: Target,
    change: Change,
}

/// How a call's first arguments name the file.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Target {
    Descriptor,
    Path,
    /// A path whose last link is not followed.
    Link,
    /// A folder's descriptor and a path.
    At,
    /// The same, with `AT_` flags as the last argument.
    AtWithFlags,
}

/// What the arguments after the name of the file ask for.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Mode,
    Owner,
    Times(Precision),
    Length,
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Precision {
    Seconds,
    Microseconds,
    Nanoseconds,
}

pub(super) fn change(call: &Call, caller: &Caller<'_>, writable: &Writable) -> Result<(), Errno> {
    let (file, values) = call.open_target(caller)?;
    if !writable.contains(&file)? {
        return Err(Errno::PERM);
    }
    caller.confirm()?;
    let path = path_of(&file);
    match call.change {
        Change::Mode => {
            let mode = Mode::from_bits_truncate(values[0] as u32);
            // A file with one of these bits gives its owner's rights to whoever runs it, outside
            // any sandbox. On a folder they give nobody any rights.
            if mode.intersects(Mode::SUID | Mode::SGID)
                && FileType::from_raw_mode(fs::fstat(&file)?.st_mode) != FileType::Directory
            {
                return Err(Errno::PERM);
            }
            // The search for matches could not look into a closed folder, and so a later call
            // could open it again and find its files unmasked.
            if !mode.contains(Mode::RUSR | Mode::XUSR) && writable.holds_masked_path(&file)? {
                return Err(Errno::PERM);
            }
            fs::chmod(path, mode)
        }
        Change::Owner => {
            // The largest id stands for "leave as it is".
            let id = |value: u64| match value as u32 {
                u32::MAX => None,
                id => Some(id),
            };
            fs::chown(
                path,
                id(values[0]).map(Uid::from_raw),
                id(values[1]).map(Gid::from_raw),
            )
        }
        Change::Times(precision) => fs::utimensat(
            CWD,
            path,
            &read_times(caller, values[0], precision)?,
            AtFlags::empty(),
        ),
        Change::Length => match FileType::from_raw_mode(fs::fstat(&file)?.st_mode) {
            FileType::RegularFile => {
                // Without `NONBLOCK`, a lease on the file would keep the broker waiting.
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                fs::ftruncate(fs::open(path, flags, Mode::empty())?, values[0])
            }
            FileType::Directory => Err(Errno::ISDIR),
            _ => Err(Errno::INVAL),
        },
    }
}

impl Call {
    const fn new(number: c_long, target: Target, change: Change) -> Self {
        Self {
            number,
            target,
            change,
        }
    }

    /// The file that the caller's arguments name, and the arguments that follow its name.
    fn open_target<'a>(&self, caller: &Caller<'a>) -> Result<(OwnedFd, &'a [u64]), Errno> {
        let args = caller.arguments();
        let (folder, address, values) = match self.target {
            Target::Descriptor => (args[0] as i32, None, &args[1..]),
            Target::Path | Target::Link => (libc::AT_FDCWD, Some(args[0]), &args[1..]),
            // Given no path, the calls for times mean the descriptor itself.
            _ if args[1] == 0 && matches!(self.change, Change::Times(_)) => {
                (args[0] as i32, None, &args[2..])
            }
            Target::At | Target::AtWithFlags => (args[0] as i32, Some(args[1]), &args[2..]),
        };
        let flags = AtFlags::from_bits_retain(match (self.target, self.change) {
            (Target::Link, _) => libc::AT_SYMLINK_NOFOLLOW as u32,
            (Target::AtWithFlags, Change::Owner) => values[2] as u32,
            (Target::AtWithFlags, _) => values[1] as u32,
            _ => 0,
        });
        let path = address.map(|address| caller.path(address)).transpose()?;
        let file = match path.as_deref() {
            None if folder < 0 => Err(Errno::BADF),
            Some([]) if !flags.contains(AtFlags::EMPTY_PATH) => Err(Errno::NOENT),
            None | Some([]) => caller.descriptor(folder),
            Some(path) => caller.open(folder, path, flags.contains(AtFlags::SYMLINK_NOFOLLOW)),
        };
        Ok((file?, values))
    }
}

fn read_times(
    caller: &Caller<'_>,
    address: u64,
    precision: Precision,
) -> Result<Timestamps, Errno> {
    let mut buffer = [0; 4 * size_of::<i64>()];
    let bytes = if address == 0 {
        &[]
    } else {
        caller.read(address, &mut buffer)?
    };
    let words: Vec<i64> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| i64::from_ne_bytes(word))
        .collect();
    let [access, change] = match (precision, &words[..]) {
        _ if address == 0 => [(0, fs::UTIME_NOW); 2],
        (Precision::Seconds, &[access, change, ..]) => [(access, 0), (change, 0)],
        (Precision::Microseconds, &[a, b, c, d]) => {
            [(a, b.saturating_mul(1000)), (c, d.saturating_mul(1000))]
        }
        (Precision::Nanoseconds, &[a, b, c, d]) => [(a, b), (c, d)],
        _ => return Err(Errno::FAULT),
    }
    .map(|(tv_sec, tv_nsec)| Timespec { tv_sec, tv_nsec });
    Ok(Timestamps {
        last_access: access,
        last_modification: change,
    })
}
