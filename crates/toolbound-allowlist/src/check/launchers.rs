//! The warning for a row that lets a caller run a program or code of its choice.
//!
//! It knows common programs by name. A row without this warning is not thereby safe.

use std::path::Path;

use limits_core::internal::quote;

use crate::Row;
use crate::flaw::{Flaw, Problem};
use crate::param::ParamType;
use crate::placeholder::Placeholder;
use crate::resolve::resolve_or_keep;
use crate::template::{Argument, Piece};

/// How a program comes to run other things.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Habit {
    /// Its first operand is code, and what follows belongs to that code.
    Interprets,
    /// Its first operand is code, and options may come anywhere.
    Edits,
    /// Its first operand is a command, and what follows belongs to that command.
    Wraps,
    /// Its first operand picks a subcommand, and some of those and their options run programs.
    Dispatches,
    /// Any operand may be code.
    Evaluates,
    /// Some of its options run programs.
    HasHooks,
}

const PROGRAMS: [(Habit, &str); 6] = [
    (
        Habit::Interprets,
        "sh ash bash csh dash fish ksh tcsh zsh pwsh python pypy node nodejs perl ruby php lua luajit tclsh expect java julia Rscript",
    ),
    (Habit::Edits, "sed awk gawk mawk nawk"),
    (
        Habit::Wraps,
        "env xargs busybox chroot doas flock ionice nice nohup npx nsenter setsid stdbuf strace sudo taskset time timeout unshare uvx",
    ),
    (
        Habit::Dispatches,
        "git bun cargo deno docker go hg kubectl npm pip pnpm podman rustup uv yarn",
    ),
    (
        Habit::Evaluates,
        "make gmake sqlite3 dc ed emacs ex gdb mysql nvim parallel psql ssh su vi vim watch",
    ),
    (
        Habit::HasHooks,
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

/// A program that is known to run other things.
struct Launcher {
    name: &'static str,
    habit: Habit,
}

pub(super) fn warning<'a>(row: &Row<'a>, arguments: &[Argument<'a>]) -> Option<Flaw<'a>> {
    let launcher = Launcher::named(row.program()).or_else(|| {
        // A link to busybox or rustup acts by the link's name, not as the file that it leads to.
        Launcher::named(&resolve_or_keep(row.program()).target)
            .filter(|found| !matches!(found.name, "busybox" | "rustup"))
    })?;
    if row.takes_args() {
        return Some(launcher.free_arguments().at(row.fields.program));
    }
    launcher.examine(row, arguments)
}

impl Launcher {
    fn named(program: &Path) -> Option<Self> {
        let file = program.file_name()?.to_str()?;
        let unversioned = file.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
        PROGRAMS.iter().find_map(|&(habit, names)| {
            let name = names
                .split(' ')
                .find(|&name| name == file || name == unversioned)?;
            Some(Self { name, habit })
        })
    }

    fn examine<'a>(self, row: &Row<'a>, arguments: &[Argument<'a>]) -> Option<Flaw<'a>> {
        let (mut launcher, mut arguments) = (self, arguments);
        loop {
            let operand = launcher.first_operand(arguments);
            let found = launcher
                .option_from_caller(arguments, operand)
                .or_else(|| launcher.code_from_caller(row, arguments, operand));
            if found.is_some() || launcher.habit != Habit::Wraps {
                return found;
            }
            let (command, rest) = arguments[operand..].split_first()?;
            (launcher, arguments) = (Self::named(command.prefix().as_ref())?, rest);
        }
    }

    /// The position of the first argument that is no option or setting, or else the end.
    fn first_operand(&self, arguments: &[Argument<'_>]) -> usize {
        let is_operand = |position: &usize| {
            let (argument, text) = (&arguments[*position], arguments[*position].prefix());
            let is_setting = text.contains('=') || text.starts_with(|c: char| c.is_ascii_digit());
            let is_data = self.data_flags().contains(&&*flag_of(arguments, *position));
            !(text.starts_with('-')
                || is_data
                || (is_setting && matches!(self.habit, Habit::Wraps | Habit::Dispatches))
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
    ) -> Option<Flaw<'a>> {
        let own = match self.habit {
            Habit::Interprets | Habit::Wraps => arguments.get(..=operand).unwrap_or(arguments),
            _ => arguments,
        };
        // find reads its expression even after `--`, and the dispatchers forward what follows it.
        let heeds_dashes =
            self.name == "git" || (self.name != "find" && self.habit != Habit::Dispatches);
        let mut options = own
            .iter()
            .take_while(|argument| !heeds_dashes || argument.source != "--");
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
    ) -> Option<Flaw<'a>> {
        // sqlite3 takes its options with one dash or two.
        let is_pinned = |flag| {
            let mut sources = arguments.iter().map(|argument| argument.source);
            sources.any(|source| source == flag || source.strip_prefix('-') == Some(flag))
        };
        if self.safe_flag().is_some_and(is_pinned) {
            return None;
        }
        let is_code = |position: usize| match self.habit {
            Habit::Evaluates => true,
            Habit::HasHooks => false,
            Habit::Wraps | Habit::Dispatches => position == operand,
            // After a script's name, `-c` and the like are the script's own flags.
            Habit::Interprets if position > operand => false,
            Habit::Edits | Habit::Interprets => {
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
        let reads_code = match self.habit {
            Habit::Evaluates => self.name != "make",
            Habit::Interprets => operand == arguments.len(),
            _ => false,
        };
        (reads_code && row.options.stdin)
            .then(|| self.executes("stdin").at(row.option_text("stdin")))
    }

    /// A placeholder in `argument` that leaves the caller room to write code or to name it.
    fn open_value<'r, 'a>(&self, argument: &'r Argument<'a>) -> Option<&'r Placeholder<'a>> {
        argument
            .placeholders()
            .find(|placeholder| match placeholder.param.kind {
                ParamType::Text | ParamType::Any => true,
                // A file may be named `a=$(shell b)`, which make evaluates.
                ParamType::Path => self.habit != Habit::Evaluates || self.name.ends_with("make"),
                ParamType::Word => self.habit != Habit::Evaluates && argument.prefix().is_empty(),
                _ => false,
            })
    }

    /// Flags whose value could be mistaken for the first operand.
    fn data_flags(&self) -> &'static [&'static str] {
        match self.habit {
            Habit::Interprets => &["-o", "-W", "-X"],
            Habit::Edits => &["-v", "-F"],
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
        _ => position
            .checked_sub(1)
            .map(|before| arguments[before].prefix())
            .unwrap_or_default(),
    }
}
