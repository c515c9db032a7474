//! A folder of a workspace as somebody's whole workspace, and what a row's folders mean there.

use std::path::{Component, Path, PathBuf};

use crate::Workspace;
use crate::problem::{Problem, SpannedProblem};
use crate::programs::git::Repository;
use crate::resolve::{resolve, resolve_or_keep};

/// What sets a narrowed workspace apart from the whole one.
#[derive(Debug, Clone)]
pub struct Narrowing {
    whole: Workspace,
    root: PathBuf,
    caches: Option<PathBuf>,
    /// The places that hold the neighbours' files.
    closed: Vec<PathBuf>,
}

/// `whole` cut down to the folder `root` in it, which must be free of links.
///
/// `caches` is where this folder's rows write in place of their folders outside the workspace. Its
/// parent must be free of links, and holds the caches of the other folders.
pub fn narrowed(whole: &Workspace, root: PathBuf, caches: Option<PathBuf>) -> Workspace {
    // In the workspace, the caches of all folders could be among the files of one.
    let caches = caches.filter(|caches| !caches.starts_with(whole.root()));
    let mut closed = vec![whole.root().to_owned()];
    closed.extend(caches.as_deref().and_then(Path::parent).map(Path::to_owned));
    // The repository has every committed file, and need not lie in the workspace.
    if let Some(repository) = whole.root().ancestors().find_map(Repository::at) {
        let stores = repository.needs().into_iter().map(|need| need.path);
        closed.extend(stores.filter(|store| *store != repository.work_tree));
    }
    let mut workspace = whole.clone();
    workspace.root.clone_from(&root);
    workspace.narrowing = Some(Box::new(Narrowing {
        whole: whole.clone(),
        root,
        caches,
        closed,
    }));
    workspace
}

/// What `workspace` was cut out of, if it came from [`narrowed`].
pub fn narrowing_of(workspace: &Workspace) -> Option<&Narrowing> {
    workspace.narrowing.as_deref()
}

impl Narrowing {
    /// The folder of the whole workspace.
    pub fn whole_root(&self) -> &Path {
        self.whole.root()
    }

    /// Where this folder's caches are, if it can have any.
    pub fn caches(&self) -> Option<&Path> {
        self.caches.as_deref()
    }

    /// What is written here in place of `shared`, which is absolute and free of links.
    pub fn cache_for(&self, shared: &Path) -> Option<PathBuf> {
        Some(self.caches()?.join(shared.strip_prefix("/").ok()?))
    }

    /// Whether a right to `path`, which is absolute and free of links, could reach a neighbour's files.
    pub fn closes(&self, path: &Path) -> bool {
        let is_own = path.starts_with(&self.root)
            || self.caches().is_some_and(|caches| path.starts_with(caches));
        let overlaps = |closed: &PathBuf| path.starts_with(closed) || closed.starts_with(path);
        !is_own && self.closed.iter().any(overlaps)
    }

    /// What a folder of `read=` or `write=` gives in `workspace`, whose narrowing this is.
    pub(crate) fn grant<'a>(
        &self,
        written: &'a str,
        is_writable: bool,
        workspace: &Workspace,
    ) -> Result<Option<PathBuf>, SpannedProblem<'a>> {
        let path = workspace.expand(written)?;
        if !path.components().any(|part| part == Component::ParentDir) {
            if path.starts_with(&self.root) {
                return workspace.folder(written).map(Some);
            }
            // This is not resolved, so that a neighbour's link has no say in it.
            if path.starts_with(self.whole_root()) && !self.root.starts_with(&path) {
                return Ok(None);
            }
        }
        // Counted from a deeper folder, `..` would name a place that the operator never meant.
        let folder = self.whole.folder(written)?;
        if folder.starts_with(&self.root) {
            Ok(Some(folder))
        } else if self.root.starts_with(&folder) {
            Ok(is_writable.then(|| self.root.clone()))
        } else if self.closes(&folder) {
            Ok(None)
        } else if is_writable {
            self.own_cache(&folder).map_err(|fault| fault.at(written))
        } else {
            Ok(Some(folder))
        }
    }

    fn own_cache(&self, shared: &Path) -> Result<Option<PathBuf>, Problem> {
        let Some(own) = self.cache_for(shared) else {
            return Ok(None);
        };
        // A row that writes a folder above this one can have left a link in its place.
        if resolve(Path::new("/"), &own).is_ok_and(|found| found.target == own) {
            return Ok(Some(own));
        }
        let cause = format!("the cache `{}` leads through a link", own.display());
        Err(Problem::new(cause, "remove the link"))
    }

    /// `path` in this folder's caches, if it lies in a folder that one of `writes` stands in for.
    pub fn redirect(&self, path: &Path, writes: &[PathBuf]) -> Option<PathBuf> {
        if !path.is_absolute() {
            return None;
        }
        let own = self.cache_for(&resolve_or_keep(path).target)?;
        let is_written = writes.iter().any(|folder| own.starts_with(folder));
        is_written.then_some(own)
    }
}
