//! A row that may run.

use std::path::Path;

use limits_core::Overrides;
use limits_core::internal::quote;

use crate::built_in::{self, FileTool, is_built_in};
use crate::fields::{Fields, words};
use crate::lines::Line;
use crate::network::Network;
use crate::options::{self, ArgsMode, Options, RowLane};
use crate::param::{ARGS, Param, ParamType, STDIN};
use crate::placeholder::Placeholder;
use crate::problem::{Problem, SpannedProblem};
use crate::template::{self, Argument, Piece};
use crate::{Allowlist, settings};

/// The options that mean something only inside a sandbox.
pub(crate) const GRANTS: [&str; 5] = ["read", "write", "net", "listen", "git"];

/// A `GREEN` row without faults. It borrows its text from the [`Allowlist`].
#[derive(Debug, Clone)]
pub struct Row<'a> {
    pub(crate) allowlist: &'a Allowlist<'a>,
    pub(crate) line: Line<'a>,
    pub(crate) fields: Fields<'a>,
    pub(crate) options: Options<'a>,
    pub(crate) placeholders: Vec<Param<'a>>,
}

impl<'a> Row<'a> {
    /// Reads a line whatever its status. The error has every fault, from left to right.
    pub(crate) fn read(
        allowlist: &'a Allowlist<'a>,
        line: Line<'a>,
    ) -> Result<Self, Vec<SpannedProblem<'a>>> {
        let fields = Fields::read(&line, allowlist.max_row_size).map_err(|fault| vec![fault])?;
        let mut faults: Vec<_> = fields.faults().collect();
        let options = Options::read(fields.options, &mut faults);
        let quoted = options.args == Some(ArgsMode::Quoted);
        let file_tool = FileTool::named(fields.program);
        let placeholders = match file_tool {
            Some(tool) => tool.params(),
            None => {
                let mut params = template::params(argument_field(&fields), quoted, &mut faults);
                settings::add_params(&options, &mut params, &mut faults);
                params
            }
        };
        let row = Self {
            allowlist,
            line,
            fields,
            options,
            placeholders,
        };
        if is_built_in(fields.program) {
            faults.extend(built_in::faults(&row));
        } else if !fields.program.starts_with(built_in::PREFIX) {
            faults.extend(row.args_fault());
        }
        if row.sandbox() == Some(false) {
            faults.extend(row.grant_without_sandbox());
        }
        faults.sort_by_key(|fault| fault.at.as_ptr());
        if faults.is_empty() {
            Ok(row)
        } else {
            Err(faults)
        }
    }

    fn args_fault(&self) -> Option<SpannedProblem<'a>> {
        let Fields {
            pinned, options, ..
        } = self.fields;
        let (cause, remedy) = match self.options.args {
            None | Some(ArgsMode::Quoted) if pinned.is_empty() && !options.is_empty() => (
                "the arguments field is empty, and a stray tab may have emptied it",
                "remove the extra tab, or add `args=any` or `args=none` to the options",
            ),
            Some(ArgsMode::Any) if !pinned.is_empty() => (
                "`args=any` contradicts the pinned arguments",
                "empty the fourth field, or drop the option and end the field with `{rest:any...}`",
            ),
            Some(ArgsMode::None) if words(pinned).next().is_some() => (
                "`args=none` contradicts the pinned arguments",
                "drop the option; a pinned row ignores the caller's `args` already",
            ),
            _ => return None,
        };
        Some(Problem::new(cause, remedy).at(self.option_text("args")))
    }

    /// The fault for one of the [`GRANTS`] on a row without a sandbox, which only looks confined.
    /// `launcher=on` is such a fault too.
    pub(crate) fn grant_without_sandbox(&self) -> Option<SpannedProblem<'a>> {
        if self.options.launcher {
            let cause = "`launcher=on` is for a sandboxed row, and this one would run a caller's code unconfined";
            let problem = Problem::new(cause, "set `sandbox=on`, or remove it");
            return Some(problem.at(self.option_text("launcher")));
        }
        let grant = options::find(self.fields.options, &GRANTS)?;
        let cause = format!(
            "{} confines nothing, since this row has no sandbox",
            quote(grant)
        );
        Some(Problem::new(cause, "set `sandbox=on`, or remove it").at(grant))
    }

    /// The first part of the row that a program which only spawns its argv would not honour.
    pub(crate) fn part_for_runtime(&self) -> Option<&'a str> {
        let key = if is_built_in(self.fields.program) {
            return Some(self.fields.program);
        } else if self.options.approve.is_some() {
            "approve"
        } else if self.options.interactive.is_some() {
            "interactive"
        } else if !self.options.set.is_empty() {
            "set"
        } else if self.options.writes_repository {
            "git"
        } else {
            return None;
        };
        Some(self.option_text(key))
    }

    /// Where the option `key` is written, or else all of the options.
    pub(crate) fn option_text(&self, key: &str) -> &'a str {
        options::find(self.fields.options, &[key]).unwrap_or(self.fields.options)
    }

    pub(crate) fn arguments(&self) -> Vec<Argument<'a>> {
        let quoted = self.options.args == Some(ArgsMode::Quoted);
        template::split(argument_field(&self.fields), quoted, &mut Vec::new())
    }

    /// The tool's name.
    pub fn name(&self) -> &'a str {
        self.fields.name
    }

    /// The row's line in the file, counted from 1.
    pub fn line(&self) -> usize {
        self.line.number
    }

    /// The absolute path of the program, with its links unresolved.
    pub fn program(&self) -> &'a Path {
        Path::new(self.fields.program)
    }

    /// Whether the caller chooses the arguments, through `args`.
    pub fn takes_args(&self) -> bool {
        self.fields.pinned.is_empty()
            && self.options.args != Some(ArgsMode::None)
            && !is_built_in(self.fields.program)
    }

    /// What a caller may give: each placeholder once, then `args` and `stdin` if the row takes them.
    pub fn params(&self) -> impl Iterator<Item = &Param<'a>> {
        let args = if self.takes_args() { Some(&ARGS) } else { None };
        let stdin = if self.options.stdin {
            Some(&STDIN)
        } else {
            None
        };
        self.placeholders.iter().chain(args).chain(stdin)
    }

    /// The command on one line, such as `grep -rn [-m <most?>] --regexp=<pattern> -- <path=.>`.
    pub fn usage(&self) -> String {
        let program = self.fields.program.rsplit('/').next().unwrap_or_default();
        let mut usage = vec![program.to_owned()];
        usage.extend(self.arguments().iter().map(argument_usage));
        if self.takes_args() {
            usage.push(format!("[{ARGS}]"));
        }
        usage.join(" ")
    }

    /// The row's `timeout` and `max_output`.
    pub fn overrides(&self) -> &Overrides {
        &self.options.overrides
    }

    /// Where a server runs its calls.
    pub fn lane(&self) -> RowLane {
        self.options.lane
    }

    /// The exit codes that count as success: `ok=`, or else 0 alone.
    pub fn ok_codes(&self) -> &[i32] {
        self.options.ok.as_deref().unwrap_or(&[0])
    }

    /// The variables of `env=`. One without a value is passed on from Toolbound's environment.
    pub fn env(&self) -> &[(&'a str, Option<&'a str>)] {
        &self.options.env
    }

    /// The variables of `secret=`, to be passed on and masked in all output.
    pub fn secrets(&self) -> &[&'a str] {
        &self.options.secrets
    }

    /// The cap in bytes on the data size of each process.
    pub fn memory(&self) -> Option<u64> {
        self.options.memory
    }

    /// The digest that the program must have.
    pub fn sha256(&self) -> Option<[u8; 32]> {
        self.options.sha256
    }

    /// What `sandbox=` says, if the row has it. [`Row::is_sandboxed`] applies the default.
    pub fn sandbox(&self) -> Option<bool> {
        self.options.sandbox
    }

    /// What the sandbox may reach.
    pub fn network(&self) -> &Network {
        &self.options.net
    }

    /// The ports of `listen=`, on which a person can reach the tool from the machine's loopback.
    pub fn listen_ports(&self) -> &[u16] {
        &self.options.listen
    }
}

/// The row's line, as it is written.
pub fn row_text<'a>(row: &Row<'a>) -> &'a str {
    row.line.text()
}

fn argument_field<'a>(fields: &Fields<'a>) -> &'a str {
    match fields.program {
        built_in::GIT_COMMIT => built_in::GIT_COMMIT_ARGUMENTS,
        _ => fields.pinned,
    }
}

fn argument_usage(argument: &Argument<'_>) -> String {
    let mut text = String::new();
    for piece in &argument.pieces {
        match piece {
            Piece::Literal(literal) => text.push_str(literal),
            Piece::Placeholder(Placeholder { flag, param, .. }) => match (&param.kind, flag) {
                (ParamType::Flag(flag), _) => return format!("[{flag} if {}]", param.name),
                (_, Some(flag)) => text = format!("{flag} {param}"),
                (_, None) => text.push_str(&param.to_string()),
            },
        }
    }
    let has_space = |piece: &Piece<'_>| matches!(piece, Piece::Literal(text) if text.contains(' '));
    if text.is_empty() || argument.pieces.iter().any(has_space) {
        text = format!("'{text}'");
    }
    if argument
        .placeholders()
        .any(|placeholder| placeholder.param.may_be_absent())
    {
        text = format!("[{text}]");
    }
    text
}
