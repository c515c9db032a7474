//! What to paste into each MCP host. Hosts start servers in any folder, so every path is absolute.

use std::error::Error;
use std::path::{self, Path};
use std::{env, iter};

use serde_json::json;

pub(super) fn instructions(
    allowlist: &Path,
    state_dir: Option<&Path>,
) -> Result<String, Box<dyn Error>> {
    let (program, state_dir) = (
        env::current_exe()?,
        state_dir.map(path::absolute).transpose()?,
    );
    let command = text_of(&program)?;
    let mut args = vec!["serve", "--allowlist", text_of(allowlist)?];
    if let Some(folder) = &state_dir {
        args.extend(["--state-dir", text_of(folder)?]);
    }
    let shell_line = shlex::try_join(iter::once(command).chain(args.iter().copied()))?;
    let desktop = json!({"mcpServers": {"toolbound": {"command": command, "args": args}}});
    let vs_code =
        json!({"servers": {"toolbound": {"type": "stdio", "command": command, "args": args}}});
    let (command, args) = (json!(command), json!(args));
    Ok(format!(
        "Read the allowlist, then connect your host.

Claude Code: run this in the project
  claude mcp add toolbound -- {shell_line}

Claude Desktop (claude_desktop_config.json) and Cursor (.cursor/mcp.json)
  {desktop}

VS Code (.vscode/mcp.json)
  {vs_code}

Codex (~/.codex/config.toml)
  [mcp_servers.toolbound]
  command = {command}
  args = {args}"
    ))
}

pub(super) fn text_of(path: &Path) -> Result<&str, String> {
    path.to_str()
        .ok_or_else(|| format!("{path:?} is not UTF-8, so no settings file can name it; rename it"))
}
