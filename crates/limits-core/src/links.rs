//! Follows the symbolic links in a path as the kernel would, although the path need not exist.
//!
//! `fs::canonicalize` fails on a missing file and on a dangling link. Both matter here: a row may
//! grant a folder that is made later, and a tool can create a file through a dangling link. So
//! this module walks the path one name at a time and keeps a missing name as it is written.
//!
//! The walk always reaches the end of the path. If it meets a name that it cannot trust, it reports
//! the first such name as an [`Obstacle`], and the caller decides whether to refuse the path.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

/// Linux gives up after following this many links in one path.
const KERNEL_LINK_LIMIT: usize = 40;

/// Where a path leads. Neither path holds `.` or `..`.
#[derive(Debug)]
pub struct Resolved {
    /// The entry that the path names: its last part may be a link, its folders are not.
    pub entry: PathBuf,
    /// The same with the last link followed too.
    pub target: PathBuf,
    /// Why another process may end up somewhere other than `target`, if it may.
    pub obstacle: Option<Obstacle>,
}

/// A name that could not be examined, one link too many, or a link in `/proc`.
#[derive(Debug)]
pub struct Obstacle {
    /// The name, with the links before it resolved.
    pub at: PathBuf,
    /// What is wrong with it.
    pub error: io::Error,
}

/// Resolves `path` from the folder `base`, which must be absolute and free of links.
pub fn resolve_links(base: &Path, path: &Path) -> Resolved {
    resolve_links_with(base, path, |_| {})
}

/// The same as [`resolve_links`], and calls `visit` with each entry on the way, links included.
pub fn resolve_links_with(base: &Path, path: &Path, visit: impl FnMut(&Path)) -> Resolved {
    let mut walk = Walk {
        at: base.to_owned(),
        links: 0,
        obstacle: None,
        visit,
    };
    let entry = if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
        walk.follow(folder);
        let entry = walk.at.join(name);
        walk.follow(name.as_ref());
        entry
    } else {
        walk.follow(path);
        walk.at.clone()
    };
    Resolved {
        entry,
        target: walk.at,
        obstacle: walk.obstacle,
    }
}

struct Walk<V> {
    at: PathBuf,
    links: usize,
    obstacle: Option<Obstacle>,
    visit: V,
}

impl<V: FnMut(&Path)> Walk<V> {
    fn follow(&mut self, path: &Path) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => {
                    self.at.pop();
                }
                Component::RootDir | Component::Prefix(_) => self.at.push(part),
                Component::Normal(name) => {
                    self.at.push(name);
                    (self.visit)(&self.at);
                    if let Some(link) = self.read_link() {
                        self.at.pop();
                        self.follow(&link);
                    }
                }
            }
        }
    }

    /// What the current entry links to, if it is a link that may be followed.
    fn read_link(&mut self) -> Option<PathBuf> {
        use ErrorKind::{InvalidInput, NotADirectory, NotFound};
        let link = match fs::read_link(&self.at) {
            Ok(link) => link,
            Err(error) => {
                if !matches!(error.kind(), InvalidInput | NotADirectory | NotFound) {
                    self.note_obstacle(error);
                }
                return None;
            }
        };
        if self.links == KERNEL_LINK_LIMIT {
            self.note_obstacle(io::Error::other("too many links"));
            return None;
        }
        self.links += 1;
        // A link such as `/proc/self/cwd` leads to a different place for each process.
        if self.at.starts_with("/proc") {
            self.note_obstacle(io::Error::other("a link in /proc"));
        }
        Some(link)
    }

    fn note_obstacle(&mut self, error: io::Error) {
        if self.obstacle.is_none() {
            let at = self.at.clone();
            self.obstacle = Some(Obstacle { at, error });
        }
    }
}
