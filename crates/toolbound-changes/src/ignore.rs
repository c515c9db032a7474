//! Which new paths git would ignore.
//!
//! Only a name that is not covered yet is ever judged, so most scans read few ignore files or none.

use std::collections::HashMap;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use gix_ignore::glob::Pattern;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;
use limits_core::internal::fixed::changes::IGNORE_FILE_BYTES;
use rustix::fs::CWD;

use crate::root::{Root, open_regular, split};

pub(crate) struct Ignores<'a> {
    root: &'a Root,
    root_path: &'a Path,
    /// By the folder's path in the workspace.
    rules: Mutex<HashMap<PathBuf, Arc<Rules>>>,
}

/// The patterns that hold in one folder.
#[derive(Clone, Default)]
struct Rules {
    /// Whether the folder is itself ignored, and so all that it holds.
    ignores_all: bool,
    /// A later file overrides an earlier one.
    files: Vec<Arc<IgnoreFile>>,
}

struct IgnoreFile {
    /// The absolute path from which the patterns count.
    base: PathBuf,
    patterns: Vec<Pattern>,
}

impl<'a> Ignores<'a> {
    pub(crate) fn new(root: &'a Root, root_path: &'a Path) -> Self {
        Self {
            root,
            root_path,
            rules: Mutex::default(),
        }
    }

    pub(crate) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let rules = self.rules_in(split(path).0);
        rules.ignore(&self.root_path.join(path), is_folder)
    }

    fn rules_in(&self, folder: &Path) -> Arc<Rules> {
        let mut known = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        let unknown = folder
            .ancestors()
            .take_while(|step| !known.contains_key(*step));
        for step in Vec::from_iter(unknown).into_iter().rev() {
            let absolute = self.root_path.join(step);
            let mut rules = match step.parent() {
                Some(parent) => known[parent].entering(&absolute),
                None => rules_from_above(self.root_path),
            };
            if !rules.ignores_all
                && let Ok(opened) = self.root.folder(step)
            {
                if let Ok(info) = self.root.folder(&step.join(".git/info")) {
                    rules.read(info, Path::new("exclude"), &absolute);
                }
                rules.read(opened, Path::new(".gitignore"), &absolute);
            }
            known.insert(step.to_owned(), Arc::new(rules));
        }
        Arc::clone(&known[folder])
    }
}

/// The rules of a repository of which the workspace is only a part.
fn rules_from_above(workspace: &Path) -> Rules {
    let mut rules = Rules::default();
    let folders = Vec::from_iter(workspace.ancestors());
    let Some(top) = folders
        .iter()
        .position(|folder| folder.join(".git").exists())
    else {
        return rules;
    };
    for level in (1..=top).rev() {
        let folder = folders[level];
        rules.read(CWD, &folder.join(".git/info/exclude"), folder);
        rules.read(CWD, &folder.join(".gitignore"), folder);
        rules = rules.entering(folders[level - 1]);
    }
    // A repository that ignores the whole workspace, as one for dotfiles does, is not its repository.
    if rules.ignores_all {
        return Rules::default();
    }
    rules
}

impl Rules {
    fn entering(&self, folder: &Path) -> Self {
        Self {
            ignores_all: self.ignore(folder, true),
            files: self.files.clone(),
        }
    }

    /// A file that cannot be read ignores nothing, so that more is covered and never less.
    fn read(&mut self, folder: impl AsFd, name: &Path, base: &Path) {
        let mut text = Vec::new();
        if let Ok((file, _)) = open_regular(folder, name)
            && file.take(IGNORE_FILE_BYTES).read_to_end(&mut text).is_ok()
        {
            let lines = gix_ignore::parse(&text, false);
            self.files.push(Arc::new(IgnoreFile {
                base: base.to_owned(),
                patterns: lines.map(|(pattern, _, _)| pattern).collect(),
            }));
        }
    }

    fn ignore(&self, absolute: &Path, is_folder: bool) -> bool {
        if self.ignores_all {
            return true;
        }
        for file in self.files.iter().rev() {
            let path = absolute.strip_prefix(&file.base).unwrap_or(absolute);
            let path = path.as_os_str().as_bytes();
            let name_start = path
                .iter()
                .rposition(|&byte| byte == b'/')
                .map(|slash| slash + 1);
            for pattern in file.patterns.iter().rev() {
                let mode = Mode::NO_MATCH_SLASH_LITERAL;
                if pattern.matches_repo_relative_path(
                    path.into(),
                    name_start,
                    Some(is_folder),
                    Case::Sensitive,
                    mode,
                ) {
                    return !pattern.is_negative();
                }
            }
        }
        false
    }
}
