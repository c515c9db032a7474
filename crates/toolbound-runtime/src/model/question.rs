//! What a person is shown before they approve a call.
//!
//! The caller chooses much of this text, and may want it misread. So each value stands in quotes on
//! lines of its own, with every character that could hide or move text written as an escape. A long
//! value is broken here, since a terminal would wrap it to wherever its writer had aimed.

use std::fmt;
use std::sync::Arc;

use limits_core::Cancel;
use limits_core::internal::fixed::runtime::QUESTION_COLUMNS;
use limits_core::internal::is_hidden;
use serde::{Deserialize, Serialize};

/// A call that waits for approval. It displays as all that a person needs in order to decide.
#[derive(Debug, Clone)]
pub struct Question {
    pub(crate) details: Arc<CallDetails>,
    pub(crate) settled: Cancel,
}

impl Question {
    /// The tool's name in the allowlist.
    pub fn tool(&self) -> &str {
        &self.details.tool
    }

    /// The program, then its arguments. Secrets are masked, and nothing is escaped.
    pub fn argv(&self) -> &[String] {
        &self.details.argv
    }

    /// Whether an answer is no longer wanted: the call has been cancelled, has waited too long or has
    /// been answered elsewhere.
    pub fn is_settled(&self) -> bool {
        self.settled.is_cancelled()
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Allow this call?\n\n{}", self.details)
    }
}

/// Exactly what a call would do. An approval holds only for equal details.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallDetails {
    pub(crate) tool: String,
    pub(crate) argv: Vec<String>,
    /// Each `NAME=value` of `set=`.
    pub(crate) variables: Vec<String>,
    pub(crate) stdin: String,
    pub(crate) folder: String,
    /// What the tool can reach, in words.
    pub(crate) rights: Vec<String>,
    pub(crate) operator_only: bool,
    /// Covers what is not shown: the rest of the row, and the bytes behind a mask.
    #[serde(skip)]
    pub(crate) digest: [u8; 32],
}

impl fmt::Display for CallDetails {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_value(f, "tool", &self.tool)?;
        let mut label = "program";
        for argument in &self.argv {
            write_value(f, label, argument)?;
            label = "argument";
        }
        for variable in &self.variables {
            write_value(f, "variable", variable)?;
        }
        if !self.stdin.is_empty() {
            write_value(f, "input", &self.stdin)?;
        }
        write_value(f, "folder", &self.folder)?;
        let mut label = "rights";
        for right in &self.rights {
            let shown = String::from_iter(right.chars().map(escape));
            writeln!(f, "    {label:9} {shown}")?;
            label = "";
        }
        Ok(())
    }
}

/// Four spaces make each line code for a host that reads the question as Markdown.
fn write_value(f: &mut fmt::Formatter<'_>, label: &str, value: &str) -> fmt::Result {
    write!(f, "    {label:9} \"")?;
    let mut width = 0;
    for character in value.chars() {
        let shown = escape(character);
        // A character outside ASCII may take two columns.
        let columns = if shown.is_ascii() { shown.len() } else { 2 };
        if width + columns > QUESTION_COLUMNS {
            write!(f, "\"\n    {:>9} \"", "+")?;
            width = 0;
        }
        f.write_str(&shown)?;
        width += columns;
        if character == '\n' {
            width = QUESTION_COLUMNS;
        }
    }
    writeln!(f, "\"")
}

fn escape(character: char) -> String {
    // These count as letters, and are drawn as nothing.
    let is_blank = matches!(
        character,
        '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}'
    );
    match character {
        '\'' => character.into(),
        _ if is_blank || is_hidden(character) => character.escape_default().collect(),
        _ => character.escape_debug().collect(),
    }
}

/// A question that the person at an MCP host may answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClientQuestion {
    /// Names this question in the client's reply. It cannot be guessed, and no result shows it.
    pub ticket: String,
    /// What to show.
    pub text: String,
    /// Whether no earlier answer has had it.
    pub is_new: bool,
    /// Cancelled once an answer is no longer wanted.
    #[serde(skip)]
    pub settled: Cancel,
}

/// What came back from an MCP host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClientReply {
    /// A person allowed the call.
    Yes,
    /// A person refused it.
    No,
    /// The host declined, cancelled or failed, perhaps without asking anyone.
    Unanswered,
}
