//! Reads one `{name:type}`.

use limits_core::internal::fixed::allowlist::NAME_BYTES;
use limits_core::internal::quote;

use crate::param::{ARGS, Param, ParamType, Presence, STDIN};
use crate::problem::{Problem, SpannedProblem};
use crate::value::Value;

pub(crate) const TYPES: [&str; 7] = ["text", "any", "word", "int", "enum", "path", "flag"];

#[derive(Debug, Clone)]
pub(crate) struct Placeholder<'a> {
    /// From brace to brace.
    pub(crate) source: &'a str,
    /// The `-k` of `{-k x:text}`.
    pub(crate) flag: Option<&'a str>,
    pub(crate) param: Param<'a>,
}

/// The opening of something shaped like a placeholder, whether or not its type is known.
pub(crate) struct Opening<'a> {
    flag: Option<&'a str>,
    name: &'a str,
    pub(crate) type_name: &'a str,
    /// Everything after the type's name.
    rest: &'a str,
}

impl<'a> Opening<'a> {
    pub(crate) fn read(text: &'a str) -> Option<Self> {
        let inside = text.strip_prefix('{')?;
        let (flag, inside) = match span(inside, |c| !" {}".contains(c)) {
            (flag, after) if flag.starts_with('-') && after.starts_with(' ') => {
                (Some(flag), after.trim_start_matches(' '))
            }
            _ => (None, inside),
        };
        let (name, after) = span(inside, |c| c.is_alphanumeric() || "_-".contains(c));
        let (type_name, rest) = span(after.strip_prefix(':')?, char::is_alphanumeric);
        if name.is_empty() {
            return None;
        }
        Some(Self {
            flag,
            name,
            type_name,
            rest,
        })
    }
}

impl<'a> Placeholder<'a> {
    /// The placeholder at the start of `text`, or `None` if that brace is literal, as in `{}` or
    /// jq's `{a:.b}`. After a fault, reading goes on past the text that it points at.
    pub(crate) fn read(text: &'a str) -> Option<Result<Self, SpannedProblem<'a>>> {
        let opening = Opening::read(text)?;
        let type_ends =
            opening.rest.is_empty() || opening.rest.starts_with(['}', '(', '=', '?', '.', ' ']);
        if !TYPES.contains(&opening.type_name) || !type_ends {
            return None;
        }
        let (details, after) = span(opening.rest, |c| !"{}".contains(c));
        if !after.starts_with('}') {
            let source = text[..text.len() - after.len()].trim_end();
            let problem = Problem::new("this placeholder is not closed", "end it with `}`");
            return Some(Err(problem.at(source)));
        }
        let source = &text[..=text.len() - after.len()];
        Some(match param(&opening, details) {
            Ok(param) => Ok(Self {
                source,
                flag: opening.flag,
                param,
            }),
            Err(problem) => Err(problem.at(source)),
        })
    }

    /// Whether it brings arguments of its own, and so cannot be part of a longer one.
    pub(crate) fn must_stand_alone(&self) -> bool {
        self.flag.is_some() || matches!(self.param.kind, ParamType::Flag(_))
    }
}

/// Splits `text` after its longest prefix of characters that `keep` accepts.
fn span(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn param<'a>(opening: &Opening<'a>, details: &'a str) -> Result<Param<'a>, Problem> {
    check_name(opening.name)?;
    let (arguments, suffix) = match details.strip_prefix('(') {
        Some(inside) => inside
            .split_once(')')
            .map(|(arguments, suffix)| (Some(arguments), suffix))
            .ok_or_else(|| Problem::new("the type's `(` is not closed", "add `)`"))?,
        None => (None, details),
    };
    let kind = param_type(opening.type_name, arguments)?;
    let is_flag = matches!(kind, ParamType::Flag(_));
    let presence = match (suffix, suffix.strip_prefix('=')) {
        (_, Some(default)) => {
            kind.accept(&Value::Text(default)).map_err(|problem| {
                Problem::new(format!("the default {}", problem.cause), problem.remedy)
            })?;
            Presence::Default(default)
        }
        ("", _) if !is_flag => Presence::Required,
        ("" | "?", _) => Presence::Optional,
        ("...", _) => Presence::List,
        _ => {
            let cause = format!("{} cannot follow a type", quote(suffix));
            return Err(Problem::new(
                cause,
                "end with at most one of `=DEFAULT`, `?` and `...`",
            ));
        }
    };
    if is_flag && (presence == Presence::List || opening.flag.is_some()) {
        let cause = "a flag is one argument, present or absent";
        return Err(Problem::new(cause, "write it as `{name:flag(--all)}`"));
    }
    Ok(Param {
        name: opening.name,
        kind,
        presence,
    })
}

fn check_name(name: &str) -> Result<(), Problem> {
    let cause = if name.starts_with('_') {
        "starts with `_`, which marks Toolbound's own keys"
    } else if name == ARGS.name || name == STDIN.name {
        "clashes with the built-in parameter of that name"
    } else if !name.is_ascii() || name.starts_with('-') || name.len() > NAME_BYTES {
        "is not a short ASCII word"
    } else {
        return Ok(());
    };
    let cause = format!("the parameter name {} {cause}", quote(name));
    Err(Problem::new(
        cause,
        "choose another, from letters, digits and `_`",
    ))
}

fn param_type<'a>(name: &str, arguments: Option<&'a str>) -> Result<ParamType<'a>, Problem> {
    let malformed = |form: &str| {
        Problem::new(
            format!("this `{name}` is malformed"),
            format!("write {form}"),
        )
    };
    match (name, arguments) {
        ("int", _) => int_range(arguments.unwrap_or(".."))
            .ok_or_else(|| malformed("`int` or `int(1..100)`, the lower end first")),
        ("enum", _) => enum_words(arguments.unwrap_or(""))
            .ok_or_else(|| malformed("`enum(a|b)`, each word once and with no spaces")),
        ("flag", Some(flag)) if is_word(flag) => Ok(ParamType::Flag(flag)),
        ("flag", _) => Err(malformed("`flag(--all)`, with one argument")),
        (_, Some(_)) => Err(malformed("it without parentheses")),
        ("any", None) => Ok(ParamType::Any),
        ("word", None) => Ok(ParamType::Word),
        ("path", None) => Ok(ParamType::Path),
        (_, None) => Ok(ParamType::Text),
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(' ')
}

fn enum_words(list: &str) -> Option<ParamType<'_>> {
    let mut words = Vec::new();
    for word in list.split('|') {
        if !is_word(word) || words.contains(&word) {
            return None;
        }
        words.push(word);
    }
    Some(ParamType::Enum(words))
}

fn int_range(range: &str) -> Option<ParamType<'static>> {
    let end = |text: &str| match text.trim() {
        "" => Some(None),
        digits => digits.parse::<i64>().ok().map(Some),
    };
    let (min, max) = range.split_once("..")?;
    let min = end(min)?;
    let max = end(max)?;
    match (min, max) {
        (Some(min), Some(max)) if min > max => None,
        _ => Some(ParamType::Int { min, max }),
    }
}
