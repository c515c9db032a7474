//! Plans a sandbox's private `/tmp` and `/dev/shm`.
//!
//! Each is an empty file system that lies over the machine's own folder. What a run needs from the
//! covered folder, such as a workspace under `/tmp`, is brought through by a [`Passage`].

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use limits_core::internal::resolve_links_with;
use serde::{Deserialize, Serialize};

use crate::launch::{c_string, c_strings};
use crate::sandbox::RESOLVER_FILE;
use crate::{Command, Error, Network, Sandbox, os};

/// The folders that programs expect to be able to write, with links resolved.
static SHARED_FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let existing = ["/tmp", "/dev/shm"].iter().flat_map(fs::canonicalize);
    let mut folders: Vec<PathBuf> = existing.collect();
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
});

/// The private folders of one run. Runs with equal plans can use the same mounts.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PrivatePlan {
    pub(crate) folders: Vec<CString>,
    /// Outer paths come before the paths inside them.
    pub(crate) passages: Vec<(CString, Passage)>,
    pub(crate) max_size: u64,
    pub(crate) max_files: u64,
}

/// What a path inside a private folder shows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Passage {
    /// The real file or folder, read-only.
    Readable(FileId),
    /// The real folder, which has no id if it is still to be made.
    Writable(Option<FileId>),
    /// A copy of the real link, which has this target.
    Link(CString),
    /// An empty folder, for a working folder that the sandbox is not given.
    Empty,
}

/// Tells a file from one that has since taken its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileId {
    pub(crate) device: u64,
    pub(crate) inode: u64,
}

impl FileId {
    /// The id of what is at `path`. A link there is not followed.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        fs::symlink_metadata(path).ok().as_ref().map(Self::of)
    }

    fn of(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
        }
    }
}

/// Whether a private folder could cover `path`.
pub(crate) fn is_in_shared_folder(path: &Path) -> bool {
    is_inside(path, &SHARED_FOLDERS)
}

fn is_inside(path: &Path, folders: &[PathBuf]) -> bool {
    let holds = |folder: &PathBuf| path != folder && path.starts_with(folder);
    folders.iter().any(holds)
}

impl PrivatePlan {
    pub(crate) fn new(
        command: &Command<'_>,
        sandbox: &Sandbox,
        cwd: &Path,
        temp: &Path,
    ) -> Result<Self, Error> {
        // A sandbox that is given the whole of the machine's folder keeps that one.
        let mut folders = SHARED_FOLDERS.clone();
        for granted in sandbox.reads.iter().chain(&sandbox.writes) {
            folders.retain(|folder| !folder.starts_with(granted));
        }
        let is_covered = |path: &Path| is_inside(path, &folders);

        let mut steps = sandbox.links.clone();
        let mut resolve = |path: &Path| {
            let visit = |step: &Path| {
                if is_covered(step) {
                    steps.push(step.to_owned());
                }
            };
            resolve_links_with(Path::new(""), path, visit).target
        };
        let (cwd, program) = (resolve(cwd), resolve(&command.program));
        let mut resolver = None;
        if sandbox.network != Network::Off {
            resolver = Some(resolve(Path::new(RESOLVER_FILE)));
        }

        // Where two passages have one path, the later and wider one stays.
        let mut passages = BTreeMap::new();
        for step in steps.iter().filter(|step| is_covered(step)) {
            if let Ok(target) = fs::read_link(step) {
                passages.insert(step.as_path(), Passage::Link(c_string("the link", target)?));
            }
        }
        if is_covered(&cwd) && cwd.is_dir() {
            passages.insert(&cwd, Passage::Empty);
        }
        if is_covered(&program)
            && let Some(id) = program_id(command, &program)
        {
            passages.insert(&program, Passage::Readable(id));
        }
        for path in sandbox
            .reads
            .iter()
            .chain(&resolver)
            .filter(|path| is_covered(path))
        {
            if let Some(id) = FileId::at(path) {
                passages.insert(path, Passage::Readable(id));
            }
        }
        for folder in sandbox.writes.iter().map(PathBuf::as_path).chain([temp]) {
            if is_covered(folder) {
                passages.insert(folder, Passage::Writable(FileId::at(folder)));
            }
        }

        let mut needed = Vec::new();
        for (path, passage) in &passages {
            let mut around = path.ancestors().skip(1).flat_map(|up| passages.get(up));
            if !around.any(|outer| outer.includes(passage)) {
                needed.push((c_string("the folder", path)?, passage.clone()));
            }
        }
        Ok(Self {
            folders: c_strings("the folder", &folders)?,
            passages: needed,
            max_size: command.limits.max_private_tmp_size() as u64,
            max_files: command.limits.max_private_tmp_files() as u64,
        })
    }
}

impl Passage {
    /// Whether this already shows all that `inner`, which lies inside it, would.
    fn includes(&self, inner: &Self) -> bool {
        match self {
            Self::Writable(_) => true,
            Self::Readable(_) => !matches!(inner, Self::Writable(_)),
            Self::Link(_) | Self::Empty => false,
        }
    }
}

/// The id of the file at `path`, if that is the file that will be executed.
fn program_id(command: &Command<'_>, path: &Path) -> Option<FileId> {
    let found = fs::symlink_metadata(path).ok().filter(Metadata::is_file)?;
    let id = FileId::of(&found);
    match command.program_file {
        Some(file) if os::file_id(file) != Ok(id) => None,
        _ => Some(id),
    }
}
