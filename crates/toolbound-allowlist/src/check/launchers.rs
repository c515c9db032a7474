//! The warning for a row that lets a caller run a program or code of its choice.
//!
//! A launcher is a program that runs other programs or code, such as `sh`, `env` or `make`. This
//! module knows common ones by name, and its [`LauncherKind`] says which of a launcher's arguments
//! are code. A row gets the warning if a caller can fill such an argument, or can pass the launcher
//! any option. For a wrapper such as `env`, the wrapped command is examined in turn.
//!
//! An unknown program gets no warning, so a row without one is not thereby safe.

use std::path::Path;

use limits_core::internal::quote;

use crate::allowlist::verdict_for_runtime;
use crate::param::ParamType;
use crate::placeholder::Placeholder;
use crate::problem::{Problem, SpannedProblem};
use crate::resolve::resolve_or_keep;
use crate::template::{Argument, Piece};
use crate::{Allowlist, Row, Verdict, Workspace, settings};

/// The way in which a program runs other things. An operand is an argument that is no option.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LauncherKind {
    /// Its first operand is code, and what follows belongs to that code.
    Interpreter,
    /// Its first operand is code, and options may come anywhere.
    StreamEditor,
    /// Its first operand is a command, and what follows belongs to that command.
    Wrapper,
    /// Its first operand picks a subcommand, and some of those and their options run programs.
    Subcommands,
    /// Any operand may be code.
    Evaluator,
    /// Some of its options run programs.
    OptionsRunPrograms,
}

const PROGRAMS: [(LauncherKind, &str); 6] = [
    (
        LauncherKind::Interpreter,
        "sh ash bash csh dash fish ksh tcsh zsh pwsh python pypy node nodejs perl ruby php lua luajit tclsh expect java julia Rscript",
    ),
    (LauncherKind::StreamEditor, "sed awk gawk mawk nawk"),
    (
        LauncherKind::Wrapper,
        "env xargs busybox chroot doas flock ionice nice nohup npx nsenter setsid stdbuf strace sudo taskset time timeout unshare uvx",
    ),
    (
        LauncherKind::Subcommands,
        "git bun cargo deno docker go hg kubectl npm pip pnpm podman rustup uv yarn",
    ),
    (
        LauncherKind::Evaluator,
        "make gmake sqlite3 dc ed emacs ex gdb mysql nvim parallel psql ssh su vi vim watch",
    ),
    (
        LauncherKind::OptionsRunPrograms,
        "find cc clang cmake fd gcc less man pytest rg rsync scp sort split tar zip",
    ),
];
/// Flags after which an interpreter or editor takes code, wherever they stand.
const CODE_FLAGS: [&str; 8] = [
    "-c",
    "-e",
    "-f",
    "-m",
    "--eval",
    "--expression",
    "--file",
    "--source",
];

/// Variables that make many programs load or run what they name. A `*` stands for any ending.
const CODE_VARIABLES: &str = "BASH_ENV CARGO_* CC CFLAGS CXX CXXFLAGS EDITOR ENV GIT_* GOFLAGS HOME \
    JAVA_TOOL_OPTIONS LD LDFLAGS LD_* MAKEFLAGS NODE_OPTIONS NODE_PATH PAGER PATH PERL5LIB PERL5OPT \
    PYTEST_ADDOPTS PYTHONHOME PYTHONPATH PYTHONSTARTUP RUBYLIB RUBYOPT RUSTC* RUSTFLAGS SHELL npm_config_*";

/// A program that is known to run other things.
struct Launcher {
    name: &'static str,
    kind: LauncherKind,
}

pub(super) fn warning<'a>(
    row: &Row<'a>,
    arguments: &[Argument<'a>],
    workspace: &Workspace,
) -> Option<SpannedProblem<'a>> {
    if row.options.launcher {
        return None;
    }
    let mut warning = code_in_variable(row).or_else(|| code_in_program(row, arguments))?;
    if row.is_sandboxed(workspace) {
        let remedy = format!(
            "{}; if that is meant, add `launcher=on`",
            warning.problem.remedy
        );
        warning.problem.remedy = remedy;
    }
    Some(warning)
}

/// The warning that a tool could approve its own calls, and the line of the first row with `approve=`.
pub(super) fn approval_in_reach<'a>(
    allowlist: &'a Allowlist<'a>,
    workspace: &Workspace,
) -> Option<(usize, SpannedProblem<'a>)> {
    let rows = || {
        allowlist
            .entries()
            .filter_map(|entry| match verdict_for_runtime(&entry) {
                Verdict::Allowed(row) => Some(row),
                _ => None,
            })
    };
    let guarded = rows().find(|row| row.options.approve.is_some())?;
    let open = rows().find(|row| {
        !row.is_sandboxed(workspace) && warning(row, &row.arguments(), workspace).is_some()
    })?;
    let name = quote(open.name());
    let problem = Problem::new(
        format!(
            "{name} on line {} runs a caller's code without a sandbox, so a caller can approve its own calls through it",
            open.line()
        ),
        format!("give {name} `sandbox=on`, or pin what it runs"),
    );
    Some((guarded.line(), problem.at(guarded.option_text("approve"))))
}

fn code_in_variable<'a>(row: &Row<'a>) -> Option<SpannedProblem<'a>> {
    for &(name, value) in &row.options.set {
        let names_code = CODE_VARIABLES
            .split(' ')
            .any(|known| match known.strip_suffix('*') {
                Some(start) => name.starts_with(start),
                None => name == known,
            });
        let value = settings::read(value, &mut Vec::new());
        let is_risky = value
            .placeholders()
            .any(|placeholder| match &placeholder.param.kind {
                ParamType::Path | ParamType::Word => names_code,
                // Make expands every variable, and hands the result to a shell.
                kind => kind.is_free_text() && (names_code || row.program().ends_with("make")),
            });
        if is_risky {
            let cause = format!("through {}, a caller can choose code to run", quote(name));
            return Some(Problem::new(cause, "use `enum`, or set it with `env=`").at(name));
        }
    }
    None
}

fn code_in_program<'a>(row: &Row<'a>, arguments: &[Argument<'a>]) -> Option<SpannedProblem<'a>> {
    let launcher = Launcher::behind(row.program())?;
    if row.takes_args() {
        return Some(launcher.free_arguments().at(row.fields.program));
    }
    launcher.examine(row, arguments)
}

impl Launcher {
    /// The launcher that `program` is, or that it is a link to.
    fn behind(program: &Path) -> Option<Self> {
        if let Some(launcher) = Self::named(program) {
            return Some(launcher);
        }
        let target = Self::named(&resolve_or_keep(program).target)?;
        // A link to busybox or rustup acts by the link's name, not as the file that it leads to.
        if matches!(target.name, "busybox" | "rustup") {
            return None;
        }
        Some(target)
    }

    fn named(program: &Path) -> Option<Self> {
        let file = program.file_name()?.to_str()?;
        let unversioned = file.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
        PROGRAMS.iter().find_map(|&(kind, names)| {
            let name = names
                .split(' ')
                .find(|&name| name == file || name == unversioned)?;
            Some(Self { name, kind })
        })
    }

    fn examine<'a>(
        self,
        row: &Row<'a>,
        mut arguments: &[Argument<'a>],
    ) -> Option<SpannedProblem<'a>> {
        let mut launcher = self;
        loop {
            let operand = launcher.first_operand(arguments);
            let found = launcher
                .option_from_caller(arguments, operand)
                .or_else(|| launcher.code_from_caller(row, arguments, operand));
            if found.is_some() || launcher.kind != LauncherKind::Wrapper {
                return found;
            }
            let (command, rest) = arguments[operand..].split_first()?;
            launcher = Self::named(command.prefix().as_ref())?;
            arguments = rest;
        }
    }

    /// The position of the first argument that is no option or setting, or else the end.
    fn first_operand(&self, arguments: &[Argument<'_>]) -> usize {
        let is_operand = |position: &usize| {
            let argument = &arguments[*position];
            let text = argument.prefix();
            let is_setting = text.contains('=') || text.starts_with(|c: char| c.is_ascii_digit());
            let is_data = self.data_flags().contains(&&*flag_of(arguments, *position));
            !(text.starts_with('-')
                || is_data
                || (is_setting
                    && matches!(self.kind, LauncherKind::Wrapper | LauncherKind::Subcommands))
                || argument.placeholders().any(Placeholder::must_stand_alone))
        };
        (0..arguments.len())
            .find(is_operand)
            .unwrap_or(arguments.len())
    }

    fn option_from_caller<'a>(
        &self,
        arguments: &[Argument<'a>],
        operand: usize,
    ) -> Option<SpannedProblem<'a>> {
        let own = match self.kind {
            LauncherKind::Interpreter | LauncherKind::Wrapper => {
                arguments.get(..=operand).unwrap_or(arguments)
            }
            _ => arguments,
        };
        // find reads its expression even after `--`, and programs such as cargo pass on what follows.
        let dashes_end_options =
            self.name == "git" || (self.name != "find" && self.kind != LauncherKind::Subcommands);
        let mut options = own
            .iter()
            .take_while(|argument| !dashes_end_options || argument.source != "--");
        options.find_map(|argument| match argument.pieces.first()? {
            Piece::Placeholder(Placeholder {
                source,
                flag: None,
                param,
            }) if param.kind == ParamType::Any => Some(self.free_arguments().at(source)),
            _ => None,
        })
    }

    fn code_from_caller<'a>(
        &self,
        row: &Row<'a>,
        arguments: &[Argument<'a>],
        operand: usize,
    ) -> Option<SpannedProblem<'a>> {
        // sqlite3 takes its options with one dash or two.
        let is_pinned = |flag| {
            let mut sources = arguments.iter().map(|argument| argument.source);
            sources.any(|source| source == flag || source.strip_prefix('-') == Some(flag))
        };
        if self.safe_flag().is_some_and(is_pinned) {
            return None;
        }
        let is_code = |position: usize| match self.kind {
            LauncherKind::Evaluator => true,
            LauncherKind::OptionsRunPrograms => false,
            LauncherKind::Wrapper | LauncherKind::Subcommands => position == operand,
            // After a script's name, `-c` and the like are the script's own flags.
            LauncherKind::Interpreter if position > operand => false,
            LauncherKind::StreamEditor | LauncherKind::Interpreter => {
                position == operand || CODE_FLAGS.contains(&&*flag_of(arguments, position))
            }
        };
        let mut code = arguments
            .iter()
            .enumerate()
            .filter(|&(position, _)| is_code(position));
        if let Some(open) = code.find_map(|(_, argument)| self.open_value(argument)) {
            return Some(self.executes(open.param.name).at(open.source));
        }
        let reads_code = match self.kind {
            LauncherKind::Evaluator => self.name != "make",
            LauncherKind::Interpreter => operand == arguments.len(),
            _ => false,
        };
        if reads_code && row.options.stdin {
            return Some(self.executes("stdin").at(row.option_text("stdin")));
        }
        // With these, an interpreter goes on to read code after a script of the row's own.
        let stays_open = ["-i", "pdb"].into_iter().any(is_pinned);
        if row.options.interactive.is_some()
            && (reads_code || (stays_open && self.kind == LauncherKind::Interpreter))
        {
            let cause = format!("{} executes what a caller sends it", quote(self.name));
            let problem = Problem::new(cause, "confine it with a sandbox");
            return Some(problem.at(row.option_text("interactive")));
        }
        None
    }

    /// A placeholder in `argument` that leaves the caller room to write code or to name it.
    fn open_value<'r, 'a>(&self, argument: &'r Argument<'a>) -> Option<&'r Placeholder<'a>> {
        argument
            .placeholders()
            .find(|placeholder| match placeholder.param.kind {
                ParamType::Text | ParamType::Any => true,
                // A file may be named `a=$(shell b)`, which make evaluates.
                ParamType::Path => {
                    self.kind != LauncherKind::Evaluator || self.name.ends_with("make")
                }
                ParamType::Word => {
                    self.kind != LauncherKind::Evaluator && argument.prefix().is_empty()
                }
                _ => false,
            })
    }

    /// Flags whose value could be mistaken for the first operand.
    fn data_flags(&self) -> &'static [&'static str] {
        match self.kind {
            LauncherKind::Interpreter => &["-o", "-W", "-X"],
            LauncherKind::StreamEditor => &["-v", "-F"],
            _ => &["-C"],
        }
    }

    /// The flag that stops this program from running others.
    fn safe_flag(&self) -> Option<&'static str> {
        match self.name {
            "sqlite3" => Some("-safe"),
            "sed" | "gawk" => Some("--sandbox"),
            _ => None,
        }
    }

    fn free_arguments(&self) -> Problem {
        Problem::new(
            format!(
                "with free arguments, {} can run any program",
                quote(self.name)
            ),
            "pin the arguments, and give callers typed placeholders other than `any`",
        )
    }

    fn executes(&self, param: &str) -> Problem {
        let remedy = match self.safe_flag() {
            Some(flag) => format!("pin `{flag}` among the arguments"),
            None => {
                "use `enum` or `int`, or pin the code and pass the value as data after it".into()
            }
        };
        Problem::new(
            format!(
                "{} executes what a caller puts in `{param}`",
                quote(self.name)
            ),
            remedy,
        )
    }
}

/// The flag that the argument at `position` may be the value of, or else nothing.
fn flag_of(arguments: &[Argument<'_>], position: usize) -> String {
    let argument = &arguments[position];
    let own = argument
        .placeholders()
        .find_map(|placeholder| placeholder.flag);
    match (own, argument.prefix()) {
        (Some(flag), _) => flag.to_owned(),
        (None, text) if text.starts_with('-') => text.trim_end_matches('=').to_owned(),
        _ if position == 0 => String::new(),
        _ => arguments[position - 1].prefix(),
    }
}
