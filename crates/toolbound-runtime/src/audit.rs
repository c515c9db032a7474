//! The audit log: one line of JSON for each call and each refusal, in rotated files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use limits_core::{Lane, Limits};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::sync::lock;
use crate::{CallResult, Status, files, ids, tokens};

const FORMAT_VERSION: u32 = 1;

/// What is known of a call apart from its ending.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Entry {
    pub(crate) id: String,
    /// The `id` of the script that made this call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) script_id: Option<String>,
    pub(crate) who: String,
    pub(crate) tool: String,
    #[serde(skip)]
    pub(crate) lane: Lane,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    argv: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    argv_truncated: bool,
    /// Stands for a script's source, which may hold anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    source_sha256: Option<String>,
}

impl Entry {
    pub(crate) fn new(who: &str, tool: &str, lane: Lane) -> Self {
        // No row has a longer name, so what is cut here was refused.
        const LONGEST_NAME: usize = 128;
        let tool = tokens::scrub(tool);
        Self {
            id: ids::random("call").unwrap_or_default(),
            script_id: None,
            who: who.to_owned(),
            tool: tool[..tool.floor_char_boundary(LONGEST_NAME)].to_owned(),
            lane,
            argv: Vec::new(),
            argv_truncated: false,
            source_sha256: None,
        }
    }

    pub(crate) fn set_source(&mut self, source: &[u8]) {
        self.source_sha256 = Some(ids::hex(&Sha256::digest(source)));
    }

    /// Keeps as much of `argv`, already masked, as `max_audit_argv` allows.
    pub(crate) fn set_argv(&mut self, argv: impl Iterator<Item = String>, limits: &Limits) {
        let mut room = limits.max_audit_argv();
        self.argv.clear();
        for mut argument in argv {
            self.argv_truncated = argument.len() >= room;
            argument.truncate(argument.floor_char_boundary(room));
            room = room.saturating_sub(argument.len() + 1);
            self.argv.push(argument);
            if self.argv_truncated {
                break;
            }
        }
    }
}

#[derive(Serialize)]
struct Record<'a> {
    v: u32,
    time: String,
    #[serde(flatten)]
    entry: &'a Entry,
    lane: &'static str,
    status: Status,
    ok: Option<bool>,
    exit_code: Option<i32>,
    duration_ms: u64,
    // Only the kind: a message can quote a caller's values or a tool's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<&'a str>,
}

/// Appends to a log that other processes may share.
pub(crate) struct AuditLog {
    folder: PathBuf,
    rotate_at: u64,
    rotated_files: usize,
    patience: Duration,
    /// The open log and its inode.
    open: Mutex<Option<(File, u64)>>,
}

impl AuditLog {
    pub(crate) fn new(folder: &Path, limits: &Limits) -> Self {
        Self {
            folder: folder.to_owned(),
            rotate_at: limits.max_audit_size() as u64,
            rotated_files: limits.max_audit_files(),
            patience: limits.state_lock_timeout(),
            open: Mutex::new(None),
        }
    }

    pub(crate) fn append(&self, entry: &Entry, result: &CallResult) -> io::Result<()> {
        let record = Record {
            v: FORMAT_VERSION,
            time: ids::timestamp(ids::unix_millis(SystemTime::now())),
            entry,
            lane: entry.lane.name(),
            status: result.status,
            ok: result.ok,
            exit_code: result.exit_code,
            duration_ms: result.duration_ms,
            error: result.error().map(|error| error.kind()),
            job_id: result.job_id.as_deref(),
        };
        let line = serde_json::to_string(&record)? + "\n";
        self.write(tokens::scrub(&line).as_bytes())
    }

    fn write(&self, line: &[u8]) -> io::Result<()> {
        let path = self.path(0);
        let is_full = |found: &fs::Metadata| {
            found.len() > 0 && found.len() + line.len() as u64 > self.rotate_at
        };
        let mut open = lock(&self.open);
        let mut found = path.metadata().ok();
        // If another process is stuck in the folder, a log that is too long beats a lost record.
        if found.as_ref().is_some_and(is_full)
            && let Ok(_guard) = files::lock_folder(&self.folder, self.patience)
        {
            // Another process may have rotated it meanwhile.
            if path.metadata().is_ok_and(|found| is_full(&found)) {
                self.rotate()?;
            }
            found = None;
        }
        let (mut file, inode) = match open.take() {
            Some((file, inode)) if found.is_some_and(|found| found.ino() == inode) => (file, inode),
            _ => self.open_current(&path)?,
        };
        // One appending write, so that the lines of several processes do not mingle.
        file.write_all(line)?;
        *open = Some((file, inode));
        Ok(())
    }

    fn open_current(&self, path: &Path) -> io::Result<(File, u64)> {
        let open = || {
            files::private()
                .read(true)
                .append(true)
                .create(true)
                .open(path)
        };
        let mut file =
            open().or_else(|_| files::make_private_folder(&self.folder).and_then(|()| open()))?;
        let metadata = file.metadata()?;
        // A full disk may have cut the last record short; it must not spoil the next.
        let mut last = [b'\n'];
        if let Some(offset) = metadata.len().checked_sub(1) {
            std::os::unix::fs::FileExt::read_exact_at(&file, &mut last, offset)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok((file, metadata.ino()))
    }

    fn rotate(&self) -> io::Result<()> {
        let present = (0..self.rotated_files)
            .rev()
            .filter(|&age| !files::is_absent(&self.path(age)));
        present
            .into_iter()
            .try_for_each(|age| fs::rename(self.path(age), self.path(age + 1)))
    }

    fn path(&self, age: usize) -> PathBuf {
        self.folder.join(if age == 0 {
            "audit.jsonl".to_owned()
        } else {
            format!("audit.{age}.jsonl")
        })
    }

    /// Gives `visit` each line of each file, oldest first.
    pub(crate) fn read(&self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        for path in (0..=self.rotated_files).rev().map(|age| self.path(age)) {
            if files::is_absent(&path) {
                continue;
            }
            let mut reader = BufReader::new(files::open_regular(&path)?);
            let mut line = Vec::new();
            let longest = self
                .rotate_at
                .max(Limits::default().max_audit_size() as u64);
            while reader.by_ref().take(longest).read_until(b'\n', &mut line)? > 0 {
                if !line.trim_ascii().is_empty() {
                    visit(line.trim_ascii());
                }
                line.clear();
            }
        }
        Ok(())
    }
}
