//! What to paste into each MCP host.
//!
//! Hosts start a server in any folder and with only part of the user's environment, so each line
//! names the policy and the state folder by absolute paths. Hosts also cut long results, which can
//! drop a result's ending and its `output_id`, so each line has limits that make Toolbound cut first.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;

use limits_core::Key;
use limits_core::internal::fixed::command::{
    CLAUDE_FAILURE_SIZE, CLAUDE_RESULT_SIZE, CODEX_RESULT_SIZE, CURSOR_RESULT_SIZE,
    GEMINI_RESULT_SIZE, VS_CODE_RESULT_SIZE,
};
use limits_core::internal::key;
use serde_json::{Value, json};

/// These say where the user's git settings are, which the rows that run git follow.
const GIT_SETTINGS_VARIABLES: [&str; 2] = ["GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"];

/// The command that serves one project.
pub(super) struct ServeCommand {
    program: String,
    args: Vec<String>,
}

impl ServeCommand {
    /// The paths must be absolute.
    pub(super) fn new(
        program: &Path,
        allowlist: &Path,
        state_folder: &Path,
    ) -> Result<Self, String> {
        let (allowlist, state_folder) = (text_of(allowlist)?, text_of(state_folder)?);
        let args = [
            "serve",
            "--allowlist",
            allowlist,
            "--state-dir",
            state_folder,
        ];
        Ok(Self {
            program: text_of(program)?.to_owned(),
            args: args.map(str::to_owned).into(),
        })
    }

    /// The lines for every host. `variables` are those that the rows take from the environment.
    pub(super) fn instructions(
        &self,
        variables: &BTreeSet<String>,
    ) -> Result<String, shlex::QuoteError> {
        let program = shlex::try_quote(&self.program)?;
        let mut claude_args = self.args_within(CLAUDE_RESULT_SIZE);
        claude_args.extend(limit_flag(key::max_failure_size, CLAUDE_FAILURE_SIZE));
        let claude_code = shell_words(&claude_args)?;
        let claude_desktop = json!({"mcpServers": {"toolbound": self.entry(claude_args)}});
        let codex = self.codex_table(variables);
        let gemini = shell_words(&self.gemini_words(variables))?;
        let cursor = self.entry(self.args_within(CURSOR_RESULT_SIZE));
        let cursor = json!({"mcpServers": {"toolbound": cursor}});
        let mut vs_code = self.entry(self.args_within(VS_CODE_RESULT_SIZE));
        vs_code["type"] = json!("stdio");
        let vs_code = json!({"servers": {"toolbound": vs_code}});

        Ok(format!(
            "Read the allowlist, then connect your host.

Claude Code: run this in the project
  claude mcp add toolbound -- {program} {claude_code}

Claude Desktop: add this to claude_desktop_config.json
  {claude_desktop}

Codex: add this to .codex/config.toml in the project, and trust the project when Codex asks
  [mcp_servers.toolbound]
  {codex}

Gemini CLI: trust the project in Gemini CLI, then run this in it
  gemini mcp add toolbound {program} {gemini}

Cursor: add this to .cursor/mcp.json in the project
  {cursor}

VS Code: add this to .vscode/mcp.json in the project
  {vs_code}"
        ))
    }

    /// Codex gives a server only a few usual variables, and those that `env_vars` names.
    fn codex_table(&self, variables: &BTreeSet<String>) -> String {
        let mut variables = variables.clone();
        for name in GIT_SETTINGS_VARIABLES {
            if env::var_os(name).is_some() {
                variables.insert(name.to_owned());
            }
        }
        let args = self.args_within(CODEX_RESULT_SIZE);
        let mut table = format!(
            "command = {}\n  args = {}",
            json!(self.program),
            json!(args)
        );
        if !variables.is_empty() {
            table += &format!("\n  env_vars = {}", json!(variables));
        }
        table
    }

    /// Gemini CLI withholds a variable whose name looks like a secret's, unless `--env` names it.
    fn gemini_words(&self, variables: &BTreeSet<String>) -> Vec<String> {
        let mut words = Vec::new();
        for name in variables {
            words.extend(["--env".to_owned(), format!("{name}=${name}")]);
        }
        words.push("--".to_owned());
        words.extend(self.args_within(GEMINI_RESULT_SIZE));
        words
    }

    fn args_within(&self, result_size: usize) -> Vec<String> {
        let mut args = self.args.clone();
        args.extend(limit_flag(key::max_result_size, result_size));
        args
    }

    fn entry(&self, args: Vec<String>) -> Value {
        json!({"command": self.program, "args": args})
    }
}

fn limit_flag(key: Key, bytes: usize) -> [String; 2] {
    ["--limit".to_owned(), format!("{key}={bytes}")]
}

fn shell_words(words: &[String]) -> Result<String, shlex::QuoteError> {
    shlex::try_join(words.iter().map(String::as_str))
}

pub(super) fn text_of(path: &Path) -> Result<&str, String> {
    path.to_str()
        .ok_or_else(|| format!("{path:?} is not UTF-8, so no settings file can name it; rename it"))
}
