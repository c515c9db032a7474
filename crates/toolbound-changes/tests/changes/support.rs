//! A throwaway workspace with a store beside it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use limits_core::{Limits, Overrides, Source};
use tempfile::TempDir;
use toolbound_changes::internal::{
    Author, Change, Error, Hiding, LocalStore, Patience, Recorded, Recording, Tracker, UndoRequest,
    Undone,
};

/// Each path with its kind and mode, and its bytes or its target.
pub(crate) type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub(crate) struct Site {
    folder: TempDir,
    pub(crate) limits: Limits,
    pub(crate) tracker: Tracker,
    pub(crate) hidden: HiddenName,
}

/// Hides the files and folders that have this name.
#[derive(Debug)]
pub(crate) struct HiddenName(pub(crate) &'static str);

impl Hiding for HiddenName {
    fn hides(&self, path: &Path, _: bool) -> bool {
        path.iter().any(|name| name == self.0)
    }

    fn hides_from_all(&self, path: &Path, is_folder: bool) -> bool {
        self.hides(path, is_folder)
    }

    fn shared_rules(&self) -> &str {
        self.0
    }
}

pub(crate) fn author(owner: &str) -> Author {
    Author {
        owner: owner.to_owned(),
        tool: "sh".to_owned(),
        script: None,
    }
}

impl Site {
    /// A workspace as `script` sets it up.
    pub(crate) fn new(script: &str) -> Self {
        Self::limited(script, &[])
    }

    pub(crate) fn limited(script: &str, limits: &[(&str, &str)]) -> Self {
        let mut overrides = Overrides::new();
        for &(key, value) in limits {
            overrides = overrides.set(key, value).unwrap();
        }
        let limits = Limits::default().with(&overrides, Source::Config);
        let folder = tempfile::tempdir().unwrap();
        let workspace = folder.path().join("workspace");
        fs::create_dir(&workspace).unwrap();
        let store = LocalStore::new(&folder.path().join("state"), &workspace, &limits);
        let site = Self {
            tracker: Tracker::new(&workspace, Box::new(store), &limits),
            folder,
            limits,
            hidden: HiddenName(".env"),
        };
        site.shell(script);
        site
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join("workspace").join(name)
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub(crate) fn store(&self) -> LocalStore {
        LocalStore::new(
            &self.state(),
            &self.folder.path().join("workspace"),
            &self.limits,
        )
    }

    /// A tracker with nothing in memory, as another process has.
    pub(crate) fn other_tracker(&self) -> Tracker {
        Tracker::new(&self.path(""), Box::new(self.store()), &self.limits)
    }

    #[track_caller]
    pub(crate) fn shell(&self, script: &str) {
        let mut shell = Command::new("sh");
        let status = shell
            .args(["-ec", script])
            .current_dir(self.path(""))
            .status();
        assert!(status.unwrap().success(), "{script}");
    }

    pub(crate) fn begin<'a>(&self, tracker: &'a Tracker, folder: &str) -> Recording<'a> {
        let begun = tracker.begin(
            author("me"),
            &[folder.into()],
            &self.hidden,
            &Patience::default(),
        );
        begun.unwrap()
    }

    pub(crate) fn finish(&self, recording: Recording<'_>) -> Recorded {
        recording
            .finish(&self.hidden, &Patience::default())
            .unwrap()
    }

    /// Runs `script` as a program's call.
    #[track_caller]
    pub(crate) fn call(&self, script: &str) -> Recorded {
        let recording = self.begin(&self.tracker, "");
        self.shell(script);
        self.finish(recording)
    }

    /// Runs `script` as the call of a tool that names `paths` first.
    #[track_caller]
    pub(crate) fn call_by_path(&self, paths: &[&str], script: &str) -> Recorded {
        let patience = Patience::default();
        let mut recording = self
            .tracker
            .begin_by_path(author("me"), &self.hidden, &patience)
            .unwrap();
        for path in paths {
            recording = recording.before_change(Path::new(path)).unwrap();
        }
        self.shell(script);
        recording.finish(&patience).unwrap()
    }

    pub(crate) fn undo_latest(&self) -> Result<Undone, Error> {
        self.undo_with(&UndoRequest::latest(author("me")))
    }

    pub(crate) fn undo(&self, change: &Recorded) -> Result<Undone, Error> {
        self.undo_with(&request_for(change))
    }

    pub(crate) fn undo_with(&self, request: &UndoRequest<'_>) -> Result<Undone, Error> {
        self.tracker
            .undo(request, &self.hidden, &Patience::default())
    }

    pub(crate) fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        self.tracker
            .list(usize::MAX, &self.hidden, &mut |change, _| {
                changes.push(change)
            })
            .unwrap();
        changes
    }

    pub(crate) fn diff(&self, change: &Recorded) -> String {
        let mut text = Vec::new();
        let id = change.id.as_ref().unwrap();
        self.tracker
            .diff(id, &self.hidden, &mut text)
            .unwrap()
            .unwrap();
        String::from_utf8(text).unwrap()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn tree(&self) -> Tree {
        tree_of(&self.path(""))
    }

    pub(crate) fn has_stored(&self, text: &str) -> bool {
        let holds = |bytes: &[u8]| {
            bytes
                .windows(text.len())
                .any(|part| part == text.as_bytes())
        };
        tree_of(&self.state())
            .values()
            .any(|(_, bytes)| holds(bytes))
    }
}

pub(crate) fn request_for(change: &Recorded) -> UndoRequest<'_> {
    UndoRequest {
        id: Some(change.id.as_ref().unwrap()),
        ..UndoRequest::latest(author("me"))
    }
}

pub(crate) fn tree_of(top: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let metadata = path.symlink_metadata().unwrap();
            let mut bytes = Vec::new();
            if metadata.is_dir() {
                folders.push(path.clone());
            } else if metadata.is_symlink() {
                bytes = path
                    .read_link()
                    .unwrap()
                    .into_os_string()
                    .into_encoded_bytes();
            } else if metadata.is_file() {
                bytes = fs::read(&path).unwrap();
            }
            let relative = path.strip_prefix(top).unwrap().to_owned();
            tree.insert(relative, (metadata.permissions().mode(), bytes));
        }
    }
    tree
}

/// A change's paths on one line, such as `Added a, Deleted b`.
pub(crate) fn summary(change: &Recorded) -> String {
    let paths = change.paths.iter();
    let lines = paths.map(|changed| format!("{:?} {}", changed.verb, changed.path.display()));
    Vec::from_iter(lines).join(", ")
}

#[track_caller]
pub(crate) fn refusal(outcome: Result<Undone, Error>) -> String {
    outcome.unwrap_err().to_string()
}
