//! Matching paths against gitignore's patterns.

use std::fs::FileType;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_glob::Pattern;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;

use super::PatternLists;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    Folder,
    Link,
    /// Anything else.
    File,
}

impl EntryKind {
    /// What is at `path`. A missing entry may become a folder, and most patterns match those.
    pub(crate) fn at(path: &Path) -> Self {
        match path.symlink_metadata() {
            Ok(metadata) => metadata.file_type().into(),
            Err(_) => Self::Folder,
        }
    }
}

impl From<FileType> for EntryKind {
    fn from(file_type: FileType) -> Self {
        if file_type.is_dir() {
            Self::Folder
        } else if file_type.is_symlink() {
            Self::Link
        } else {
            Self::File
        }
    }
}

/// Every path given to this is relative to the workspace.
pub(super) struct Matcher {
    hide: List,
    protect: List,
    unscanned: List,
    /// Whether the `.git` at the top of the workspace is protected, or would be.
    pub(super) protects_git: bool,
}

struct List {
    patterns: Vec<Pattern>,
    /// For `/a/b/c`, the patterns `/a` and `/a/b`. A link with such a name counts as a match,
    /// since otherwise it would lead to a `c` that has another path.
    leading_parts: Vec<Pattern>,
}

impl Matcher {
    pub(super) fn new(lists: &PatternLists) -> Self {
        let protect = List::new(&lists.protect);
        Self {
            protects_git: protect.matches(Path::new(".git"), EntryKind::Folder),
            hide: List::new(&lists.hide),
            protect,
            unscanned: List::new(&lists.unscanned),
        }
    }

    /// Whether `hide` matches the entry itself, whatever it says of the folders above.
    pub(super) fn hides(&self, path: &Path, kind: EntryKind) -> bool {
        self.hide.matches(path, kind)
    }

    /// Whether `protect` matches the entry itself.
    pub(super) fn protects(&self, path: &Path, kind: EntryKind) -> bool {
        self.protect.matches(path, kind)
    }

    pub(super) fn hides_at_or_above(&self, path: &Path, kind: EntryKind) -> bool {
        self.matches_at_or_above(&self.hide, path, kind)
    }

    pub(super) fn protects_at_or_above(&self, path: &Path, kind: EntryKind) -> bool {
        self.matches_at_or_above(&self.protect, path, kind)
    }

    /// Whether the patterns reach what is inside `folder`.
    pub(super) fn enters(&self, folder: &Path) -> bool {
        // Git's objects are named by their digests, and there are very many of them.
        !folder.ends_with(".git/objects") && !self.unscanned.matches(folder, EntryKind::Folder)
    }

    /// Whether `path` could be the `HEAD` of a repository that gets past the protection of `.git`
    /// by having another name.
    pub(super) fn is_bare_head(&self, path: &Path, kind: EntryKind) -> bool {
        self.protects_git
            && kind != EntryKind::Folder
            && path.ends_with("HEAD")
            && !path.iter().any(|name| name == ".git")
    }

    fn matches_at_or_above(&self, list: &List, path: &Path, kind: EntryKind) -> bool {
        let mut step = PathBuf::new();
        for name in path {
            step.push(name);
            if step == path {
                return list.matches(path, kind);
            } else if list.matches(&step, EntryKind::Folder) {
                return true;
            } else if !self.enters(&step) {
                return false;
            }
        }
        false
    }
}

impl List {
    fn new(written: &[String]) -> Self {
        let mut list = Self {
            patterns: Vec::new(),
            leading_parts: Vec::new(),
        };
        for text in written {
            list.patterns.extend(Pattern::from_bytes(text.as_bytes()));
            let path = text.trim_matches('/');
            for (slash, _) in path.match_indices('/') {
                let part = &path[..slash];
                if !text.starts_with('!') && !part.ends_with("**") {
                    let anchored = format!("/{part}");
                    list.leading_parts
                        .extend(Pattern::from_bytes(anchored.as_bytes()));
                }
            }
        }
        list
    }

    fn matches(&self, path: &Path, kind: EntryKind) -> bool {
        // A link or a `.git` file may lead to a folder, so a pattern for folders takes those too.
        let is_folder = Some(kind != EntryKind::File || path.ends_with(".git"));
        let path = path.as_os_str().as_bytes();
        let name_start = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let fits = |pattern: &&Pattern| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            pattern.matches_repo_relative_path(
                path.into(),
                name_start,
                is_folder,
                Case::Sensitive,
                mode,
            )
        };
        match self.patterns.iter().rfind(fits) {
            Some(pattern) => !pattern.is_negative(),
            None => kind == EntryKind::Link && self.leading_parts.iter().any(|part| fits(&part)),
        }
    }
}
