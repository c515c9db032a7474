//! The masks of one run of a sandboxed program.
//!
//! A protected path that the program creates is renamed when the run ends, so masking it at once
//! would only make a short command fail at a random point. Such paths are therefore left alone for
//! `NEW_PROTECTED_PATH_GRACE`. A run that lasts longer has them masked, or is ended if the user's
//! git would obey one of them meanwhile.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use limits_core::Cancel;
use limits_core::internal::fixed::runtime::NEW_PROTECTED_PATH_GRACE;
use limits_core::internal::{Subscription, on_cancel, quote};
use toolbound_allowlist::Workspace;
use toolbound_allowlist::internal::git::Repository;
use toolbound_allowlist::internal::narrowing_of;
use toolbound_exec::Sandbox;
use toolbound_exec::internal::{MaskSource, Masks, with_masks};

use super::PatternLists;
use super::blocking::{Blocked, Writer};
use super::index::{Index, Snapshot};
use crate::support::sync::lock;

/// Gives a sandbox its masks as it starts and whenever they change, and afterwards renames the
/// protected paths that its program has created.
pub(crate) struct CallMasks {
    index: Arc<Index>,
    workspace: Arc<Workspace>,
    /// The sandbox without its masks, if it can write anywhere.
    writing_sandbox: Option<Sandbox>,
    started: OnceLock<Started>,
    /// Set when the first new protected path is seen, and cancelled when the grace is over.
    grace: OnceLock<Cancel>,
    /// Makes the masks that were given during the grace outdated at its end.
    end_of_grace: Mutex<Option<Subscription>>,
}

struct Started {
    refuses_to_open: bool,
    writer: Option<Arc<Writer>>,
}

impl CallMasks {
    /// Also returns `sandbox` with the masks of `index`. Nothing is searched until that is run.
    pub(crate) fn new(
        index: Arc<Index>,
        workspace: &Arc<Workspace>,
        sandbox: Sandbox,
        can_write: bool,
    ) -> (Arc<Self>, Sandbox) {
        let masks = Arc::new(Self {
            index,
            workspace: Arc::clone(workspace),
            writing_sandbox: can_write.then(|| sandbox.clone()),
            started: OnceLock::new(),
            grace: OnceLock::new(),
            end_of_grace: Mutex::new(None),
        });
        (Arc::clone(&masks), with_masks(sandbox, masks))
    }

    pub(crate) fn patterns(&self) -> &PatternLists {
        &self.index.rules.patterns
    }

    /// Call this once the program and its descendants have ended.
    pub(crate) fn end(&self) -> Blocked {
        match self.writer() {
            Some(writer) => writer.block_new_paths(),
            None => Blocked::default(),
        }
    }

    fn writer(&self) -> Option<&Writer> {
        self.started.get()?.writer.as_deref()
    }

    fn masks_of(&self, snapshot: &Snapshot) -> Arc<Masks> {
        let mut masks = &snapshot.showing_a_line;
        if self.started.get().is_some_and(|run| run.refuses_to_open) {
            masks = &snapshot.refusing_to_open;
        }
        let Some(narrowing) = narrowing_of(&self.workspace) else {
            return Arc::clone(masks);
        };
        // The sandbox cannot reach a neighbour's paths. As masks, a new one could end this run, and
        // would be named in its result.
        let root = self.workspace.root();
        let in_reach = |paths: &[PathBuf]| {
            let matters = |path: &&PathBuf| {
                root.starts_with(path)
                    || path.starts_with(root)
                    || !path.starts_with(narrowing.whole_root())
            };
            paths.iter().filter(matters).cloned().collect()
        };
        Arc::new(Masks {
            root: masks.root.clone(),
            hidden: in_reach(&masks.hidden),
            protected: in_reach(&masks.protected),
            refuses_to_open: masks.refuses_to_open,
            outdated: masks.outdated.clone(),
        })
    }

    /// The first masks. What is protected at the end is compared with these very ones.
    fn start(&self) -> Result<Arc<Snapshot>, String> {
        let mut started = Started {
            refuses_to_open: false,
            writer: None,
        };
        // This comes first, so that no change after the snapshot goes unreported.
        self.index.running.fetch_add(1, Ordering::SeqCst);
        let snapshot = match &self.writing_sandbox {
            Some(sandbox) => {
                Writer::begin(&self.index, sandbox, self.workspace.root()).map(|writer| {
                    let snapshot = Arc::clone(&writer.before);
                    started.refuses_to_open = self.can_commit(sandbox, &snapshot);
                    started.writer = Some(writer);
                    snapshot
                })
            }
            None => self.index.complete_snapshot(),
        };
        self.started.get_or_init(|| started);
        snapshot
    }

    /// Whether `sandbox` can add to the store of a repository whose work tree may hold hidden files.
    fn can_commit(&self, sandbox: &Sandbox, snapshot: &Snapshot) -> bool {
        let work_trees = &snapshot.paths.unprotected_work_trees;
        let mut repositories =
            Vec::from_iter(work_trees.iter().filter_map(|at| Repository::at(at)));
        if work_trees.is_empty() && !self.index.matcher.protects_git {
            let mut above = self.index.rules.root.ancestors().skip(1);
            repositories.extend(above.find_map(Repository::at));
        }
        repositories
            .iter()
            .any(|repository| sandbox.can_write(repository.common_dir.join("objects")))
    }
}

impl MaskSource for CallMasks {
    fn current(&self) -> Result<Arc<Masks>, String> {
        if self.started.get().is_none() {
            let snapshot = self.start()?;
            return Ok(self.masks_of(&snapshot));
        }
        let now = self.index.complete_snapshot()?;
        let masks = self.masks_of(&now);
        let Some(writer) = self.writer() else {
            return Ok(masks);
        };
        let new_paths = writer.new_paths(&now);
        if new_paths.is_empty() {
            return Ok(masks);
        }
        let grace = self.grace.get_or_init(start_grace);
        if !grace.is_cancelled() {
            let outdated = masks.outdated.child();
            let at_the_end = outdated.clone();
            *lock(&self.end_of_grace) = Some(on_cancel(grace, move || at_the_end.cancel()));
            return Ok(Arc::new(Masks {
                root: masks.root.clone(),
                hidden: masks.hidden.clone(),
                protected: self.masks_of(&writer.before).protected.clone(),
                refuses_to_open: masks.refuses_to_open,
                outdated,
            }));
        }
        for path in new_paths {
            // What no pattern matches is a hook, a file of settings or a vetted program.
            let is_named = !now.paths.reserved.contains(&path);
            if is_named || path.ends_with(".git") || path.ends_with("HEAD") {
                let path = path.strip_prefix(self.workspace.root()).unwrap_or(&path);
                let path = quote(&path.to_string_lossy());
                return Err(format!(
                    "{path} has appeared, and other programs would obey it"
                ));
            }
        }
        Ok(masks)
    }
}

/// A handle that is cancelled after `NEW_PROTECTED_PATH_GRACE`, or now if no thread can wait.
fn start_grace() -> Cancel {
    let grace = Cancel::new();
    let in_thread = grace.clone();
    let waiting = thread::Builder::new().spawn(move || {
        thread::sleep(NEW_PROTECTED_PATH_GRACE);
        in_thread.cancel();
    });
    if waiting.is_err() {
        grace.cancel();
    }
    grace
}

impl Drop for CallMasks {
    fn drop(&mut self) {
        if self.started.get().is_some() {
            self.index.running.fetch_sub(1, Ordering::SeqCst);
        }
    }
}
