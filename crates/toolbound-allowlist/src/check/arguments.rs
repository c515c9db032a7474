//! Warnings about pinned arguments that do not mean what they seem to.

use limits_core::internal::{nearest, quote};

use crate::Row;
use crate::argv::looks_like_option;
use crate::fields::{CURLY_QUOTES, words};
use crate::options::{ArgsMode, Options};
use crate::param::{ParamType, Presence};
use crate::placeholder::{Opening, Placeholder, TYPES};
use crate::problem::{Problem, SpannedProblem};
use crate::template::{Argument, Piece};

/// What other languages call our types.
const FOREIGN_TYPES: [(&str, &str); 7] = [
    ("str", "text"),
    ("string", "text"),
    ("integer", "int"),
    ("number", "int"),
    ("bool", "flag"),
    ("file", "path"),
    ("dir", "path"),
];

pub(super) fn warnings<'a>(row: &Row<'a>, arguments: &[Argument<'a>]) -> Vec<SpannedProblem<'a>> {
    let field = row.fields.pinned;
    let mut warnings = Vec::new();
    if !field.is_empty()
        && words(field).next().is_none()
        && row.options.args != Some(ArgsMode::None)
    {
        let cause = "this field of spaces pins the tool to no arguments";
        let remedy = "delete the spaces to let callers give `args`, or add the option `args=none`";
        warnings.push(Problem::new(cause, remedy).at(field));
    }
    if row.options.args != Some(ArgsMode::Quoted) {
        warnings.extend(literal_quotes(arguments));
    }
    for (start, _) in field.match_indices('{') {
        warnings.extend(near_placeholder(&field[start..]));
    }
    for pair in arguments.windows(2) {
        warnings.extend(dangling_flag(&pair[0], &pair[1]));
    }
    for argument in arguments {
        let problems = [
            misplaced(argument.source),
            chosen_option(argument),
            joined_path(argument),
            unusable_value(argument),
        ];
        for problem in problems.into_iter().flatten() {
            warnings.push(problem.at(argument.source));
        }
    }
    warnings
}

fn literal_quotes<'a>(arguments: &[Argument<'a>]) -> Option<SpannedProblem<'a>> {
    let is_quote = |c: char| c == '"' || c == '\'' || CURLY_QUOTES.contains(&c);
    let mark = arguments
        .iter()
        .flat_map(|argument| &argument.pieces)
        .find_map(|piece| match piece {
            Piece::Literal(text) => text.matches(is_quote).next(),
            Piece::Placeholder(_) => None,
        })?;
    let (kind, remedy) = if mark.is_ascii() {
        (
            "quotes",
            "add the option `args=quoted` to group words with them",
        )
    } else {
        (
            "curly quotes",
            "to group words, type straight quotes and add the option `args=quoted`",
        )
    };
    let cause =
        format!("{kind} reach the program as they are, and spaces between them still split");
    Some(Problem::new(cause, remedy).at(mark))
}

fn near_placeholder(text: &str) -> Option<SpannedProblem<'_>> {
    if Placeholder::read(text).is_some() {
        return None;
    }
    let source = &text[..=text.find('}')?];
    let squeezed = source.replace(' ', "");
    let typed = Opening::read(&squeezed)?.type_name;
    let foreign = FOREIGN_TYPES
        .iter()
        .find(|(name, _)| *name == typed)
        .map(|&(_, ours)| ours);
    let meant = foreign.or_else(|| nearest(typed, TYPES))?;
    let cause = format!(
        "{} is no placeholder, so it is passed as it stands",
        quote(source)
    );
    Some(Problem::new(cause, format!("for a parameter, write `{{name:{meant}}}`")).at(source))
}

fn dangling_flag<'a>(before: &Argument<'a>, argument: &Argument<'a>) -> Option<SpannedProblem<'a>> {
    let flag = before.prefix();
    let is_flag = before.placeholders().next().is_none()
        && flag.starts_with('-')
        && !matches!(&*flag, "-" | "--")
        && !flag.contains('=');
    let optional = argument
        .placeholders()
        .find(|placeholder| placeholder.param.may_be_absent())?;
    if !is_flag || optional.must_stand_alone() || argument.prefix().starts_with('-') {
        return None;
    }
    let name = optional.param.name;
    let flag = quote(&flag);
    let problem = Problem::new(
        format!(
            "when `{name}` is left out, {flag} stays and may take the next argument as its value"
        ),
        format!("move {flag} inside the braces; if it takes no value, put `--` after it"),
    );
    Some(problem.at(argument.source))
}

fn misplaced(word: &str) -> Option<Problem> {
    let (looks_like, remedy) = match word {
        "#" => (
            "the start of a comment",
            "move the comment to a line of its own",
        ),
        "|" | "||" | "&&" | ">" | ">>" | "<" | "2>&1" => (
            "shell syntax",
            "no shell runs a row; put the pipeline in a script",
        ),
        _ if Options::is_option(word) => {
            ("an option", "options follow the arguments and one more tab")
        }
        _ => return None,
    };
    let cause = format!(
        "{} looks like {looks_like}, but is passed to the program",
        quote(word)
    );
    Some(Problem::new(cause, remedy))
}

fn chosen_option(argument: &Argument<'_>) -> Option<Problem> {
    let param = &argument.placeholders().next()?.param;
    let is_open = param.kind.is_free_text() || param.kind == ParamType::Word;
    if !is_open || !matches!(&*argument.prefix(), "-" | "--" | "@") {
        return None;
    }
    let cause = format!(
        "`{}` lets a caller name any option of the program",
        param.name
    );
    Some(Problem::new(
        cause,
        "list the ones that you allow with `enum(a|b)`",
    ))
}

/// A path joined to other text may name another file than the one that was checked. A flag or a
/// key in front of it is harmless.
fn joined_path(argument: &Argument<'_>) -> Option<Problem> {
    let path = argument
        .placeholders()
        .find(|placeholder| placeholder.param.kind == ParamType::Path)?;
    let is_last = matches!(argument.pieces.last(), Some(Piece::Placeholder(last)) if std::ptr::eq(last, path));
    let is_alone = argument.placeholders().count() == 1 && !argument.prefix().contains('/');
    if is_last && is_alone {
        return None;
    }
    let cause = format!(
        "the path `{}` is checked before it is joined to the text around it",
        path.param.name
    );
    Some(Problem::new(
        cause,
        "let the caller give the whole path, or add `sandbox=on`",
    ))
}

fn unusable_value(argument: &Argument<'_>) -> Option<Problem> {
    let Some(Piece::Placeholder(Placeholder { param, .. })) = argument.pieces.first() else {
        return None;
    };
    let values = match (&param.kind, &param.presence) {
        (ParamType::Enum(words), _) => words,
        (ParamType::Text | ParamType::Int { .. }, Presence::Default(value)) => {
            std::slice::from_ref(value)
        }
        _ => return None,
    };
    let value = values
        .iter()
        .find(|value| looks_like_option(value.as_ref()))?;
    Some(Problem::new(
        format!(
            "{} is refused in every call, since it begins an argument with `-` or `@`",
            quote(value)
        ),
        "move that character, or the flag and `=`, in front of the braces",
    ))
}
