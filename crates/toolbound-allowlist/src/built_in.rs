//! Rows whose program is built into Toolbound: a file tool such as `builtin:read`, or
//! `builtin:git_commit`.
//!
//! Such a row has fixed parameters and no argv. [`Allowlist::lookup`](crate::Allowlist::lookup)
//! answers `Blocked` for it, since a program that knows nothing of these rows would try to start
//! the name. The runtime asks through `verdict_for_runtime` instead.

use limits_core::internal::{nearest, quote};

use crate::fields::words;
use crate::options::{is_key, key_of};
use crate::param::{Param, ParamType, Presence};
use crate::problem::{Problem, SpannedProblem};
use crate::value::Scalar;
use crate::{Refusal, Row, Value};

pub(crate) const PREFIX: &str = "builtin:";

pub(crate) const GIT_COMMIT: &str = "builtin:git_commit";

/// The fourth field that `builtin:git_commit` is taken to have.
pub(crate) const GIT_COMMIT_ARGUMENTS: &str = "--message={message:text} -- {paths:path...}";

/// The options that mean something for a built-in tool.
const OPTIONS: [&str; 13] = [
    "timeout",
    "max_output",
    "max_disk_write",
    "lane",
    "ok",
    "read",
    "write",
    "hide",
    "protect",
    "reveal",
    "unprotect",
    "undo",
    "approve",
];
/// These say what is so anyway.
const NEEDLESS_OPTIONS: [&str; 2] = ["sandbox=on", "args=none"];

/// What follows `builtin:` in a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FileTool {
    Read,
    List,
    Search,
    Edit,
    Write,
    Move,
    Delete,
    Undo,
}

const NAMES: [(&str, FileTool); 8] = [
    ("builtin:read", FileTool::Read),
    ("builtin:list", FileTool::List),
    ("builtin:search", FileTool::Search),
    ("builtin:edit", FileTool::Edit),
    ("builtin:write", FileTool::Write),
    ("builtin:move", FileTool::Move),
    ("builtin:delete", FileTool::Delete),
    ("builtin:undo", FileTool::Undo),
];

impl FileTool {
    /// The tool that `row` names, if it names one.
    pub fn of(row: &Row<'_>) -> Option<Self> {
        Self::named(row.fields.program)
    }

    pub(crate) fn named(program: &str) -> Option<Self> {
        let (_, tool) = NAMES.iter().find(|(name, _)| *name == program)?;
        Some(*tool)
    }

    /// Whether it changes files.
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::List | Self::Search)
    }

    pub(crate) fn params(self) -> Vec<Param<'static>> {
        use Presence::{Default, Optional, Required};
        let param = |name, kind, presence| Param {
            name,
            kind,
            presence,
        };
        let path = |name, presence| param(name, ParamType::Path, presence);
        let text = |name, presence| param(name, ParamType::Any, presence);
        let flag = |name| param(name, ParamType::Flag(""), Optional);
        let count = |name, least, presence| {
            let (min, max) = (Some(least), None);
            param(name, ParamType::Int { min, max }, presence)
        };
        match self {
            Self::Read => vec![
                path("file", Required),
                count("from", 1, Default("1")),
                count("more", 0, Default("199")),
                flag("numbers"),
            ],
            Self::List => vec![
                path("folder", Default(".")),
                text("glob", Optional),
                count("depth", 1, Optional),
            ],
            Self::Search => vec![
                text("pattern", Required),
                path("path", Default(".")),
                flag("ignore_case"),
                flag("literal"),
                text("glob", Optional),
                count("context", 0, Optional),
                flag("files_only"),
            ],
            Self::Edit => vec![
                path("file", Required),
                text("old", Required),
                text("new", Required),
                flag("all"),
            ],
            Self::Write => vec![path("file", Required), text("text", Required)],
            Self::Move => vec![path("path", Required), path("to", Required)],
            Self::Delete => vec![path("path", Required), flag("recursive")],
            Self::Undo => vec![text("change_id", Optional)],
        }
    }
}

/// The values that a caller has given a file tool, each as its parameter's type, in the order of
/// the parameters. Defaults are not filled in, and paths are not looked at.
///
/// # Errors
/// If a value is unknown, missing or of the wrong type.
pub fn bind_file_tool<'r, 'v>(
    row: &Row<'r>,
    values: &[(&str, Value<'v>)],
) -> Result<Vec<(&'r str, Value<'v>)>, Refusal> {
    row.check_names(values)?;
    let mut bound = Vec::new();
    for param in row.params() {
        let refuse = |problem| Refusal::of_value(param.name, problem);
        let given = values.iter().find(|(name, _)| *name == param.name);
        let given = given.map_or(&Value::Null, |(_, value)| value);
        let accepted = match given {
            Value::Null if param.is_required() => {
                let remedy = format!("give {}", param.kind.wants());
                return Err(refuse(Problem::new("is missing", remedy)));
            }
            _ if given.is_empty() && !param.is_required() => continue,
            // This text reaches no argv, so it may hold a NUL.
            Value::Text(text) if param.kind == ParamType::Any => Scalar::Text(text),
            _ => param.kind.accept(given).map_err(refuse)?,
        };
        let value = match accepted {
            Scalar::Text(text) => Value::Text(text),
            Scalar::Int(number) => Value::Int(number),
            Scalar::Bool(on) => Value::Bool(on),
        };
        bound.push((param.name, value));
    }
    Ok(bound)
}

pub(crate) fn is_built_in(program: &str) -> bool {
    program == GIT_COMMIT || FileTool::named(program).is_some()
}

/// Whether `row` names `builtin:git_commit`.
pub fn is_git_commit(row: &Row<'_>) -> bool {
    row.fields.program == GIT_COMMIT
}

/// The fault of a program that starts with [`PREFIX`], if it names no tool.
pub(crate) fn name_fault(program: &str) -> Option<Problem> {
    if is_built_in(program) {
        return None;
    }
    let names = NAMES.iter().map(|(name, _)| *name).chain([GIT_COMMIT]);
    let short_names = Vec::from_iter(names.map(|name| &name[PREFIX.len()..]));
    let remedy = match nearest(&program[PREFIX.len()..], short_names.iter().copied()) {
        Some(near) => format!("did you mean `{PREFIX}{near}`?"),
        None => format!("the built-in ones are {}", short_names.join(", ")),
    };
    Some(Problem::new(
        format!("{} is not a built-in tool", quote(program)),
        remedy,
    ))
}

/// What a built-in tool's row has that only a program's can have.
pub(crate) fn faults<'a>(row: &Row<'a>) -> Vec<SpannedProblem<'a>> {
    let mut faults = Vec::new();
    let pinned = row.fields.pinned.trim_matches(' ');
    if !pinned.is_empty() {
        let problem = Problem::new(
            "a built-in tool takes no arguments",
            "leave the fourth field empty, with two tabs between the status and the options",
        );
        faults.push(problem.at(pinned));
    }
    for word in words(row.fields.options) {
        let is_needless = NEEDLESS_OPTIONS.contains(&word);
        if is_key(key_of(word)) && !OPTIONS.contains(&key_of(word)) && !is_needless {
            let cause = format!(
                "{} means nothing for a built-in tool, which is always confined in its own way",
                quote(key_of(word))
            );
            faults.push(Problem::new(cause, "remove it").at(word));
        }
    }
    faults
}

/// The warning for a tool that could never do its work.
pub(crate) fn lacking_write<'a>(row: &Row<'a>) -> Option<SpannedProblem<'a>> {
    if !FileTool::of(row)?.writes() || !row.options.write.is_empty() {
        return None;
    }
    let problem = Problem::new("this tool has no folder to write in", "add `write=.`");
    Some(problem.at(row.fields.program))
}
