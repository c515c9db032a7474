//! The flags that choose among the records of `toolbound audit`.

use clap::Args;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use serde_json::Value;
use toolbound_runtime::Status;
use toolbound_runtime::internal::{parse_duration, timestamp_before};

#[derive(Debug, Args)]
pub(crate) struct AuditFilter {
    /// Show only the calls of this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Show only the calls of this token's id, or of the holder with this name
    #[arg(long, value_name = "ID|NAME")]
    who: Option<String>,
    /// Show only the calls with this status, such as refused or timed_out
    #[arg(long, value_parser = status)]
    status: Option<String>,
    /// Show only what was recorded within this time, such as 30m or 7d
    #[arg(long, value_name = "TIME", value_parser = earliest_time)]
    since: Option<String>,
}

impl AuditFilter {
    /// Whether the record in `line` passes every flag.
    pub(crate) fn admits(&self, line: &str) -> bool {
        let Self {
            tool,
            who,
            status,
            since,
        } = self;
        if [tool, who, status, since].into_iter().all(Option::is_none) {
            return true;
        }
        let record: Value = serde_json::from_str(line).unwrap_or_default();
        let has = |field: &str, wanted: &Option<String>| {
            wanted
                .as_deref()
                .is_none_or(|wanted| record[field] == wanted)
        };
        has("tool", tool)
            && (has("who", who) || has("name", who))
            && has("status", status)
            && record["time"].as_str() >= since.as_deref()
    }
}

fn status(text: &str) -> Result<String, String> {
    match Status::deserialize(StrDeserializer::<Error>::new(text)) {
        Ok(status) => Ok(status.to_string()),
        // The error lists the statuses, so no second list has to be kept in step with them.
        Err(error) => Err(match error.to_string().rsplit_once("expected ") {
            Some((_, statuses)) => format!("there is no such status; give {statuses}"),
            None => error.to_string(),
        }),
    }
}

fn earliest_time(text: &str) -> Result<String, String> {
    Ok(timestamp_before(parse_duration(text)?))
}
