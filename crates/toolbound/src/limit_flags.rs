//! Flags that change limits. They only pass text on, so the command has no default of its own.

use clap::Args;
use toolbound_runtime::internal::Key;
use toolbound_runtime::{LimitError, Overrides};

use crate::cli::wrong_usage;

/// The limits of any call.
#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct CallLimits {
    /// Time for the call, such as 30s, 10m or unlimited
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    timeout: Option<String>,
    /// Characters of output to show
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true)]
    max_output: Option<String>,
    /// Any other limit of one call; `toolbound limits` lists them
    #[arg(long = "limit", value_name = "KEY=VALUE", value_parser = key_and_value)]
    others: Vec<(String, String)>,
}

/// The limits of a script.
#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct ScriptLimits {
    /// Units of work, or unlimited
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true)]
    max_steps: Option<String>,
    /// Depth of calls
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true)]
    max_frames: Option<String>,
    /// Memory, such as 64MiB
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    max_memory: Option<String>,
    #[command(flatten)]
    call: CallLimits,
}

/// The limits of a server. They take the place of those in `toolbound.toml`, so a row still wins.
#[derive(Debug, Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct ServerLimits {
    /// Characters of output to show, unless a row says otherwise
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true)]
    max_output: Option<String>,
    /// Any other limit; `toolbound limits` lists them
    #[arg(long = "limit", value_name = "KEY=VALUE", value_parser = key_and_value)]
    others: Vec<(String, String)>,
}

impl ServerLimits {
    pub(crate) fn overrides(&self) -> Overrides {
        let mut overrides = Overrides::new();
        for (key, value) in &self.others {
            overrides = checked("limit", overrides.set(key, value.as_str()));
        }
        set(overrides, ("max_output", &self.max_output))
    }
}

impl CallLimits {
    pub(crate) fn overrides(&self) -> Overrides {
        let mut overrides = Overrides::new();
        for (key, value) in &self.others {
            if key.parse().is_ok_and(|key: Key| !key.is_per_call()) {
                wrong_usage(format!(
                    "--limit: `{key}` is shared by all calls; set it in toolbound.toml"
                ));
            }
            overrides = checked("limit", overrides.set(key, value.as_str()));
        }
        if let Some(timeout) = &self.timeout {
            overrides = checked("timeout", overrides.timeout(timeout.as_str()));
        }
        set(overrides, ("max_output", &self.max_output))
    }
}

impl ScriptLimits {
    pub(crate) fn overrides(&self) -> Overrides {
        let flags = [
            ("max_steps", &self.max_steps),
            ("max_frames", &self.max_frames),
            ("max_memory", &self.max_memory),
        ];
        flags.into_iter().fold(self.call.overrides(), set)
    }
}

fn set(overrides: Overrides, (key, value): (&str, &Option<String>)) -> Overrides {
    match value {
        Some(value) => checked(&key.replace('_', "-"), overrides.set(key, value.as_str())),
        None => overrides,
    }
}

fn checked(flag: &str, overrides: Result<Overrides, LimitError>) -> Overrides {
    overrides.unwrap_or_else(|error| wrong_usage(format!("--{flag}: {error}")))
}

pub(crate) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("write key=value; a tool's own arguments go after `--`")?;
    Ok((key.to_owned(), value.to_owned()))
}
