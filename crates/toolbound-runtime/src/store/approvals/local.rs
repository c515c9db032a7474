//! Waiting calls as files in the state folder, which no sandbox can reach.
//!
//! `approvals/ID.question` exists while a call waits. Its process holds a lock on it, so the question
//! of a process that has died is known for that. `ID.answer` is the operator's. Every change is made
//! under a lock on the folder, so an answer is either seen by the call or refused to the operator.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use limits_core::Limits;
use serde::de::DeserializeOwned;

use super::{ApprovalStore, Decision, WaitingCall};
use crate::support::sync::lock;
use crate::support::{files, ids};

const QUESTION: &str = "question";
const ANSWER: &str = "answer";

pub(crate) struct LocalApprovals {
    folder: PathBuf,
    lock_timeout: Duration,
    /// This process's questions, by their ids.
    locked_files: Mutex<HashMap<String, File>>,
}

impl LocalApprovals {
    pub(crate) fn new(state_folder: &Path, limits: &Limits) -> Self {
        Self {
            folder: state_folder.join("approvals"),
            lock_timeout: limits.state_lock_timeout(),
            locked_files: Mutex::default(),
        }
    }

    fn path(&self, id: &str, extension: &str) -> PathBuf {
        self.folder.join(id).with_extension(extension)
    }

    fn lock_folder(&self) -> io::Result<File> {
        files::lock_folder(&self.folder, self.lock_timeout)
    }

    /// The call `id`, if its process lives and it has no answer yet.
    fn unanswered(&self, id: &str) -> io::Result<Option<WaitingCall>> {
        let question = self.path(id, QUESTION);
        if !files::is_locked(&question) || !files::is_absent(&self.path(id, ANSWER)) {
            return Ok(None);
        }
        read(&question)
    }

    /// Removes every file that belongs to no waiting call. The folder must be locked.
    fn remove_abandoned(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if !files::is_locked(&path.with_extension(QUESTION)) {
                files::remove_leftover(&path);
            }
        }
        Ok(())
    }
}

impl ApprovalStore for LocalApprovals {
    fn publish(&self, call: &WaitingCall) -> io::Result<()> {
        let json = serde_json::to_vec(call)?;
        files::SizeLimit::of_process().check(json.len() as u64)?;
        files::make_private_folder(&self.folder)?;
        let _guard = self.lock_folder()?;
        self.remove_abandoned()?;
        let path = self.path(&call.job_id, QUESTION);
        let mut file = files::private().create_new(true).open(path)?;
        file.try_lock()?;
        file.write_all(&json)?;
        lock(&self.locked_files).insert(call.job_id.clone(), file);
        Ok(())
    }

    fn answers(&self, ids: &[&str]) -> io::Result<Vec<(String, Decision)>> {
        let mut answers = Vec::new();
        for &id in ids {
            // One answer that cannot be read must not hide the others.
            match read(&self.path(id, ANSWER)) {
                Ok(answer) => answers.extend(answer.map(|decision| (id.to_owned(), decision))),
                Err(error) => tracing::debug!(%error, "cannot read the operator's answer"),
            }
        }
        Ok(answers)
    }

    fn withdraw(&self, id: &str) -> io::Result<Option<Decision>> {
        let _question = lock(&self.locked_files).remove(id);
        let _guard = match self.lock_folder() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            guard => guard?,
        };
        let answer = read(&self.path(id, ANSWER));
        for extension in [QUESTION, ANSWER] {
            files::remove_leftover(&self.path(id, extension));
        }
        answer
    }

    fn list(&self) -> io::Result<Vec<WaitingCall>> {
        let mut calls = Vec::new();
        if files::is_absent(&self.folder) {
            return Ok(calls);
        }
        let _guard = self.lock_folder()?;
        self.remove_abandoned()?;
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            if let Some((id, QUESTION)) = name.to_string_lossy().split_once('.') {
                calls.extend(self.unanswered(id)?);
            }
        }
        calls.sort_by(|first, second| first.asked.cmp(&second.asked));
        Ok(calls)
    }

    fn decide(&self, id: &str, decision: &Decision) -> io::Result<Option<WaitingCall>> {
        if !ids::is_id("job", id) || files::is_absent(&self.folder) {
            return Ok(None);
        }
        let _guard = self.lock_folder()?;
        let Some(call) = self.unanswered(id)? else {
            return Ok(None);
        };
        // The call's process reads without the lock, so the answer must appear whole.
        let answer = self.path(id, ANSWER);
        let draft = files::write_draft(&answer, &serde_json::to_vec(decision)?)?;
        fs::rename(draft, answer)?;
        Ok(Some(call))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match files::open_regular(path) {
        Ok(file) => Ok(Some(serde_json::from_reader(io::BufReader::new(file))?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
