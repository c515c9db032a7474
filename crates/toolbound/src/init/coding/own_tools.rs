//! How to switch off a host's own shell and file tools, which no policy of Toolbound's binds.
//!
//! The tools that only read go too, since they would show the model what the policy hides.
//! `cargo xtask ci hosts` applies the settings of Claude Code, Codex and Gemini CLI as printed.

pub(in crate::init) const HOW_TO_SWITCH_OFF: &str = r#"Then switch off the host's own shell and file tools, which this policy does not bind.

Claude Code, also in Claude Desktop: add this to .claude/settings.local.json in the project
  {"permissions":{"deny":["Bash","PowerShell","Monitor","Read","Glob","Grep","LSP","Edit","Write","NotebookEdit","EnterWorktree","ExitWorktree"]}}

Codex: add this to .codex/config.toml in the project, above its first table. apply_patch stays, but cannot read your files and must ask to write
  default_permissions = "toolbound"
  [permissions.toolbound.filesystem]
  ":minimal" = "read"
  ":workspace_roots" = { "AGENTS.md" = "read" }
  [features]
  shell_tool = false
  view_image = false

Gemini CLI: add this to .gemini/settings.json in the project
  {"tools":{"exclude":["run_shell_command","list_background_processes","read_background_output","read_file","read_many_files","list_directory","glob","grep_search","replace","write_file"]}}

Cursor (not tested): add this to .cursor/hooks.json in the project. The tools stay, but their calls are refused
  {"version":1,"hooks":{"preToolUse":[{"matcher":"^(Shell|Read|Grep|Write|Delete)$","command":"echo Use the tools of Toolbound. >&2; exit 2","failClosed":true}]}}

VS Code (not tested): run "Chat: New Custom Agent", save this in your user profile, and choose that agent in the chat
  ---
  tools: ["toolbound/*"]
  ---"#;
