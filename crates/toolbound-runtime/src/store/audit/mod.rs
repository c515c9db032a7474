//! The audit log: one record for each call and each refusal.

mod local;

use std::io;

use limits_core::internal::fixed::runtime::AUDIT_NAME_BYTES;
use limits_core::{Lane, Limits};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::tokens;
use crate::model::{CallResult, Status};
use crate::support::{clock, ids};
pub(super) use local::LocalAudit;

const FORMAT_VERSION: u32 = 1;

/// Where the audit log is kept.
pub(crate) trait AuditStore: Send + Sync {
    fn append(&self, record: &Record<'_>) -> io::Result<()>;

    /// Gives `visit` each record as JSON, oldest first.
    fn read(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()>;
}

/// What is known of a call apart from its ending. The steps of the pipeline fill it in.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct AuditEntry {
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
    /// The digest is logged in place of a script's source, which may hold anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    source_sha256: Option<String>,
}

impl AuditEntry {
    pub(crate) fn new(who: &str, tool: &str, lane: Lane) -> Self {
        let tool = tokens::scrub(tool);
        Self {
            id: ids::random("call").unwrap_or_default(),
            script_id: None,
            who: who.to_owned(),
            tool: tool[..tool.floor_char_boundary(AUDIT_NAME_BYTES)].to_owned(),
            lane,
            argv: Vec::new(),
            argv_truncated: false,
            source_sha256: None,
        }
    }

    pub(crate) fn set_source(&mut self, source: &[u8]) {
        self.source_sha256 = Some(hex::encode(Sha256::digest(source)));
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

/// One line of the log.
#[derive(Serialize)]
pub(crate) struct Record<'a> {
    v: u32,
    time: String,
    #[serde(flatten)]
    entry: &'a AuditEntry,
    lane: &'static str,
    status: Status,
    ok: Option<bool>,
    exit_code: Option<i32>,
    duration_ms: u64,
    /// Only the error's kind is logged, since its message can quote values or output.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<&'a str>,
}

impl<'a> Record<'a> {
    pub(crate) fn new(entry: &'a AuditEntry, result: &'a CallResult) -> Self {
        Self {
            v: FORMAT_VERSION,
            time: clock::timestamp(clock::now_millis()),
            entry,
            lane: entry.lane.name(),
            status: result.status,
            ok: result.ok,
            exit_code: result.exit_code,
            duration_ms: result.duration_ms,
            error: result.error().map(|error| error.kind()),
            job_id: result.job_id.as_deref(),
        }
    }

    /// The record as JSON, without any token that a caller put in it.
    fn to_json(&self) -> io::Result<String> {
        Ok(tokens::scrub(&serde_json::to_string(self)?).into_owned())
    }
}
