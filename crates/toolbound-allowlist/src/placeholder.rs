//! Reads one `{name:type}`.

use limits_core::internal::quote;

use crate::fields::NAME_BYTES;
use crate::flaw::{Flaw, Problem};
use crate::param::{ARGS, Param, ParamType, Presence, STDIN};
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
        (!name.is_empty()).then_some(Self {
            flag,
            name,
            type_name,
            rest,
        })
    }
}

impl<'a> Placeholder<'a> {
    /// The placeholder at the start of `text`, or `None` if that brace is literal, as in `{}` or
    /// jq's `{a:.b}`. A fault's place is the text to skip.
    pub(crate) fn read(text: &'a str) -> Option<Result<Self, Flaw<'a>>> {
        let opening = Opening::read(text).filter(|opening| {
            TYPES.contains(&opening.type_name)
                && opening
                    .rest
                    .chars()
                    .next()
                    .is_none_or(|c| "}(=?. ".contains(c))
        })?;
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
    let is_word = |word: &&str| !word.is_empty() && !word.contains(' ');
    let (kind, form) = match name {
        "int" => (
            int_range(arguments.unwrap_or("..")),
            "`int` or `int(1..100)`, the lower end first",
        ),
        "enum" => {
            let words = arguments.map(|words| words.split('|').collect::<Vec<_>>());
            let is_sound = |words: &Vec<&str>| {
                (words.iter().enumerate())
                    .all(|(index, word)| is_word(word) && !words[..index].contains(word))
            };
            (
                words.filter(is_sound).map(ParamType::Enum),
                "`enum(a|b)`, each word once and with no spaces",
            )
        }
        "flag" => (
            arguments.filter(is_word).map(ParamType::Flag),
            "`flag(--all)`, with one argument",
        ),
        _ => {
            let kind = match name {
                "any" => ParamType::Any,
                "word" => ParamType::Word,
                "path" => ParamType::Path,
                _ => ParamType::Text,
            };
            (
                arguments.is_none().then_some(kind),
                "it without parentheses",
            )
        }
    };
    kind.ok_or_else(|| {
        Problem::new(
            format!("this `{name}` is malformed"),
            format!("write {form}"),
        )
    })
}

fn int_range(range: &str) -> Option<ParamType<'static>> {
    let end = |text: &str| match text.trim() {
        "" => Some(None),
        digits => digits.parse::<i64>().ok().map(Some),
    };
    let (min, max) = range.split_once("..")?;
    let (min, max) = (end(min)?, end(max)?);
    min.zip(max)
        .is_none_or(|(min, max)| min <= max)
        .then_some(ParamType::Int { min, max })
}
