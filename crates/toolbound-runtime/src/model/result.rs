//! The one result that every call gives, on every path.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use limits_core::Rendered;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toolbound_exec::Usage;

use super::{CallError, Changes, Denial, Refusal, Status};

/// What came of a call. It serializes to the object that `--json` and MCP give.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct CallResult {
    pub(crate) status: Status,
    pub(crate) ok: Option<bool>,
    pub(crate) exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stdout: Option<Stream>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stderr: Option<Stream>,
    pub(crate) truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) total_chars: Option<u64>,
    pub(crate) duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<CallError>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) job_id: Option<String>,
    /// What an unfinished job waits for, if that is not just a worker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) awaiting: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) next_offset: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signal: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) leftovers: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) containment: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) binary: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) masked: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) denied: Vec<Denial>,
    #[serde(flatten)]
    pub(crate) changes: Changes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl CallResult {
    /// How the call ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Whether the tool gave an accepted exit code, or the script completed.
    pub fn is_ok(&self) -> bool {
        self.ok == Some(true)
    }

    /// The exit code of a process that ended: its own, 124, 130, 137, or 128 plus a signal.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    /// The windowed text. It is empty under full capture.
    pub fn output(&self) -> &str {
        self.output.as_deref().unwrap_or_default()
    }

    /// Standard output under full capture.
    pub fn stdout(&self) -> &[u8] {
        self.stdout.as_ref().map_or(&[], |stream| &stream.0)
    }

    /// Standard error under full capture.
    pub fn stderr(&self) -> &[u8] {
        self.stderr.as_ref().map_or(&[], |stream| &stream.0)
    }

    /// Whether [`output`](Self::output) leaves part of the text out.
    pub fn truncated(&self) -> bool {
        self.truncated
    }

    /// Whether a declared secret was replaced, which is the one change that full capture makes.
    pub fn masked(&self) -> bool {
        self.masked
    }

    /// What kept the tool's descendants from outliving the call, such as `supervisor`.
    pub fn containment(&self) -> Option<&str> {
        self.containment.as_deref()
    }

    /// What the tool took from the machine, if it ran long enough to be measured.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// How long the call took, time in the sync queue included.
    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.duration_ms)
    }

    /// Why the call was refused or the script failed.
    pub fn error(&self) -> Option<&CallError> {
        self.error.as_ref()
    }

    /// What the tool `read_output` takes to show the text that was left out.
    pub fn output_id(&self) -> Option<&str> {
        self.output_id.as_deref()
    }

    /// What `builtin:undo` takes to undo the call, if it changed the workspace and `undo` is on.
    pub fn change_id(&self) -> Option<&str> {
        self.changes.change_id.as_deref()
    }

    /// Remarks about the call, such as arguments that were ignored.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn new(status: Status) -> Self {
        let ok = match status {
            Status::Queued | Status::Running => None,
            ended => Some(ended == Status::Completed),
        };
        Self {
            status,
            ok,
            exit_code: None,
            output: Some(String::new()),
            stdout: None,
            stderr: None,
            truncated: false,
            total_chars: Some(0),
            duration_ms: 0,
            error: None,
            job_id: None,
            awaiting: None,
            output_id: None,
            next_offset: None,
            signal: None,
            leftovers: 0,
            containment: None,
            usage: None,
            binary: false,
            masked: false,
            denied: Vec::new(),
            changes: Changes::default(),
            notes: Vec::new(),
        }
    }

    /// For a tool that runs inside Toolbound, and reports as a program would.
    pub(crate) fn exited(code: i32, is_ok: bool) -> Self {
        Self {
            exit_code: Some(code),
            ok: Some(is_ok),
            ..Self::new(Status::Exited)
        }
    }

    pub(crate) fn with_window(mut self, window: Rendered) -> Self {
        self.set_window(window);
        self
    }

    pub(crate) fn set_window(&mut self, window: Rendered) {
        self.truncated = window.truncated();
        self.total_chars = Some(window.total_chars());
        (self.stdout, self.stderr) = (None, None);
        self.output = Some(window.into_text());
    }

    pub(crate) fn set_awaiting_approval(&mut self, is_awaiting: bool) {
        self.awaiting = is_awaiting.then(|| "approval".to_owned());
    }

    pub(crate) fn with_streams(mut self, stdout: Vec<u8>, stderr: Vec<u8>) -> Self {
        self.output = None;
        self.total_chars = None;
        self.stdout = Some(Stream(stdout));
        self.stderr = Some(Stream(stderr));
        self
    }

    pub(crate) fn with_duration(mut self, duration: Duration) -> Self {
        self.duration_ms = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        self
    }

    /// The ending in words, with what to do next.
    fn ending(&self) -> String {
        let mut ending = match (self.status, self.exit_code, self.signal) {
            (Status::Signaled, Some(code), Some(signal)) => {
                format!("signaled: signal {signal}, exit code {code}")
            }
            (Status::Exited, Some(code @ 1..), _) if self.is_ok() => {
                format!("exited: exit code {code}, which counts as success")
            }
            (status, Some(code), _) => format!("{status}: exit code {code}"),
            (status, None, _) => status.to_string(),
        };
        if let Some(awaited) = &self.awaiting {
            let _ = write!(ending, ", awaiting {awaited}");
        }
        if let Some(id) = &self.job_id {
            let _ = write!(ending, "; job_id {id}");
        }
        ending
    }
}

/// The output, then the ending and every remark in brackets: all that a model needs, as one text.
impl fmt::Display for CallResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let streams = [self.stdout(), self.stderr()].map(String::from_utf8_lossy);
        for text in [self.output(), &streams[0], &streams[1]] {
            let line_end = if text.is_empty() || text.ends_with('\n') {
                ""
            } else {
                "\n"
            };
            write!(f, "{text}{line_end}")?;
        }
        write!(f, "[{}]", self.ending())?;
        if let Some(error) = &self.error {
            write!(f, "\n{error}")?;
        }
        for remark in remarks(self) {
            write!(f, "\n[{remark}]")?;
        }
        Ok(())
    }
}

/// The notes, and in words each field that a reader of the output alone would miss.
pub fn remarks(result: &CallResult) -> impl Iterator<Item = String> {
    let mut remarks = Vec::new();
    if let Some(id) = &result.output_id
        && result.truncated
    {
        remarks.push(format!(
            "read_output pages or searches the rest: output_id {id}"
        ));
    }
    match (result.next_offset, &result.job_id) {
        (Some(offset), None) => remarks.push(format!("there is more from offset {offset}")),
        (Some(offset), Some(_)) => remarks.push(format!("next_offset {offset}")),
        (None, _) => {}
    }
    if result.leftovers > 0 {
        remarks.push(format!("leftover processes ended: {}", result.leftovers));
    }
    if result.binary && result.output.is_some() {
        remarks.push("the output was not all text".to_owned());
    }
    if result.masked {
        remarks.push("a secret was masked".to_owned());
    }
    remarks.extend(result.changes.remark());
    remarks.extend(result.denied.iter().map(Denial::to_string));
    remarks.extend_from_slice(&result.notes);
    remarks.into_iter()
}

impl From<Refusal> for CallResult {
    fn from(refusal: Refusal) -> Self {
        let status = refusal.status();
        Self {
            error: Some(refusal.into()),
            ..Self::new(status)
        }
    }
}

/// Captured bytes. JSON has no bytes, so what is not UTF-8 travels as `{"base64": "…"}`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Stream(pub(crate) Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StreamForm<'a> {
    Text(Cow<'a, str>),
    Encoded { base64: String },
}

impl Serialize for Stream {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => StreamForm::Text(text.into()),
            Err(_) => StreamForm::Encoded {
                base64: BASE64_STANDARD.encode(&self.0),
            },
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Stream {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match StreamForm::deserialize(deserializer)? {
            StreamForm::Text(text) => Ok(Self(text.into_owned().into_bytes())),
            StreamForm::Encoded { base64 } => BASE64_STANDARD
                .decode(base64)
                .map(Self)
                .map_err(serde::de::Error::custom),
        }
    }
}
