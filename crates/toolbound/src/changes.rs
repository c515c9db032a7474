//! `toolbound changes` and `toolbound undo`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use clap::Args;
use limits_core::internal::fixed::changes::PATHS_IN_A_TABLE;
use serde_json::{Value, json};
use toolbound_runtime::Runtime;
use toolbound_runtime::internal::{Operator, UndoOrder, escape_controls};

use crate::{Outcome, foreground, terminal};

/// List what calls have changed in the workspace, oldest first, or show one change's diff
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  toolbound changes --last 20\n  toolbound changes chg_5f0c2a81d3e94b7a60c1f2d4"
)]
pub(crate) struct Changes {
    /// Show the diff of this change
    id: Option<String>,
    /// List only the latest COUNT
    #[arg(short = 'n', long, value_name = "COUNT", conflicts_with = "id")]
    last: Option<usize>,
    /// Print JSON with every field
    #[arg(long)]
    json: bool,
}

impl Changes {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let operator = Operator::of(runtime);
        match &self.id {
            Some(id) if self.json => {
                let mut diff = Vec::new();
                let mut change = json!(operator.diff(id, &mut diff)?);
                change["diff"] = String::from_utf8_lossy(&diff).into();
                terminal::json(&change)
            }
            Some(id) => {
                let mut out: Box<dyn Write> = if io::stdout().is_terminal() {
                    Box::new(ForTerminal::default())
                } else {
                    Box::new(BufWriter::new(io::stdout().lock()))
                };
                operator.diff(id, &mut out)?;
                out.flush()?;
                Ok(terminal::success_if(true))
            }
            None => {
                let changes = operator.changes(self.last.unwrap_or(usize::MAX))?;
                if changes.is_empty() && !operator.records_changes() {
                    terminal::note(
                        "changes are recorded only with `undo = \"on\"` in toolbound.toml",
                    );
                }
                if self.json {
                    return terminal::json(&changes);
                }
                let rows = changes.iter().map(|change| row(&json!(change)));
                terminal::table(&["CHANGE", "TIME", "WHO", "TOOL", "STATE", "PATHS"], rows)
            }
        }
    }
}

fn row(change: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut cells =
        Vec::from(["change_id", "time", "who", "tool"].map(|field| text(&change[field])));
    let mut states = ["undone", "half_undone", "interrupted"].into_iter();
    cells.push(match states.find(|&state| change[state] == true) {
        Some(state) => state.replace('_', " "),
        None if change["undoes"].is_string() => "an undo".to_owned(),
        None => "-".to_owned(),
    });
    let listed = change["changes"].as_array().map_or(&[][..], Vec::as_slice);
    let mut paths = Vec::new();
    for changed in listed.iter().take(PATHS_IN_A_TABLE) {
        paths.push(format!(
            "{} {}",
            text(&changed["change"]),
            text(&changed["path"])
        ));
    }
    let total = change["total_changes"]
        .as_u64()
        .unwrap_or(listed.len() as u64);
    if let more @ 1.. = total - paths.len() as u64 {
        paths.push(format!("and {more} more"));
    }
    cells.push(paths.join(", "));
    cells
}

/// Shows a diff in colour. A tool wrote its text, so control characters are made visible.
#[derive(Default)]
struct ForTerminal {
    line: Vec<u8>,
}

impl Write for ForTerminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if let Some(line) = self.line.strip_suffix(b"\n") {
                let style = match line {
                    [b'+', ..] => AnsiColor::Green.on_default(),
                    [b'-', ..] => AnsiColor::Red.on_default(),
                    [b'@', ..] => AnsiColor::Cyan.on_default(),
                    [b' ', ..] => Style::new(),
                    _ => Style::new().bold(),
                };
                let line = String::from_utf8_lossy(line);
                let shown = Vec::from_iter(line.split('\t').map(escape_controls)).join("\t");
                writeln!(anstream::stdout(), "{style}{shown}{style:#}")?;
                self.line.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Take back what a call changed in the workspace
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  toolbound undo\n  toolbound undo chg_5f0c2a81d3e94b7a60c1f2d4 --except Cargo.lock"
)]
pub(crate) struct Undo {
    /// The change [default: the latest that is neither an undo nor undone]
    id: Option<String>,
    /// Leave this file or folder as it is. Give its path from the workspace
    #[arg(long, value_name = "PATH")]
    except: Vec<PathBuf>,
    /// Also restore paths that have changed since. Undoing the undo brings them back
    #[arg(long)]
    force: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Undo {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let order = UndoOrder {
            id: self.id.as_deref(),
            except: &self.except,
            force: self.force,
        };
        let cancel = foreground::cancel_on_signal()?;
        let result = Operator::of(runtime).undo(&order, &cancel);
        foreground::show(&result, self.json)?;
        Ok(terminal::success_if(result.is_ok()))
    }
}
