//! The masks for one set of rules, as they are now.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use limits_core::Cancel;
use limits_core::internal::fixed::runtime::{
    MASK_EVENT_PAUSE, MASK_RULE_SETS, MASK_SEARCH_INTERVAL,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use toolbound_allowlist::Row;
use toolbound_allowlist::internal::git::Repository;
use toolbound_exec::internal::Masks;

use super::blocking::Writers;
use super::hard_links::HardLinks;
use super::named::NamedPaths;
use super::paths::MaskedPaths;
use super::patterns::Matcher;
use super::tree::Tree;
use super::watches::Watches;
use super::{PatternLists, Rules};
use crate::policy::{CurrentPolicy, Policy};
use crate::support::sync::lock;

/// The indexes of one policy. Rows with the same rules share one.
#[derive(Default)]
pub(crate) struct Indexes {
    /// The most recently used comes last.
    in_use: Mutex<Vec<Arc<Index>>>,
    writers: Arc<Writers>,
}

pub(crate) struct Index {
    pub(super) rules: Rules,
    pub(super) matcher: Arc<Matcher>,
    max_entries: usize,
    /// `None` until the masks are first asked for.
    state: Mutex<Option<State>>,
    /// The programs that are running under these masks.
    pub(super) running: AtomicUsize,
    pub(super) writers: Arc<Writers>,
}

struct State {
    tree: Tree,
    named: NamedPaths,
    hard_links: HardLinks,
    current: Arc<Snapshot>,
    /// Closing this ends the thread that follows the workspace.
    _keep_following: PipeWriter,
}

/// The masks of one moment.
pub(super) struct Snapshot {
    pub(super) paths: MaskedPaths,
    tree_version: u64,
    /// Whether the search stopped at `max_scanned_entries`.
    pub(super) is_incomplete: bool,
    pub(super) showing_a_line: Arc<Masks>,
    pub(super) refusing_to_open: Arc<Masks>,
}

impl Index {
    /// The index for `row`, or `None` if nothing is hidden or protected from it. This searches
    /// nothing yet, so it is quick.
    pub(crate) fn for_row(
        row: &Row<'_>,
        version: &CurrentPolicy,
        policy: &Policy,
    ) -> Option<Arc<Self>> {
        Some(Self::for_rules(Rules::of(row, version, policy)?, policy))
    }

    /// The index that hides what this one does and protects nothing, if it would hide anything.
    pub(crate) fn only_hiding(&self, policy: &Policy) -> Option<Arc<Self>> {
        Some(Self::for_rules(self.rules.only_hiding()?, policy))
    }

    /// The repository that these masks let a row write.
    pub(crate) fn open_repository(&self) -> Option<&Repository> {
        self.rules.open_repository.as_ref()
    }

    fn for_rules(rules: Rules, policy: &Policy) -> Arc<Self> {
        let mut in_use = lock(&policy.mask_indexes.in_use);
        let index = match in_use.iter().position(|index| index.rules == rules) {
            Some(position) => in_use.remove(position),
            None => Arc::new(Self {
                matcher: Arc::new(Matcher::new(&rules.patterns)),
                rules,
                max_entries: policy.limits.max_scanned_entries(),
                state: Mutex::new(None),
                running: AtomicUsize::new(0),
                writers: Arc::clone(&policy.mask_indexes.writers),
            }),
        };
        if in_use.len() == MASK_RULE_SETS {
            in_use.remove(0);
        }
        in_use.push(Arc::clone(&index));
        index
    }

    /// The masks of this moment, provided that the whole workspace could be searched.
    pub(super) fn complete_snapshot(self: &Arc<Self>) -> Result<Arc<Snapshot>, String> {
        match self.snapshot() {
            Ok(snapshot) if snapshot.is_incomplete => Err(
                "the workspace has too many files to search for `hide` and `protect`; name its \
                 large folders in `unscanned`, or raise `max_scanned_entries`"
                    .to_owned(),
            ),
            Ok(snapshot) => Ok(snapshot),
            Err(error) => Err(format!("cannot search the workspace: {error}; try again")),
        }
    }

    /// The masks of this moment. It is the same `Arc` for as long as nothing changes.
    pub(super) fn snapshot(self: &Arc<Self>) -> io::Result<Arc<Snapshot>> {
        let mut slot = lock(&self.state);
        let state = match &mut *slot {
            Some(state) => state,
            none => none.insert(self.start()?),
        };
        let old = Arc::clone(&state.current);
        self.update(state);
        let new = Arc::clone(&state.current);
        // The runs that are woken ask for the new masks, so the lock is released first.
        drop(slot);
        if !Arc::ptr_eq(&old, &new) {
            old.showing_a_line.outdated.cancel();
        }
        Ok(new)
    }

    /// Looks at `path` again, though no event may have named it.
    pub(super) fn look_again(&self, path: &Path) {
        if let Some(state) = &mut *lock(&self.state)
            && let Ok(relative) = path.strip_prefix(&self.rules.root)
        {
            state.tree.look_again(relative);
        }
    }

    /// What a search of `folder` finds if it enters hidden folders too, and goes on past
    /// `max_scanned_entries`. This is for what one call has added, which its own time has bounded.
    pub(super) fn search_whole(&self, folder: &Path) -> MaskedPaths {
        let root = &self.rules.root;
        let matcher = Matcher::new(&PatternLists {
            hide: Vec::new(),
            ..self.rules.patterns.clone()
        });
        let mut tree = Tree::new(root, Arc::new(matcher), usize::MAX, None);
        if folder == root {
            tree.update();
        } else if let Ok(relative) = folder.strip_prefix(root) {
            tree.look_again(relative);
        }
        MaskedPaths::new(&tree, &NamedPaths::default(), root)
    }

    fn update(&self, state: &mut State) {
        let root = &self.rules.root;
        state.tree.update();
        let has_changed = state.tree.version != state.current.tree_version
            || state.tree.is_incomplete != state.current.is_incomplete;
        if has_changed || state.named.is_outdated() {
            state.named = NamedPaths::find(&state.tree, &self.rules, &self.matcher);
        }
        let mut paths = MaskedPaths::new(&state.tree, &state.named, root);
        if let Some(repository) = &self.rules.open_repository {
            paths.open(repository);
        }
        let hard_links = &mut state.hard_links;
        hard_links.update(&paths.link_counts, root, self.max_entries);
        paths.hidden.extend(hard_links.names.clone());
        if has_changed || paths != state.current.paths {
            state.current = Snapshot::new(paths, &state.tree, root);
        }
    }

    fn start(self: &Arc<Self>) -> io::Result<State> {
        let watches = Watches::new().inspect_err(|error| {
            tracing::info!(%error, "cannot watch the workspace, so each call searches it");
        });
        let watches = watches.ok();
        let changes = watches.as_ref().map(Watches::descriptor);
        let (stop, keep_following) = io::pipe()?;
        let index = Arc::downgrade(self);
        thread::Builder::new()
            .name("toolbound-masks".to_owned())
            .spawn(move || follow(&index, changes, &stop))?;
        let matcher = Arc::clone(&self.matcher);
        let tree = Tree::new(&self.rules.root, matcher, self.max_entries, watches);
        Ok(State {
            current: Snapshot::new(MaskedPaths::default(), &tree, &self.rules.root),
            tree,
            named: NamedPaths::default(),
            hard_links: HardLinks::default(),
            _keep_following: keep_following,
        })
    }
}

/// Keeps the masks up to date while programs run under them, until the index is dropped.
fn follow(index: &Weak<Index>, mut changes: Option<Arc<OwnedFd>>, stop: &PipeReader) {
    let interval = Timespec::try_from(MASK_SEARCH_INTERVAL).ok();
    loop {
        let mut polled = vec![PollFd::new(stop, PollFlags::IN)];
        let mut timeout = interval.as_ref();
        if let Some(changes) = &changes {
            polled.push(PollFd::new(changes, PollFlags::IN));
            timeout = None;
        }
        // An interrupted wait only leads to one update more.
        let _ = poll(&mut polled, timeout);
        let Some(index) = index.upgrade() else {
            return;
        };
        if let Some(state) = &mut *lock(&index.state) {
            // Changes are taken even while nothing runs, or their queue would overflow.
            state.tree.follow_changes();
            if !state.tree.is_watched() {
                changes = None;
            }
        }
        if index.running.load(Ordering::SeqCst) > 0 {
            // This cannot fail, since the index has been started.
            let _ = index.snapshot();
        }
        drop(index);
        thread::sleep(MASK_EVENT_PAUSE);
    }
}

impl Snapshot {
    fn new(paths: MaskedPaths, tree: &Tree, root: &Path) -> Arc<Self> {
        let is_hidden = |path: &Path| path.ancestors().any(|step| paths.hidden.contains_key(step));
        let mut hidden = Vec::from_iter(paths.hidden.keys().cloned());
        hidden.retain(|path| !path.parent().is_some_and(is_hidden));
        let mut protected = Vec::from_iter(paths.protected.keys().cloned());
        protected.retain(|path| {
            let mut folders = path.ancestors().skip(1);
            !is_hidden(path) && !folders.any(|folder| paths.protected.contains_key(folder))
        });

        let outdated = Cancel::new();
        let masks = |refuses_to_open| {
            Arc::new(Masks {
                root: root.to_owned(),
                hidden: hidden.clone(),
                protected: protected.clone(),
                refuses_to_open,
                outdated: outdated.clone(),
            })
        };
        Arc::new(Self {
            showing_a_line: masks(false),
            refusing_to_open: masks(true),
            tree_version: tree.version,
            is_incomplete: tree.is_incomplete,
            paths,
        })
    }
}
