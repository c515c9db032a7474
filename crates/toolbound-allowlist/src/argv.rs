//! Puts checked values into a row's arguments, so that none of them becomes an option.
//!
//! `bind` has already checked each value against its type. What is left to check depends on where
//! the value lands: the same text is harmless in `--regexp={x:text}` and an option in `{x:text}`.
//! [`Argv::expand`] decides how often an argument appears (never if an optional value is absent,
//! once for each item of a list), and `fill` joins its pieces and refuses a result that the program
//! would read as an option.

use std::ffi::{OsStr, OsString};

use limits_core::Limits;
use limits_core::internal::{format_size, key, quote};

use crate::param::{Param, ParamType};
use crate::problem::Problem;
use crate::programs::git::literal_pathspec;
use crate::template::{Argument, Piece};
use crate::{Refusal, Row};

/// Linux takes no argument of this many bytes.
const KERNEL_ARGUMENT_BYTES: usize = 128 * 1024;

/// A parameter with its accepted values: none if it is absent, several if it is a list.
pub(crate) struct BoundParam<'a> {
    pub(crate) param: &'a Param<'a>,
    pub(crate) items: Vec<OsString>,
}

/// Counts arguments and their bytes against the limits.
pub(crate) struct ArgumentCounter<'a> {
    limits: &'a Limits,
    count: usize,
    bytes: usize,
}

impl<'a> ArgumentCounter<'a> {
    pub(crate) fn new(limits: &'a Limits) -> Self {
        Self {
            limits,
            count: 0,
            bytes: 0,
        }
    }

    /// Adds one argument of `bytes` bytes, which a refusal attributes to the parameter `name`.
    pub(crate) fn add(&mut self, name: &str, bytes: usize) -> Result<(), Refusal> {
        self.count += 1;
        self.bytes += bytes;
        let count = self.limits.max_argv_count();
        let size = self.limits.max_argv_size();
        if self.count > count {
            return Err(Refusal::of_limit(
                name,
                key::max_argv_count,
                &count.to_string(),
            ));
        }
        if self.bytes > size {
            return Err(Refusal::of_limit(
                name,
                key::max_argv_size,
                &format_size(size as u64),
            ));
        }
        check_length(name, bytes)
    }
}

fn check_length(name: &str, bytes: usize) -> Result<(), Refusal> {
    if bytes < KERNEL_ARGUMENT_BYTES {
        return Ok(());
    }
    let cause = "makes an argument of 128KiB or more, which Linux refuses";
    Err(Refusal::of_value(
        name,
        Problem::new(cause, "shorten it, or pass it in a file"),
    ))
}

pub(crate) struct Argv<'a> {
    tool: &'a str,
    argv: Vec<OsString>,
    counter: ArgumentCounter<'a>,
}

impl<'a> Argv<'a> {
    pub(crate) fn new(row: &Row<'a>, limits: &'a Limits) -> Self {
        Self {
            tool: row.name(),
            argv: vec![row.program().into()],
            counter: ArgumentCounter::new(limits),
        }
    }

    pub(crate) fn push(&mut self, name: &str, argument: OsString) -> Result<(), Refusal> {
        self.counter.add(name, argument.len())?;
        self.argv.push(argument);
        Ok(())
    }

    /// Adds `argument` once, or once for each item of its list, or not at all.
    pub(crate) fn expand(
        &mut self,
        argument: &Argument<'_>,
        is_pathspec: bool,
        bound: &[BoundParam<'_>],
    ) -> Result<(), Refusal> {
        let used: Vec<&BoundParam<'_>> = (argument.placeholders())
            .filter_map(|placeholder| {
                bound
                    .iter()
                    .find(|value| value.param.name == placeholder.param.name)
            })
            .collect();
        if let Some(absent) = used.iter().find(|value| value.items.is_empty()) {
            return refuse_partial(absent, &used);
        }
        let longest = used.iter().max_by_key(|value| value.items.len());
        let (name, repeats) = match longest {
            Some(value) => (value.param.name, value.items.len()),
            None => (self.tool, 1),
        };
        let flag = argument
            .placeholders()
            .find_map(|placeholder| placeholder.flag);
        for repeat in 0..repeats {
            if let Some(flag) = flag {
                self.push(name, flag.into())?;
            }
            let values = used.iter().map(|value| {
                let position = if value.param.is_list() { repeat } else { 0 };
                (value.param, &*value.items[position])
            });
            let mut text = fill(argument, values)?;
            if is_pathspec {
                text = literal_pathspec(&text);
            }
            self.push(name, text)?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Vec<OsString> {
        self.argv
    }
}

/// Dropping an argument must not silently discard an optional value that the caller did give.
fn refuse_partial(absent: &BoundParam<'_>, used: &[&BoundParam<'_>]) -> Result<(), Refusal> {
    for given in used {
        if given.param.may_be_absent() && !given.items.is_empty() {
            let cause = format!("is missing, and {} needs it", quote(given.param.name));
            let problem = Problem::new(cause, "give both or neither");
            return Err(Refusal::of_value(absent.param.name, problem));
        }
    }
    Ok(())
}

/// Joins the pieces of `argument`, given a value for each of its placeholders in order.
fn fill<'v>(
    argument: &Argument<'_>,
    mut values: impl Iterator<Item = (&'v Param<'v>, &'v OsStr)>,
) -> Result<OsString, Refusal> {
    let mut text = OsString::new();
    let mut last_empty: Option<&Param<'_>> = None;
    for piece in &argument.pieces {
        if let Piece::Literal(literal) = piece {
            // In `{a:text}-{b:text}`, an empty `a` would let `b` name an option.
            if text.is_empty()
                && looks_like_option(literal.as_ref())
                && let Some(param) = last_empty
            {
                return Err(refuse_empty(
                    param,
                    "the rest of its argument would read as an option",
                ));
            }
            text.push(literal);
        } else if let Some((param, value)) = values.next() {
            let may_lead = matches!(param.kind, ParamType::Any | ParamType::Flag(_));
            if text.is_empty() && looks_like_option(value) && !may_lead {
                return Err(refuse_option(param, value));
            }
            check_length(param.name, text.len() + value.len())?;
            text.push(value);
            if value.is_empty() && param.kind != ParamType::Any {
                last_empty = Some(param);
            }
        }
    }
    // `-e{x:text}` with an empty `x` is a bare `-e`, which takes the next argument as its value.
    let is_bare_flag = || {
        let prefix = argument.prefix();
        text == *prefix && prefix.starts_with('-') && !prefix.contains('=')
    };
    match last_empty {
        Some(param) if is_bare_flag() => Err(refuse_empty(
            param,
            "its flag would be left without a value",
        )),
        _ => Ok(text),
    }
}

pub(crate) fn looks_like_option(text: &OsStr) -> bool {
    matches!(text.as_encoded_bytes(), [b'-' | b'@', ..])
}

fn refuse_option(param: &Param<'_>, value: &OsStr) -> Refusal {
    let value = quote(&value.to_string_lossy());
    let cause = format!("cannot be {value}, which the program could take for an option");
    Refusal::of_value(
        param.name,
        Problem::new(cause, "give a value that does not start with `-` or `@`"),
    )
}

fn refuse_empty(param: &Param<'_>, because: &str) -> Refusal {
    let cause = format!("cannot be empty, since {because}");
    Refusal::of_value(param.name, Problem::new(cause, "give it a value"))
}
