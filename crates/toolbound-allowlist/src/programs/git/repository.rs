//! Finds the folders that hold a project's repository.
//!
//! In the plain case they are all in `.git`. In a linked work tree or a submodule, `.git` is a file
//! that names a folder elsewhere. In a subfolder, `.git` is further up. A clone made with
//! `--reference` also borrows objects from another repository.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use limits_core::internal::fixed::allowlist::BORROWED_OBJECT_FOLDERS;

use super::{Setting, expand_path, read_settings};
use crate::programs::{Need, read_start, text_in};
use crate::resolve::relative;

/// The repository that git would use in some folder. All its paths are free of links.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// The folder that holds `.git`.
    pub work_tree: PathBuf,
    /// The folder with this work tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// The folder with the objects and settings, which linked work trees share.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository of `folder`, which must be free of links.
    ///
    /// One further up does not count if it ignores `folder`, is another user's, or holds the whole
    /// home folder, as a repository of dotfiles does.
    pub fn find(folder: &Path, home: Option<&Path>) -> Option<Self> {
        let repository = folder.ancestors().find_map(Self::at)?;
        let top = &repository.work_tree;
        if top == folder {
            return Some(repository);
        }
        let owner = |path: &Path| fs::symlink_metadata(path).ok().map(|found| found.uid());
        let holds_home = home
            .and_then(|home| home.canonicalize().ok())
            .is_some_and(|home| home.starts_with(top));
        if holds_home || owner(&top.join(".git")) != owner(folder) || repository.ignores(folder) {
            return None;
        }
        Some(repository)
    }

    /// The repository that `.git` in `folder` itself stands for.
    pub fn at(folder: &Path) -> Option<Self> {
        let marker = folder.join(".git");
        let git_dir = if marker.is_dir() {
            marker.canonicalize().ok()?
        } else {
            let named = first_line(&marker)?;
            folder
                .join(named.strip_prefix("gitdir: ")?)
                .canonicalize()
                .ok()?
        };
        fs::symlink_metadata(git_dir.join("HEAD")).ok()?;
        let common_dir = match first_line(&git_dir.join("commondir")) {
            Some(named) => git_dir.join(named).canonicalize().ok()?,
            None => git_dir.clone(),
        };
        Some(Self {
            work_tree: folder.to_owned(),
            git_dir,
            common_dir,
        })
    }

    /// Whether a `.gitignore` above `folder` has `*`, or plainly names a folder on the way to it.
    fn ignores(&self, folder: &Path) -> bool {
        let folders_above = folder.ancestors().skip(1);
        for above in folders_above.take_while(|above| above.starts_with(&self.work_tree)) {
            let way = relative(above, folder);
            let patterns = text_in(&above.join(".gitignore")).unwrap_or_default();
            // A later pattern may bring the folder back, and only git can tell.
            if patterns.lines().any(|pattern| pattern.starts_with("!*")) {
                continue;
            }
            for pattern in patterns
                .lines()
                .map(|line| line.trim_end_matches([' ', '/']))
            {
                let is_anchored = pattern.contains('/');
                let name = pattern.trim_start_matches('/');
                if pattern == "*"
                    || (is_anchored && way.starts_with(name))
                    || (!is_anchored && way.iter().any(|part| part == name))
                {
                    return true;
                }
            }
        }
        false
    }

    /// Whether the repository belongs to this work tree and to no other.
    ///
    /// Whoever wrote `.git` chose where it points, and could name another of the user's projects.
    pub fn points_back(&self) -> bool {
        let marker = self.work_tree.join(".git");
        let leads_to = |named: &Path, place: &Path| {
            self.git_dir
                .join(named)
                .canonicalize()
                .is_ok_and(|found| found == place)
        };
        if self.git_dir != self.common_dir {
            let named = first_line(&self.git_dir.join("gitdir")).unwrap_or_default();
            return self.git_dir.parent() == Some(&self.common_dir.join("worktrees"))
                && leads_to(named.as_ref(), &marker);
        }
        if self.git_dir.starts_with(&self.work_tree) {
            return true;
        }
        let mut named_work_tree = None;
        let mut is_bare = false;
        self.visit_settings(|setting| {
            if setting.is("core.worktree") {
                named_work_tree =
                    expand_path(setting.value.unwrap_or_default(), &self.git_dir, None);
            } else if setting.is("core.bare") {
                is_bare = setting.value != Some(b"false");
            }
        });
        match named_work_tree {
            Some(named) => leads_to(&named, &self.work_tree),
            // `--separate-git-dir` records no work tree. A folder named `.git` is its parent's.
            None => !is_bare && !self.git_dir.ends_with(".git"),
        }
    }

    /// Calls `visit` with each of the repository's own settings. Includes are not followed.
    pub fn visit_settings(&self, visit: impl FnMut(Setting<'_>)) {
        if let Ok(file) = read_start(&self.common_dir.join("config")) {
            // Git itself reports a faulty line in this file.
            let _ = read_settings(&file, visit);
        }
    }

    /// The folders that git must read.
    pub fn needs(&self) -> Vec<Need> {
        let reason = if self.points_back() {
            "git keeps this folder's repository elsewhere"
        } else {
            "`.git` names a repository that may be another project's"
        };
        let mut needs = vec![
            Need::read(
                &self.work_tree,
                "this folder is part of a larger repository",
            ),
            Need::read(&self.common_dir, reason),
            Need::read(&self.git_dir, reason),
        ];
        for folder in self.borrowed_object_folders() {
            needs.push(Need::read(
                folder,
                "this repository borrows another's objects",
            ));
        }
        needs
    }

    fn borrowed_object_folders(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.common_dir.join("objects")];
        let mut next = 0;
        while let Some(borrower) = folders.get(next).cloned() {
            let list = text_in(&borrower.join("info/alternates")).unwrap_or_default();
            for line in list.lines().take(BORROWED_OBJECT_FOLDERS) {
                if let Ok(lender) = borrower.join(line).canonicalize()
                    && lender.ends_with("objects")
                    && !folders.contains(&lender)
                    && folders.len() <= BORROWED_OBJECT_FOLDERS
                {
                    folders.push(lender);
                }
            }
            next += 1;
        }
        folders.split_off(1)
    }

    /// The files that the repository's own settings tell git to read. They may hold credentials.
    pub fn named_files(&self, home: Option<&Path>) -> Vec<Need> {
        let mut needs = Vec::new();
        self.visit_settings(|setting| {
            let is_include = matches!(setting.section, "include" | "includeif");
            let folder = if is_include && setting.name == "path" {
                &self.common_dir
            } else if setting.is("core.excludesfile") || setting.is("core.attributesfile") {
                &self.work_tree
            } else {
                return;
            };
            if let Some(file) = expand_path(setting.value.unwrap_or_default(), folder, home)
                && file.is_file()
            {
                needs.push(Need::read(
                    file,
                    "the repository's own settings name a file",
                ));
            }
        });
        needs
    }
}

fn first_line(file: &Path) -> Option<String> {
    Some(text_in(file)?.lines().next()?.to_owned())
}
