//! One line of the audit log.

use std::io;

use serde::Serialize;
use toolbound_exec::Usage;

use super::AuditEntry;
use super::floods::Summary;
use crate::model::{CallResult, Status};
use crate::store::tokens::Tokens;
use crate::support::clock;

/// Adding a field does not change the version.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Record<'a> {
    v: u32,
    time: String,
    #[serde(flatten)]
    pub(super) entry: &'a AuditEntry,
    pub(super) tool: String,
    lane: &'static str,
    pub(super) status: Status,
    ok: Option<bool>,
    exit_code: Option<i32>,
    duration_ms: u64,
    /// Only the error's kind is logged, since its message can quote values or output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<&'a str>,
    /// The key of the limit that ended the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) job_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaiting: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change_id: Option<&'a str>,
    /// Whether the call was still running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) provisional: bool,
    /// How many refusals a summary stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    /// When the first of them came.
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<String>,
}

impl<'a> Record<'a> {
    pub(super) fn new(entry: &'a AuditEntry, result: &'a CallResult, tokens: &Tokens) -> Self {
        Self {
            ok: result.ok,
            exit_code: result.exit_code,
            duration_ms: result.duration_ms,
            error: result.error().map(|error| error.kind()),
            limit: result.error().and_then(|error| error.limit()),
            usage: result.usage,
            job_id: result.job_id.as_deref(),
            awaiting: result.awaiting.as_deref(),
            // The changes of a script's calls become one, whose id is in the script's record.
            change_id: result.change_id().filter(|_| entry.script_id.is_none()),
            ..Self::bare(entry, entry.shown_tool(tokens), result.status)
        }
    }

    pub(super) fn of_summary(summary: &'a Summary) -> Self {
        Self {
            error: Some(&summary.error),
            count: Some(summary.count),
            since: Some(clock::timestamp(summary.since_ms)),
            ..Self::bare(&summary.entry, summary.entry.tool.clone(), summary.status)
        }
    }

    fn bare(entry: &'a AuditEntry, tool: String, status: Status) -> Self {
        Self {
            v: FORMAT_VERSION,
            time: clock::timestamp(clock::now_millis()),
            entry,
            tool,
            lane: entry.lane.name(),
            status,
            ok: Some(false),
            exit_code: None,
            duration_ms: 0,
            error: None,
            limit: None,
            usage: None,
            job_id: None,
            awaiting: None,
            change_id: None,
            provisional: false,
            count: None,
            since: None,
        }
    }

    pub(super) fn to_line(&self) -> io::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(line)
    }
}
