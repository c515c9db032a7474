//! `toolbound token`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};
use toolbound_runtime::Runtime;
use toolbound_runtime::internal::{Operator, TokenOrder, TokenSummary, parse_duration, quote};

use crate::{Outcome, terminal};

/// Issue, list or revoke the tokens that `serve --http` asks for
#[derive(Debug, Subcommand)]
pub(crate) enum Token {
    /// Print a new token. It never widens the allowlist
    #[command(after_help = "Example:\n  toolbound token issue --tools search,run_script --ttl 8h")]
    Issue {
        /// The tools that it covers; run_script is one
        #[arg(long, required = true, value_name = "A,B", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
        tools: Vec<String>,
        /// How long it works, such as 30m or 7d [default: the limit token_ttl]
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        ttl: Option<Duration>,
        /// Its holder, as `token list` and the audit log will show
        #[arg(long)]
        name: Option<String>,
        /// Make this folder inside the workspace its whole workspace. It can then call only sandboxed rows and file tools
        #[arg(id = "token_folder", long = "folder", value_name = "DIR", value_parser = crate::path_flag::parser())]
        folder: Option<PathBuf>,
    },
    /// Show what each issued token grants, and whether it still works. Tokens themselves are not kept
    #[command(after_help = "Example:\n  toolbound token list --json")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Stop a token from working, at once and on every server that shares the state folder or the store
    #[command(after_help = "Example:\n  toolbound token revoke tok_5f0c2a9e41b7d83c6a1e90f4")]
    Revoke {
        /// The token, or its id from `token issue` or the audit log
        token_or_id: String,
        /// Also end its running calls and its jobs
        #[arg(long)]
        now: bool,
    },
}

impl Token {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let operator = Operator::of(runtime);
        match self {
            Self::Issue {
                tools,
                ttl,
                name,
                folder,
            } => {
                let names = tools.iter().map(|name| name.trim());
                let served = operator.served_names();
                for name in names.clone() {
                    if !served.iter().any(|served| served == name) {
                        terminal::warning(format!(
                            "{} is not a runnable tool here; the token names it anyway",
                            quote(name)
                        ));
                    }
                }
                let (token, grant) = operator.issue_token_as(TokenOrder {
                    tools: names.map(str::to_owned).collect(),
                    ttl: ttl.unwrap_or(runtime.limits().token_ttl()),
                    name,
                    folder,
                })?;
                writeln!(io::stdout(), "{token}")?;
                terminal::note(format!(
                    "its id is {}, and it expires at {}",
                    grant.id(),
                    grant.expires()
                ));
            }
            Self::List { json: true } => return terminal::json(&operator.tokens()?),
            Self::List { json: false } => return show(&operator.tokens()?),
            Self::Revoke { token_or_id, now } => {
                let id = if now {
                    operator.revoke_token_now(&token_or_id)?
                } else {
                    operator.revoke_token(&token_or_id)?
                };
                writeln!(io::stdout(), "revoked {id}")?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn show(tokens: &[TokenSummary]) -> Outcome {
    let cell = |value: &Value| match value {
        Value::Array(tools) => Vec::from_iter(tools.iter().filter_map(Value::as_str)).join(","),
        other => other.as_str().unwrap_or("-").to_owned(),
    };
    let row = |token| {
        let token = json!(token);
        let fields = ["id", "name", "state", "expires", "folder", "tools"];
        fields.map(|field| cell(&token[field])).into()
    };
    let heads = ["ID", "NAME", "STATE", "EXPIRES", "FOLDER", "TOOLS"];
    terminal::table(&heads, tokens.iter().map(row))
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let ttl = parse_duration(text)?;
    if ttl.is_zero() {
        return Err("give a time above zero".to_owned());
    }
    Ok(ttl)
}
