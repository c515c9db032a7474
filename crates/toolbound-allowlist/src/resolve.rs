//! Follows a path as the kernel would, although its end need not exist.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::{fs, iter};

/// Linux gives up after following this many links in one path.
const KERNEL_LINK_HOPS: usize = 40;

/// Where a path leads. Neither field holds `.` or `..`.
#[derive(Debug)]
pub(crate) struct Resolved {
    /// The entry that the path names: its last part may be a link, its folders are not.
    pub(crate) entry: PathBuf,
    /// The same with the last link followed too.
    pub(crate) target: PathBuf,
}

/// The walk stopped at `at`.
#[derive(Debug)]
pub(crate) struct Stuck {
    pub(crate) at: PathBuf,
    pub(crate) error: io::Error,
}

/// Resolves `path` from the folder `base`, which must be resolved already.
///
/// `fs::canonicalize` will not do: it fails on a dangling link, through which a tool can still
/// create a file.
pub(crate) fn resolve(base: &Path, path: &Path) -> Result<Resolved, Stuck> {
    let mut walk = Walk {
        at: base.to_owned(),
        hops: 0,
    };
    let (folder, last) = path
        .parent()
        .zip(path.file_name())
        .unwrap_or((path, "".as_ref()));
    walk.follow(folder)?;
    let mut entry = walk.at.clone();
    entry.extend(Path::new(last));
    walk.follow(last.as_ref())?;
    Ok(Resolved {
        entry,
        target: walk.at,
    })
}

/// Resolves an absolute path that the operator wrote. One that cannot be followed stays as it is.
pub(crate) fn resolve_or_keep(path: &Path) -> Resolved {
    resolve(Path::new("/"), path).unwrap_or_else(|_| Resolved {
        entry: path.to_owned(),
        target: path.to_owned(),
    })
}

struct Walk {
    at: PathBuf,
    hops: usize,
}

impl Walk {
    fn follow(&mut self, path: &Path) -> Result<(), Stuck> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.at.pop()),
                Component::RootDir | Component::Prefix(_) => self.at.push(part),
                Component::Normal(name) => {
                    self.at.push(name);
                    let link = self.link().map_err(|error| Stuck {
                        at: self.at.clone(),
                        error,
                    })?;
                    if let Some(link) = link {
                        self.at.pop();
                        self.follow(&link)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// What the current place links to, if it is a link.
    fn link(&mut self) -> io::Result<Option<PathBuf>> {
        use ErrorKind::{InvalidInput, NotADirectory, NotFound};
        let link = match fs::read_link(&self.at) {
            Err(error) if matches!(error.kind(), InvalidInput | NotADirectory | NotFound) => {
                return Ok(None);
            }
            other => other?,
        };
        self.hops += 1;
        if self.hops > KERNEL_LINK_HOPS {
            return Err(io::Error::other("too many links"));
        }
        // `/proc/self/cwd` and its kin lead somewhere else for the tool than they do for us.
        if self.at.starts_with("/proc") {
            return Err(io::Error::other("a link in /proc"));
        }
        Ok(Some(link))
    }
}

/// The way from the folder `from` to `to`, both resolved. It is empty if they are the same.
pub(crate) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = iter::zip(from, to).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
