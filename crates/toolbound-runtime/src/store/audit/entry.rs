//! What a record says of a call, and how much of the caller's text it keeps.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use limits_core::internal::fixed::runtime::{
    AUDIT_ARGV_PART, AUDIT_NAME_BYTES, AUDIT_NAME_SCAN_BYTES, AUDIT_OWN_ARGV_BYTES,
    AUDIT_REFUSED_ARGUMENT_BYTES,
};
use limits_core::{Lane, Limits};
use serde::Serialize;
use sha2::{Digest, Sha256};
use toolbound_net::internal::HostTraffic;

use crate::model::Caller;
use crate::store::approvals::Answerer;
use crate::store::tokens::{self, Tokens};
use crate::support::ids;
use crate::support::sync::lock;

/// What is known of a call apart from its ending. The steps of the pipeline fill it in.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct AuditEntry {
    pub(crate) id: String,
    /// The `id` of the script that made this call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) script_id: Option<String>,
    #[serde(skip)]
    pub(super) script: Option<Arc<ScriptShare>>,
    pub(crate) who: String,
    /// The holder whom the token names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    /// As the caller wrote it. Unless it has been resolved, log [`Self::shown_tool`] instead.
    #[serde(skip)]
    pub(crate) tool: String,
    #[serde(skip)]
    pub(crate) lane: Lane,
    /// Whether the call came from another replica, which records it.
    #[serde(skip)]
    pub(crate) is_forwarded: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    argv: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    argv_truncated: bool,
    /// What a call asked for that was refused before it had an argv.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    arguments: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    arguments_truncated: bool,
    /// The digest is logged in place of a script's source, which may hold anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    source_sha256: Option<String>,
    /// The first of the protected paths that appeared during the call, and were renamed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    blocked: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) blocked_count: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) hosts: Vec<HostTraffic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) answered_by: Option<Answerer>,
}

impl AuditEntry {
    /// This touches no file, so a server may call it on its reactor's thread.
    pub(crate) fn new(who: &str, tool: &str, lane: Lane) -> Self {
        Self {
            id: ids::random("call").unwrap_or_default(),
            script_id: None,
            script: None,
            who: who.to_owned(),
            name: None,
            tool: tokens::cut_outside_tag(tool, AUDIT_NAME_SCAN_BYTES).to_owned(),
            lane,
            is_forwarded: false,
            argv: Vec::new(),
            argv_truncated: false,
            arguments: Vec::new(),
            arguments_truncated: false,
            source_sha256: None,
            blocked: Vec::new(),
            blocked_count: None,
            hosts: Vec::new(),
            answered_by: None,
        }
    }

    pub(crate) fn of(caller: &Caller, tool: &str, lane: Lane) -> Self {
        Self {
            name: caller.grant().and_then(|grant| grant.name.clone()),
            ..Self::new(caller.name(), tool, lane)
        }
    }

    /// The entry of a call of `tool` by the script whose entry this is.
    pub(crate) fn nested(&self, tool: &str, share: &Arc<ScriptShare>) -> Self {
        Self {
            script_id: Some(self.id.clone()),
            script: Some(Arc::clone(share)),
            name: self.name.clone(),
            ..Self::new(&self.who, tool, self.lane)
        }
    }

    /// The tool's name, scrubbed of tokens and cut short.
    pub(crate) fn shown_tool(&self, tokens: &Tokens) -> String {
        let name = tokens.scrub(&self.tool);
        cut_as_stored(&name, AUDIT_NAME_BYTES).0.to_owned()
    }

    pub(crate) fn add_blocked_path(&mut self, path: &str, tokens: &Tokens) {
        let path = tokens.scrub(path);
        self.blocked
            .push(cut_as_stored(&path, AUDIT_NAME_BYTES).0.to_owned());
    }

    pub(crate) fn set_source(&mut self, source: &[u8]) {
        self.source_sha256 = Some(hex::encode(Sha256::digest(source)));
    }

    /// Keeps as much of `argv`, whose secrets are already masked, as this call has room for.
    pub(crate) fn set_argv(
        &mut self,
        argv: impl Iterator<Item = String>,
        tokens: &Tokens,
        limits: &Limits,
    ) {
        let room = within_one_file(limits.max_audit_argv(), limits);
        (self.argv, self.argv_truncated) = self.fit(argv, room, tokens);
    }

    pub(crate) fn has_argv(&self) -> bool {
        !self.argv.is_empty()
    }

    /// The same for what a refused call asked for.
    pub(crate) fn set_arguments(
        &mut self,
        arguments: impl Iterator<Item = String>,
        tokens: &Tokens,
        limits: &Limits,
    ) {
        let room = limits.max_audit_argv().min(AUDIT_REFUSED_ARGUMENT_BYTES);
        let room = within_one_file(room, limits);
        (self.arguments, self.arguments_truncated) = self.fit(arguments, room, tokens);
    }

    /// The start of `texts` that this call has room for, without tokens, and whether there was more.
    fn fit(
        &self,
        texts: impl Iterator<Item = String>,
        room: usize,
        tokens: &Tokens,
    ) -> (Vec<String>, bool) {
        let scrubbed = texts.map(|text| tokens.scrub(&text));
        let Some(script) = &self.script else {
            let start = Start::of(scrubbed, room);
            return (start.texts, start.is_cut);
        };
        // Each call has a few bytes of its own. Otherwise a script could use up the shared room,
        // and then run what it liked unseen.
        let mut shared_room = lock(&script.argv_room);
        let room = room.min(shared_room.saturating_add(AUDIT_OWN_ARGV_BYTES));
        let start = Start::of(scrubbed, room);
        *shared_room -= start.bytes.saturating_sub(AUDIT_OWN_ARGV_BYTES);
        (start.texts, start.is_cut)
    }
}

/// The start of a list of texts.
struct Start {
    texts: Vec<String>,
    is_cut: bool,
    /// What it takes as JSON.
    bytes: usize,
}

impl Start {
    /// The longest that takes at most `room` bytes.
    fn of(texts: impl Iterator<Item = String>, room: usize) -> Self {
        const QUOTES_AND_COMMA: usize = 3;
        let mut start = Self {
            texts: Vec::new(),
            is_cut: false,
            bytes: "[".len().min(room),
        };
        for text in texts {
            let Some(left) = room.checked_sub(start.bytes + QUOTES_AND_COMMA) else {
                start.is_cut = true;
                break;
            };
            let (kept, size) = cut_as_stored(&text, left);
            start.bytes += size + QUOTES_AND_COMMA;
            start.texts.push(kept.to_owned());
            if kept.len() < text.len() {
                start.is_cut = true;
                break;
            }
        }
        start
    }
}

/// The part of the log that the calls of one running script have between them.
#[derive(Debug)]
pub(crate) struct ScriptShare {
    argv_room: Mutex<usize>,
    written: AtomicU64,
    /// The sum of `written` over all running scripts.
    written_by_all: Arc<AtomicU64>,
}

impl ScriptShare {
    pub(super) fn new(written_by_all: Arc<AtomicU64>, limits: &Limits) -> Self {
        Self {
            argv_room: Mutex::new(within_one_file(limits.max_audit_script_argv(), limits)),
            written: AtomicU64::new(0),
            written_by_all,
        }
    }

    pub(super) fn count_written(&self, bytes: usize) {
        for total in [&self.written, &self.written_by_all] {
            total.fetch_add(bytes as u64, Ordering::Relaxed);
        }
    }
}

impl Drop for ScriptShare {
    fn drop(&mut self) {
        self.written_by_all
            .fetch_sub(*self.written.get_mut(), Ordering::Relaxed);
    }
}

fn within_one_file(bytes: usize, limits: &Limits) -> usize {
    bytes.min(limits.max_audit_size() / AUDIT_ARGV_PART)
}

/// The longest start of `text` that takes at most `room` bytes in a JSON string, and what it takes.
fn cut_as_stored(text: &str, room: usize) -> (&str, usize) {
    let mut size = 0;
    for (index, character) in text.char_indices() {
        let width = match character {
            '"' | '\\' | '\u{8}' | '\u{c}' | '\n' | '\r' | '\t' => r"\n".len(),
            ..' ' => r"\u0000".len(),
            _ => character.len_utf8(),
        };
        if size + width > room {
            return (&text[..index], size);
        }
        size += width;
    }
    (text, size)
}
