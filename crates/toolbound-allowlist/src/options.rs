//! The fifth field: a row's options.

use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use hex::FromHex;
use limits_core::internal::{cause_and_remedy, nearest, parse_size, quote};
use limits_core::{LimitError, Overrides, Value};

use crate::fields::{CURLY_QUOTES, words};
use crate::masks::{self, MaskOptions};
use crate::network::{self, Network};
use crate::problem::{Problem, SpannedProblem};
use crate::{Row, settings};

const KEYS: [&str; 30] = [
    "timeout",
    "max_output",
    "lane",
    "ok",
    "args",
    "stdin",
    "env",
    "secret",
    "cwd",
    "memory",
    "sha256",
    "sandbox",
    "read",
    "write",
    "net",
    "listen",
    "max_processes",
    "max_tool_memory",
    "max_cpu_time",
    "max_disk_write",
    "hide",
    "protect",
    "reveal",
    "unprotect",
    "undo",
    "approve",
    "interactive",
    "set",
    "launcher",
    "git",
];
/// Writing one of these again adds to it. For the others, a second value is a contradiction.
const LIST_KEYS: [&str; 10] = [
    "listen",
    "env",
    "set",
    "secret",
    "read",
    "write",
    "hide",
    "protect",
    "reveal",
    "unprotect",
];

/// Where a server runs a row's calls: `lane=`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RowLane {
    /// While the caller waits.
    #[default]
    Sync,
    /// As a job.
    Job,
    /// While the caller waits, and as a job once that takes too long.
    Auto,
}

/// Who may allow a call: `approve=`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approver {
    /// The person at the MCP host, or the operator.
    User,
    /// Only the operator.
    Operator,
}

/// How an interactive job takes its input: `interactive=`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    /// Through a pipe.
    Pipe,
    /// On a terminal of its own.
    Terminal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ArgsMode {
    Any,
    None,
    Quoted,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Options<'a> {
    pub(crate) overrides: Overrides,
    pub(crate) lane: RowLane,
    pub(crate) ok: Option<Vec<i32>>,
    pub(crate) args: Option<ArgsMode>,
    pub(crate) stdin: bool,
    pub(crate) env: Vec<(&'a str, Option<&'a str>)>,
    pub(crate) secrets: Vec<&'a str>,
    pub(crate) cwd: Option<&'a str>,
    pub(crate) memory: Option<u64>,
    pub(crate) sha256: Option<[u8; 32]>,
    pub(crate) sandbox: Option<bool>,
    pub(crate) read: Vec<&'a str>,
    pub(crate) write: Vec<&'a str>,
    pub(crate) net: Network,
    pub(crate) masks: MaskOptions<'a>,
    pub(crate) listen: Vec<u16>,
    pub(crate) undo: Option<bool>,
    pub(crate) approve: Option<Approver>,
    pub(crate) interactive: Option<InputKind>,
    /// Each variable, with its value as it is written.
    pub(crate) set: Vec<(&'a str, &'a str)>,
    pub(crate) launcher: bool,
    pub(crate) writes_repository: bool,
}

impl<'a> Options<'a> {
    pub(crate) fn read(field: &'a str, faults: &mut Vec<SpannedProblem<'a>>) -> Self {
        let mut options = Self::default();
        for word in words(field) {
            if word.starts_with('#') {
                let remedy = "move the comment to a line of its own";
                faults.push(Problem::new("a comment cannot follow a row", remedy).at(word));
                break;
            }
            if let Err(problem) = options.set(word).and_then(|()| refuse_repeat(field, word)) {
                faults.push(problem.at(word));
            }
        }
        if let Some(word) = find(field, &["listen"])
            && let Err(problem) = options
                .net
                .add_listening(&mut options.listen, find(field, &["net"]))
        {
            faults.push(problem.at(word));
        }
        if options.interactive.is_some() {
            faults.extend(words(field).filter_map(conflict_with_interactive));
        }
        options
    }

    /// Whether `word` would be accepted in the fifth field as `key=value`.
    pub(crate) fn is_option(word: &'a str) -> bool {
        word.split_once('=')
            .is_some_and(|(key, _)| KEYS.contains(&key))
            && Self::default().set(word).is_ok()
    }

    fn set(&mut self, word: &'a str) -> Result<(), Problem> {
        let key = key_of(word);
        if !KEYS.contains(&key) {
            return Err(unknown(word));
        }
        let value = word.split_once('=').map_or("", |(_, value)| value);
        if is_bare_number(word) {
            let time = Duration::from_millis(word.parse().unwrap_or(u64::MAX));
            return self.limit(|overrides| overrides.timeout(time));
        }
        if value.is_empty() {
            let remedy = format!("write `{key}=VALUE`, with no space around `=`");
            return Err(Problem::new(format!("`{key}` has no value"), remedy));
        }
        if value.contains(CURLY_QUOTES)
            || value.contains('"')
            || value.contains("='")
            || value.starts_with('\'')
        {
            let remedy = "remove them; an option's value cannot hold a space";
            return Err(Problem::new(format!("`{key}` holds quotes"), remedy));
        }
        self.set_value(key, value)
    }

    fn set_value(&mut self, key: &str, value: &'a str) -> Result<(), Problem> {
        let wrong =
            |remedy: &str| Problem::new(format!("`{key}` cannot be {}", quote(value)), remedy);
        let switch = || match value {
            "on" => Ok(true),
            "off" => Ok(false),
            _ => Err(wrong("write `on` or `off`")),
        };
        match (key, value) {
            ("timeout", _) => self.limit(|overrides| overrides.timeout(value))?,
            (
                "max_output" | "max_processes" | "max_tool_memory" | "max_cpu_time"
                | "max_disk_write",
                _,
            ) => self.limit(|overrides| overrides.set(key, Value::from(value)))?,
            ("lane", "sync") => self.lane = RowLane::Sync,
            ("lane", "job") => self.lane = RowLane::Job,
            ("lane", "auto") => self.lane = RowLane::Auto,
            ("lane", _) => return Err(wrong("write `sync`, `job` or `auto`")),
            ("args", "any") => self.args = Some(ArgsMode::Any),
            ("args", "none") => self.args = Some(ArgsMode::None),
            ("args", "quoted") => self.args = Some(ArgsMode::Quoted),
            ("args", _) => return Err(wrong("write `any`, `none` or `quoted`")),
            ("stdin", _) => self.stdin = switch()?,
            ("sandbox", _) => self.sandbox = Some(switch()?),
            ("undo", _) => self.undo = Some(switch()?),
            ("launcher", _) => self.launcher = switch()?,
            ("git", "write") => self.writes_repository = true,
            ("git", _) => return Err(wrong("write `write`, or leave it out")),
            ("approve", "user") => self.approve = Some(Approver::User),
            ("approve", "operator") => self.approve = Some(Approver::Operator),
            ("approve", _) => return Err(wrong("write `user` or `operator`, or leave it out")),
            ("interactive", "on") => self.interactive = Some(InputKind::Pipe),
            ("interactive", "pty") => self.interactive = Some(InputKind::Terminal),
            ("interactive", "off") => self.interactive = None,
            ("interactive", _) => return Err(wrong("write `on`, `pty` or `off`")),
            ("set", _) => {
                for item in settings::items(value) {
                    let Some((name, template)) = item.split_once('=') else {
                        return Err(wrong("write `set=NAME={name:type}`"));
                    };
                    self.set.push((self.new_variable(name)?, template));
                }
            }
            ("ok", _) => {
                let codes = numbers::<u8, _>(value);
                let remedy = "list exit codes from 0 to 255, such as `0,1`";
                self.ok = Some(codes.ok_or_else(|| wrong(remedy))?);
            }
            ("net", _) => self.net.add(value)?,
            ("listen", _) => {
                let ports: Option<Vec<u16>> = numbers::<NonZeroU16, _>(value);
                let remedy = "list ports from 1 to 65535, such as `3000,8000`";
                self.listen.extend(ports.ok_or_else(|| wrong(remedy))?);
            }
            ("memory", _) => match parse_size(value).map_err(|remedy| wrong(&remedy))? {
                0 => return Err(wrong("give a size above zero, or leave it out for no cap")),
                u64::MAX => return Err(wrong("give a smaller size, or leave it out for no cap")),
                bytes => self.memory = Some(bytes),
            },
            ("sha256", _) => {
                let remedy = "give 64 hexadecimal digits; `toolbound vet NAME` writes them";
                self.sha256 = Some(FromHex::from_hex(value).map_err(|_| wrong(remedy))?);
            }
            ("cwd", _) => self.cwd = Some(folder(key, value)?),
            _ => {
                for item in value.split(',') {
                    self.add_item(key, item)?;
                }
            }
        }
        Ok(())
    }

    fn add_item(&mut self, key: &str, item: &'a str) -> Result<(), Problem> {
        match (key, item.split_once('=')) {
            _ if item.is_empty() => {
                let remedy = "remove the comma, or the space after it";
                return Err(Problem::new(format!("`{key}` has an empty item"), remedy));
            }
            ("read", _) => self.read.push(folder(key, item)?),
            ("write", _) => self.write.push(folder(key, item)?),
            ("hide", _) => self.masks.hide.push(masks::pattern(item)?),
            ("protect", _) => self.masks.protect.push(masks::pattern(item)?),
            ("reveal", _) => self.masks.reveal.push(masks::pattern(item)?),
            ("unprotect", _) => self.masks.unprotect.push(masks::pattern(item)?),
            ("env", Some((name, value))) => self.env.push((self.new_variable(name)?, Some(value))),
            ("env", None) => self.env.push((self.new_variable(item)?, None)),
            (_, None) => self.secrets.push(self.new_variable(item)?),
            // The value is left out of the message, which callers see.
            (_, Some(_)) => {
                let remedy = "give the name alone, and set it in Toolbound's own environment";
                return Err(Problem::new(
                    "a secret's value cannot be in the allowlist",
                    remedy,
                ));
            }
        }
        Ok(())
    }

    fn new_variable(&self, name: &'a str) -> Result<&'a str, Problem> {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            let cause = format!("{} is not the name of a variable", quote(name));
            return Err(Problem::new(
                cause,
                "use letters, digits and `_`, with no `$`",
            ));
        }
        if self.secrets.contains(&name)
            || self.env.iter().any(|&(known, _)| known == name)
            || self.set.iter().any(|&(known, _)| known == name)
        {
            let cause = format!("the variable {} is named twice", quote(name));
            return Err(Problem::new(
                cause,
                "keep one; `secret` passes a variable on by itself",
            ));
        }
        Ok(name)
    }

    fn limit(
        &mut self,
        change: impl FnOnce(Overrides) -> Result<Overrides, LimitError>,
    ) -> Result<(), Problem> {
        self.overrides = change(self.overrides.clone()).map_err(|error| {
            let (cause, remedy) = cause_and_remedy(&error);
            Problem::new(cause, remedy)
        })?;
        Ok(())
    }
}

fn conflict_with_interactive(word: &str) -> Option<SpannedProblem<'_>> {
    let cause = match word {
        "stdin=on" => "an interactive job gets its input from `toolbound_input`",
        "lane=sync" | "lane=auto" => "an interactive call is always a job",
        _ => return None,
    };
    Some(Problem::new(cause, format!("remove `{word}`")).at(word))
}

/// What `row` says of undo, if anything.
pub fn undo_option(row: &Row<'_>) -> Option<bool> {
    match row.options.undo {
        // Over the hours that such a job runs, a person's edits would be taken for the job's.
        None if row.options.interactive.is_some() => Some(false),
        written => written,
    }
}

/// Whether `row` has `git=write`.
pub fn writes_repository(row: &Row<'_>) -> bool {
    row.options.writes_repository
}

/// What `approve=` says, if `row` has it.
pub fn approve_option(row: &Row<'_>) -> Option<Approver> {
    row.options.approve
}

/// What `interactive=` says, if `row` is interactive.
pub fn interactive_option(row: &Row<'_>) -> Option<InputKind> {
    row.options.interactive
}

/// The first word of `field` that sets one of `keys`.
pub(crate) fn find<'a>(field: &'a str, keys: &[&str]) -> Option<&'a str> {
    words(field).find(|word| keys.contains(&key_of(word)))
}

pub(crate) fn is_key(key: &str) -> bool {
    KEYS.contains(&key)
}

pub(crate) fn key_of(word: &str) -> &str {
    if is_bare_number(word) {
        return "timeout";
    }
    word.split_once('=').map_or(word, |(key, _)| key)
}

fn is_bare_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn refuse_repeat(field: &str, word: &str) -> Result<(), Problem> {
    let key = key_of(word);
    let first = find(field, &[key]).unwrap_or(word);
    let adds_hosts = [first, word].into_iter().all(network::can_be_repeated);
    if std::ptr::eq(first, word) || LIST_KEYS.contains(&key) || adds_hosts {
        return Ok(());
    }
    Err(Problem::new(format!("`{key}` is set twice"), "keep one"))
}

fn unknown(word: &str) -> Problem {
    let key = key_of(word);
    let remedy = match nearest(key, KEYS) {
        Some(near) => format!("did you mean `{near}`?"),
        None if word.contains('=') => format!("the options are {}", KEYS.join(", ")),
        None => "options are `key=value`; if this is an argument, remove the tab before it".into(),
    };
    Problem::new(format!("{} is not an option", quote(key)), remedy)
}

/// The numbers in a list with commas, if each is a valid `N`.
pub(crate) fn numbers<N: FromStr + Into<T>, T>(list: &str) -> Option<Vec<T>> {
    list.split(',')
        .map(|item| item.parse().ok().map(N::into))
        .collect()
}

fn folder<'a>(key: &str, path: &'a str) -> Result<&'a str, Problem> {
    let first = path.split('/').next().unwrap_or(path);
    if first.starts_with(['~', '$']) && first != "~" {
        let cause = format!("`{key}` does not expand {}", quote(first));
        return Err(Problem::new(
            cause,
            "write the path in full, or start it with `~/`",
        ));
    }
    Ok(path)
}
