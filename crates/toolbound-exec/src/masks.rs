//! Paths that a sandbox keeps from its program, though they lie in folders that it is given.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;

use limits_core::internal::key;
use limits_core::{Cancel, Limits};
use serde::{Deserialize, Serialize};

use crate::Sandbox;
use crate::error::show;
use crate::launch::c_string;

/// The paths that one sandbox must keep from its program, as they were at one moment.
///
/// No folder between `root` and a listed path can be renamed or removed. A listed path may be a
/// symbolic link. The link itself then cannot be replaced, and its target is masked only if it is
/// listed too.
#[derive(Debug)]
pub struct Masks {
    /// The workspace. Every path below is absolute and free of links before its last part. All but
    /// the targets of links lie inside the workspace.
    pub root: PathBuf,
    /// Files and folders that can be neither read nor changed. A match inside a matching folder is
    /// not listed again.
    pub hidden: Vec<PathBuf>,
    /// Files and folders that can be read but not changed.
    pub protected: Vec<PathBuf>,
    /// Whether opening a hidden file fails, in place of giving the line `# hidden by Toolbound`.
    /// A program that can write `.git` could otherwise commit that line.
    pub refuses_to_open: bool,
    /// Cancelled once these are out of date: a listed path was replaced or removed, or a new one
    /// matches.
    pub outdated: Cancel,
}

/// Finds the paths to mask. It is asked as a run starts, and whenever its answer is outdated.
pub trait MaskSource: Send + Sync {
    /// The masks of this moment. This is cheap, and gives the same `Arc`, while nothing has changed.
    ///
    /// # Errors
    /// An error refuses the run, or ends it if it has started.
    fn current(&self) -> Result<Arc<Masks>, String>;
}

/// Keeps the paths that `source` finds from the programs of `sandbox`.
pub fn with_masks(mut sandbox: Sandbox, source: Arc<dyn MaskSource>) -> Sandbox {
    sandbox.masks = Some(SharedSource(source));
    sandbox
}

/// A source with the traits that a [`Sandbox`] has.
#[derive(Clone)]
pub(crate) struct SharedSource(Arc<dyn MaskSource>);

impl PartialEq for SharedSource {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SharedSource {}

// A source is shared between threads, so it already copes with a panic in one of its users.
impl UnwindSafe for SharedSource {}
impl RefUnwindSafe for SharedSource {}

impl fmt::Debug for SharedSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MaskSource").finish_non_exhaustive()
    }
}

/// What a program may not do with a path. The stricter one is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Mask {
    Protected,
    Hidden,
}

/// [`Masks`] in the form that a supervisor takes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MaskList {
    pub(crate) paths: Vec<(CString, Mask)>,
    pub(crate) refuses_to_open: bool,
}

/// A source, and the answer that it gave last.
#[derive(Clone)]
pub(crate) struct CurrentMasks {
    source: Arc<dyn MaskSource>,
    max_masked_paths: usize,
    pub(crate) masks: Arc<Masks>,
}

impl CurrentMasks {
    pub(crate) fn new(source: &SharedSource, limits: &Limits) -> Result<Self, String> {
        Ok(Self {
            masks: source.0.current()?,
            source: Arc::clone(&source.0),
            max_masked_paths: limits.max_masked_paths(),
        })
    }

    /// Asks the source again.
    pub(crate) fn renew(&mut self) -> Result<MaskList, String> {
        self.masks = self.source.current()?;
        self.list()
    }

    pub(crate) fn list(&self) -> Result<MaskList, String> {
        let masks = &*self.masks;
        let count = masks.hidden.len() + masks.protected.len();
        if count > self.max_masked_paths {
            return Err(format!(
                "{count} paths in {} are hidden or protected, and the most is {}; name their \
                 folders in place of single files, or raise `{}`",
                show(&masks.root),
                self.max_masked_paths,
                key::max_masked_paths
            ));
        }
        let mut sorted = BTreeMap::new();
        sorted.extend(masks.protected.iter().map(|path| (path, Mask::Protected)));
        sorted.extend(masks.hidden.iter().map(|path| (path, Mask::Hidden)));
        let mut paths = Vec::new();
        for (path, mask) in sorted {
            if !path.is_absolute() {
                return Err(format!("{} is not a full path", show(path)));
            }
            let path = c_string("the masked path", path).map_err(|error| error.to_string())?;
            paths.push((path, mask));
        }
        Ok(MaskList {
            paths,
            refuses_to_open: masks.refuses_to_open,
        })
    }
}
