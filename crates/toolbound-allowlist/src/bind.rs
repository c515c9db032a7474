//! Matches a caller's named values to a row's parameters.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::slice;

use limits_core::Limits;
use limits_core::internal::{format_size, nearest, quote};

use crate::argv::{Argv, Bound, Budget};
use crate::flaw::Problem;
use crate::param::{ARGS, Param, ParamType, Presence, STDIN};
use crate::protected::PathGuard;
use crate::value::Scalar;
use crate::workspace::working_folder;
use crate::{Refusal, Row, Value, Workspace};

/// One call of a row, checked and ready to be spawned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation<'v> {
    argv: Vec<OsString>,
    cwd: PathBuf,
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
        let cwd = working_folder(self, workspace)?;
        self.check_names(values)?;
        let given = |param: &Param<'_>| {
            let entry = values.iter().find(|(name, _)| *name == param.name);
            entry.map_or(&Value::Null, |(_, value)| value)
        };

        let guard = LazyCell::new(|| PathGuard::new(self, workspace, &cwd));
        // The values are charged as they come, before any path is followed, since argv may be
        // far shorter than what it took to check them.
        let mut budget = Budget::new(limits);
        let mut bind =
            |param| bind_param(param, given(param), &mut budget, |path| guard.admit(path));
        let bound = self
            .placeholders
            .iter()
            .map(&mut bind)
            .collect::<Result<Vec<_>, _>>()?;

        let mut argv = Argv::new(self, limits);
        for argument in self.arguments() {
            argv.expand(&argument, &bound)?;
        }
        let mut notes = Vec::new();
        if self.takes_args() {
            (bind(&ARGS)?.items.into_iter()).try_for_each(|item| argv.push(ARGS.name, item))?;
        } else if !given(&ARGS).is_empty() {
            notes.push("`args` was ignored: this tool's arguments are pinned".to_owned());
        }
        Ok(Invocation {
            argv: argv.finish(),
            stdin: stdin(given(&STDIN), limits)?,
            cwd,
            notes,
        })
    }

    /// This stops at the first stranger, so its work is bounded by the row and not by the caller.
    fn check_names(&self, values: &[(&str, Value<'_>)]) -> Result<(), Refusal> {
        let names = || self.params().map(Param::name);
        for (position, &(name, _)) in values.iter().enumerate() {
            let problem = if name != ARGS.name && names().all(|known| known != name) {
                let takes = match names().map(quote).collect::<Vec<_>>().join(", ") {
                    list if list.is_empty() => "it takes none".to_owned(),
                    list => format!("it takes {list}"),
                };
                let remedy =
                    nearest(name, names()).map_or(takes, |near| format!("did you mean `{near}`?"));
                Problem::new(
                    format!("is not a parameter of {}", quote(self.name())),
                    remedy,
                )
            } else if values[..position]
                .iter()
                .any(|&(earlier, _)| earlier == name)
            {
                Problem::new("is given twice", "give it once")
            } else {
                continue;
            };
            return Err(Refusal::of_value(name, problem));
        }
        Ok(())
    }
}

fn bind_param<'p>(
    param: &'p Param<'p>,
    given: &Value<'_>,
    budget: &mut Budget<'_>,
    admit_path: impl Fn(&str) -> Result<OsString, Problem>,
) -> Result<Bound<'p>, Refusal> {
    let refuse = |problem| Refusal::of_value(param.name, problem);
    // Empty text is a value only where it can be one. Elsewhere it is how models say "none".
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
        budget.charge(param.name, text.len())?;
        items.push(match param.kind {
            ParamType::Path => admit_path(text).map_err(refuse)?,
            _ => text.into(),
        });
    }
    Ok(Bound { param, items })
}

fn stdin<'v>(given: &Value<'v>, limits: &Limits) -> Result<&'v str, Refusal> {
    match *given {
        Value::Null => Ok(""),
        Value::Text(text) if text.len() <= limits.max_stdin_size() => Ok(text),
        Value::Text(_) => {
            let most = format_size(limits.max_stdin_size() as u64);
            Err(Refusal::of_limit(STDIN.name, "max_stdin_size", &most))
        }
        _ => {
            let problem = Problem::new(format!("cannot be {}", given.describe()), "give text");
            Err(Refusal::of_value(STDIN.name, problem))
        }
    }
}
