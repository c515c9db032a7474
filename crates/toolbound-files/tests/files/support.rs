//! A workspace with a folder beside it, and each tool as one call.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use limits_core::Limits;
use tempfile::TempDir;
use toolbound_files::internal::{
    Delete, Edit, EntryKind, Error, Host, List, Move, Read, Readable, Restrictions, Scope, Search,
    Transcript, Write,
};

pub(crate) struct Tree {
    _folder: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) reads: Vec<PathBuf>,
    pub(crate) writes: Vec<PathBuf>,
    pub(crate) limits: Limits,
}

/// Hides what is named `secret`, and protects what is named `locked` and the path `conf/hooks`.
impl Restrictions for Tree {
    fn hides(&self, path: &Path, _: EntryKind) -> bool {
        path.iter().any(|name| name == "secret")
    }

    fn protects(&self, path: &Path, _: EntryKind) -> bool {
        path.iter().any(|name| name == "locked") || path.starts_with(self.root.join("conf/hooks"))
    }
}

impl Tree {
    /// Runs `script` in a new workspace. `../outside/file` exists already.
    pub(crate) fn new(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("work");
        fs::create_dir(&root).unwrap();
        let tree = Self {
            _folder: folder,
            reads: Vec::new(),
            writes: vec![root.clone()],
            limits: Limits::default(),
            root,
        };
        tree.shell("mkdir ../outside; echo private > ../outside/file");
        tree.shell(script);
        tree
    }

    pub(crate) fn holding(contents: impl AsRef<[u8]>) -> Self {
        let tree = Self::new("");
        tree.put("f", contents);
        tree
    }

    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", script]).current_dir(&self.root).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn put(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.root.join(file), contents).unwrap();
    }

    pub(crate) fn bytes(&self, file: &str) -> Vec<u8> {
        fs::read(self.root.join(file)).unwrap()
    }

    /// Every path in the workspace, on one line.
    pub(crate) fn paths(&self) -> String {
        self.shell("find . -mindepth 1 | cut -c3- | LC_ALL=C sort | xargs echo -n")
    }

    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope {
            workspace: &self.root,
            reads: &self.reads,
            writes: &self.writes,
            restrictions: self,
            limits: &self.limits,
        }
    }

    /// All that a model would see of a call: the output, then the error and the notes in brackets.
    pub(crate) fn call<T>(
        &self,
        tool: impl FnOnce(&Scope<'_>, &mut dyn Host) -> Result<T, Error>,
    ) -> String {
        let mut transcript = Transcript::default();
        let outcome = tool(&self.scope(), &mut transcript);
        let mut readable = Readable::default();
        let mut text = readable.push(&transcript.output);
        let (rest, notes) = readable.finish();
        text += &rest;
        match outcome {
            Ok(_) => {}
            Err(Error::Invalid(message)) => text += &format!("[invalid: {message}]"),
            Err(Error::Forbidden(message)) => text += &format!("[forbidden: {message}]"),
            Err(Error::Failed(message)) => text += &format!("[failed: {message}]"),
            Err(Error::OverLimit(key, _)) => text += &format!("[over {key}]"),
            Err(Error::Stopped) => text += "[stopped]",
        }
        for note in transcript.notes.iter().chain(&notes) {
            text += &format!("[{note}]");
        }
        text
    }

    pub(crate) fn read(&self, file: &str) -> String {
        self.call(|scope, host| lines(file, 1, 199).run(scope, host))
    }

    pub(crate) fn list(&self, folder: &str, glob: Option<&str>, depth: Option<u64>) -> String {
        let list = List {
            folder,
            glob,
            depth,
        };
        self.call(|scope, host| list.run(scope, host))
    }

    pub(crate) fn search(&self, search: Search<'_>) -> String {
        self.call(|scope, host| search.run(scope, host))
    }

    pub(crate) fn edit(&self, file: &str, old: &str, new: &str) -> String {
        self.call(|scope, host| once(file, old, new).run(scope, host, &mut ()))
    }

    pub(crate) fn edit_all(&self, old: &str, new: &str) -> String {
        let edit = Edit {
            all: true,
            ..once("f", old, new)
        };
        self.call(|scope, host| edit.run(scope, host, &mut ()))
    }

    pub(crate) fn write(&self, file: &str, text: &str) -> String {
        self.call(|scope, host| Write { file, text }.run(scope, host, &mut ()))
    }

    pub(crate) fn rename(&self, path: &str, to: &str) -> String {
        self.call(|scope, host| Move { path, to }.run(scope, host, &mut ()))
    }

    pub(crate) fn delete(&self, path: &str, recursive: bool) -> String {
        self.call(|scope, host| Delete { path, recursive }.run(scope, host, &mut ()))
    }
}

pub(crate) fn lines(file: &str, from: u64, more: u64) -> Read<'_> {
    Read {
        file,
        from,
        more,
        numbers: false,
    }
}

pub(crate) fn once<'a>(file: &'a str, old: &'a str, new: &'a str) -> Edit<'a> {
    Edit {
        file,
        old,
        new,
        all: false,
    }
}

pub(crate) fn find<'a>(pattern: &'a str, path: &'a str) -> Search<'a> {
    Search {
        pattern,
        path,
        ..Search::default()
    }
}

pub(crate) fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(to_bytes).collect()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
