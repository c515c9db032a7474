//! Matches a caller's named values to a row's parameters.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::slice;

use limits_core::Limits;
use limits_core::internal::{format_size, key, likely_parameter, quote};

use crate::argv::{ArgumentCounter, Argv, BoundParam};
use crate::param::{ARGS, Param, ParamType, Presence, STDIN};
use crate::problem::Problem;
use crate::programs::git::pathspec_positions;
use crate::protected::PathGuard;
use crate::resolve::resolve_or_keep;
use crate::template::Argument;
use crate::value::Scalar;
use crate::workspace::working_folder;
use crate::{Refusal, Row, Value, Workspace, settings};

/// One call of a row, checked and ready to be spawned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation<'v> {
    argv: Vec<OsString>,
    cwd: PathBuf,
    variables: Vec<(String, OsString)>,
    stdin: &'v str,
    notes: Vec<String>,
}

impl<'v> Invocation<'v> {
    /// The program, then its arguments.
    pub fn argv(&self) -> &[OsString] {
        &self.argv
    }

    /// The working folder, to which the paths in [`Invocation::argv`] are relative.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// The tool's standard input, which is empty unless the row has `stdin=on`.
    pub fn stdin(&self) -> &'v str {
        self.stdin
    }

    /// What the caller should be told, such as that its `args` were ignored.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// The variables of `set=`, with the caller's values in them.
pub fn variables<'i>(invocation: &'i Invocation<'_>) -> &'i [(String, OsString)] {
    &invocation.variables
}

/// Says why no caller may give a path, in words that follow "which is". The path is absolute.
pub type PathCheck<'a> = &'a dyn Fn(&Path) -> Option<&'static str>;

/// [`Row::bind`], which also refuses a path if `check` objects to it or to where it leads.
///
/// # Errors
/// As for [`Row::bind`].
pub fn bind_checked<'v>(
    row: &Row<'_>,
    values: &[(&str, Value<'v>)],
    workspace: &Workspace,
    limits: &Limits,
    check: PathCheck<'_>,
) -> Result<Invocation<'v>, Refusal> {
    row.bind_with(values, workspace, limits, check)
}

impl Row<'_> {
    /// Builds the call that `values` ask for.
    ///
    /// Paths are checked against the file system as it is now. Only a sandbox can stop another
    /// process from changing a link between this check and the tool's use of it.
    ///
    /// # Errors
    /// If a value is unknown, missing, of the wrong type, too large, or could act as an option or
    /// leave the workspace; or if the row itself cannot run in this workspace.
    pub fn bind<'v>(
        &self,
        values: &[(&str, Value<'v>)],
        workspace: &Workspace,
        limits: &Limits,
    ) -> Result<Invocation<'v>, Refusal> {
        self.bind_with(values, workspace, limits, &|_| None)
    }

    fn bind_with<'v>(
        &self,
        values: &[(&str, Value<'v>)],
        workspace: &Workspace,
        limits: &Limits,
        check: PathCheck<'_>,
    ) -> Result<Invocation<'v>, Refusal> {
        let mut cwd = working_folder(self, workspace)?;
        self.check_names(values)?;
        let given = |param: &Param<'_>| {
            let entry = values.iter().find(|(name, _)| *name == param.name);
            entry.map_or(&Value::Null, |(_, value)| value)
        };

        // Count each value against the limits before its path is followed. Counting argv alone
        // would not bound that work, since a long path can resolve to a short argument.
        let mut counter = ArgumentCounter::new(limits);
        let mut bound = Vec::new();
        // The folder comes first, since every other path is counted from it.
        let folder = settings::chosen_folder(&self.options);
        if let Some(folder) = &folder {
            for param in folder.placeholders().map(|placeholder| &placeholder.param) {
                let as_it_is = |path: &str| Ok(path.into());
                bound.push(bind_param(param, given(param), &mut counter, as_it_is)?);
            }
            let guard = PathGuard::new(self, workspace, workspace.root(), check);
            cwd = admit_folder(folder, &bound, &guard, workspace)?;
        }

        let guard = LazyCell::new(|| PathGuard::new(self, workspace, &cwd, check));
        let mut bind =
            |param| bind_param(param, given(param), &mut counter, |path| guard.admit(path));
        let in_folder = Vec::from_iter(bound.iter().map(|value| value.param.name));
        for param in &self.placeholders {
            if !in_folder.contains(&param.name) {
                bound.push(bind(param)?);
            }
        }
        let mut variables = Vec::new();
        for &(name, value) in &self.options.set {
            if let Some(value) = settings::fill(&settings::read(value, &mut Vec::new()), &bound) {
                variables.push((name.to_owned(), value));
            }
        }

        let mut argv = Argv::new(self, limits);
        let arguments = self.arguments();
        let pathspecs = pathspec_positions(self, &arguments);
        for (position, argument) in arguments.iter().enumerate() {
            argv.expand(argument, pathspecs.contains(&position), &bound)?;
        }
        let mut notes = Vec::new();
        if self.takes_args() {
            for item in bind(&ARGS)?.items {
                argv.push(ARGS.name, item)?;
            }
        } else if !given(&ARGS).is_empty() {
            notes.push("`args` was ignored: this tool's arguments are pinned".to_owned());
        }
        Ok(Invocation {
            argv: argv.finish(),
            stdin: stdin(given(&STDIN), limits)?,
            cwd,
            variables,
            notes,
        })
    }

    /// Refuses the first unknown or repeated name. Stopping there bounds the work by the row's
    /// parameters, however many values the caller sends.
    pub(crate) fn check_names(&self, values: &[(&str, Value<'_>)]) -> Result<(), Refusal> {
        for (position, &(name, _)) in values.iter().enumerate() {
            if name != ARGS.name && self.params().all(|param| param.name != name) {
                return Err(Refusal::of_value(name, self.unknown_parameter(name)));
            }
            if values[..position]
                .iter()
                .any(|&(earlier, _)| earlier == name)
            {
                let problem = Problem::new("is given twice", "give it once");
                return Err(Refusal::of_value(name, problem));
            }
        }
        Ok(())
    }

    fn unknown_parameter(&self, name: &str) -> Problem {
        let known: Vec<&str> = self.params().map(Param::name).collect();
        let remedy = if let Some(near) = likely_parameter(name, &known) {
            format!("did you mean `{near}`?")
        } else if known.is_empty() {
            "it takes none".to_owned()
        } else {
            let quoted: Vec<String> = known.into_iter().map(quote).collect();
            format!("it takes {}", quoted.join(", "))
        };
        let cause = format!("is not a parameter of {}", quote(self.name()));
        Problem::new(cause, remedy)
    }
}

/// The working folder that a caller has chosen. It is the workspace if they have chosen none.
fn admit_folder(
    folder: &Argument<'_>,
    bound: &[BoundParam<'_>],
    guard: &PathGuard<'_>,
    workspace: &Workspace,
) -> Result<PathBuf, Refusal> {
    let (Some(chosen), Some(first)) = (settings::fill(folder, bound), bound.first()) else {
        return Ok(workspace.root().to_owned());
    };
    let refuse = |problem| Refusal::of_value(first.param.name, problem);
    let chosen = chosen.to_string_lossy();
    let admitted = guard.admit(&chosen).map_err(refuse)?;
    let cwd = resolve_or_keep(&workspace.root().join(admitted)).target;
    if !cwd.starts_with(workspace.root()) || !cwd.is_dir() {
        let cause = format!("names {}, which is not a folder", quote(&chosen));
        let remedy = "give a folder that exists, counted from the workspace";
        return Err(refuse(Problem::new(cause, remedy)));
    }
    Ok(cwd)
}

fn bind_param<'p>(
    param: &'p Param<'p>,
    given: &Value<'_>,
    counter: &mut ArgumentCounter<'_>,
    admit_path: impl Fn(&str) -> Result<OsString, Problem>,
) -> Result<BoundParam<'p>, Refusal> {
    let refuse = |problem| Refusal::of_value(param.name, problem);
    // Models send empty text for "not given", so it counts as a value only for `text` and `any`.
    let is_unset = *given == Value::Null || (given.is_empty() && !param.kind.is_free_text());
    let values = match (param.presence, given) {
        (Presence::Required, Value::Null) => {
            return Err(refuse(Problem::new(
                "is missing",
                format!("give {}", param.kind.wants()),
            )));
        }
        (Presence::Default(default), _) if is_unset => &[Value::Text(default)],
        (Presence::Optional | Presence::List, _) if given.is_empty() => &[][..],
        (Presence::List, Value::List(items)) => items,
        _ => slice::from_ref(given),
    };
    let mut items = Vec::new();
    for value in values {
        let text = match (param.kind.accept(value).map_err(refuse)?, &param.kind) {
            (Scalar::Text(text), _) => text,
            (Scalar::Int(number), _) => &number.to_string(),
            (Scalar::Bool(true), ParamType::Flag(flag)) => flag,
            (Scalar::Bool(_), _) => continue,
        };
        counter.add(param.name, text.len())?;
        items.push(match param.kind {
            ParamType::Path => admit_path(text).map_err(refuse)?,
            _ => text.into(),
        });
    }
    Ok(BoundParam { param, items })
}

fn stdin<'v>(given: &Value<'v>, limits: &Limits) -> Result<&'v str, Refusal> {
    match *given {
        Value::Null => Ok(""),
        Value::Text(text) if text.len() <= limits.max_stdin_size() => Ok(text),
        Value::Text(_) => {
            let most = format_size(limits.max_stdin_size() as u64);
            Err(Refusal::of_limit(STDIN.name, key::max_stdin_size, &most))
        }
        _ => {
            let problem = Problem::new(format!("cannot be {}", given.describe()), "give text");
            Err(Refusal::of_value(STDIN.name, problem))
        }
    }
}
