//! The options that take placeholders: `cwd=` and `set=`.
//!
//! Each value is one [`Argument`], with the syntax of the fourth field. It never reaches argv, so
//! the rules that keep a value from becoming an option do not apply to it.

use std::ffi::OsString;

use limits_core::internal::quote;

use crate::Row;
use crate::argv::BoundParam;
use crate::options::Options;
use crate::param::{Param, ParamType};
use crate::problem::{Problem, SpannedProblem};
use crate::template::{self, Argument, Piece};

/// The value of an option, which holds no space.
pub(crate) fn read<'a>(value: &'a str, faults: &mut Vec<SpannedProblem<'a>>) -> Argument<'a> {
    let pieces = match template::split(value, false, faults).pop() {
        Some(argument) => argument.pieces,
        None => Vec::new(),
    };
    Argument {
        source: value,
        pieces,
    }
}

/// The value of `cwd=`, if a caller has a say in it.
pub(crate) fn chosen_folder<'a>(options: &Options<'a>) -> Option<Argument<'a>> {
    let written = options.cwd.filter(|written| written.contains('{'))?;
    let folder = read(written, &mut Vec::new());
    let has_placeholder = folder.placeholders().next().is_some();
    has_placeholder.then_some(folder)
}

/// What the parameter `name` decides, if it stands in one of these options and in no argument.
pub fn setting_of(row: &Row<'_>, name: &str) -> Option<String> {
    let uses = |value: &Argument<'_>| value.placeholders().any(|it| it.param.name == name);
    if row.arguments().iter().any(uses) {
        return None;
    }
    if let Some(folder) = chosen_folder(&row.options).filter(uses) {
        return Some(match folder.pieces.len() {
            1 => "The folder to run in. The other paths count from it.".to_owned(),
            _ => format!("Chooses the folder to run in, `{}`.", folder.source),
        });
    }
    let mut variables = row.options.set.iter();
    let (variable, _) = variables.find(|(_, value)| uses(&read(value, &mut Vec::new())))?;
    Some(format!("Sets the variable {variable}."))
}

/// The items of `set=A={a:word},B=1`. A comma inside a placeholder separates nothing.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut is_in_braces = false;
    list.split(move |c| {
        match c {
            '{' => is_in_braces = true,
            '}' => is_in_braces = false,
            _ => {}
        }
        c == ',' && !is_in_braces
    })
}

/// Adds the parameters of these options to `params`, which has those of the arguments.
pub(crate) fn add_params<'a>(
    options: &Options<'a>,
    params: &mut Vec<Param<'a>>,
    faults: &mut Vec<SpannedProblem<'a>>,
) {
    for &(_, value) in &options.set {
        let value = read(value, faults);
        for placeholder in value.placeholders() {
            if placeholder.param.is_list() {
                let problem = Problem::new("a variable cannot hold a list", "remove the `...`");
                faults.push(problem.at(placeholder.source));
            }
        }
        template::declare(&value, params, faults);
    }
    if let Some(written) = options.cwd {
        let folder = read(written, faults);
        for placeholder in folder.placeholders() {
            if let Some(problem) = folder_fault(&folder, &placeholder.param, params) {
                faults.push(problem.at(placeholder.source));
            }
        }
        template::declare(&folder, params, faults);
    }
}

fn folder_fault(folder: &Argument<'_>, param: &Param<'_>, others: &[Param<'_>]) -> Option<Problem> {
    let name = quote(param.name);
    let (cause, remedy) = match param.kind {
        _ if param.is_list() => ("a call has one working folder".into(), "remove the `...`"),
        ParamType::Word | ParamType::Enum(_) | ParamType::Int { .. } => return None,
        ParamType::Path if folder.pieces.len() > 1 => (
            format!("{name} can be any path, so nothing can stand beside it"),
            "use `word` or `enum` for a part of the folder's name",
        ),
        // Every other path is counted from the working folder, so this one would name two places.
        ParamType::Path if others.iter().any(|other| other.name == param.name) => (
            format!("{name} is the working folder, and cannot also be a path inside it"),
            "write `.` there",
        ),
        ParamType::Path => return None,
        _ => (
            format!("the type of {name} does not suit a folder"),
            "use `path`, `word`, `enum` or `int`",
        ),
    };
    Some(Problem::new(cause, remedy))
}

/// `value` with the caller's values in it, or `None` if an optional one is absent.
pub(crate) fn fill(value: &Argument<'_>, bound: &[BoundParam<'_>]) -> Option<OsString> {
    let mut text = OsString::new();
    for piece in &value.pieces {
        match piece {
            Piece::Literal(literal) => text.push(literal),
            Piece::Placeholder(placeholder) => {
                let name = placeholder.param.name;
                let given = bound.iter().find(|given| given.param.name == name)?;
                text.push(given.items.first()?);
            }
        }
    }
    Some(text)
}
