//! `toolbound run`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::PossibleValue;
use toolbound_runtime::internal::{Operator, from_flags};
use toolbound_runtime::{Call, Overrides, Runtime};

use crate::limit_flags::ScriptLimits;
use crate::{Outcome, foreground, terminal};

/// Run a Nodus or JavaScript script
///
/// Exits with 0 if the script completes, and 1 otherwise.
#[derive(Debug, Args)]
#[command(after_help = r#"Examples:
  toolbound run report.nd
  toolbound run report.js
  toolbound run -e 'print(tool_call("search", {"pattern": "TODO"})["stdout"])'
  toolbound run --timeout 1s --max-memory 64MiB - < untrusted.nd"#)]
pub(crate) struct RunScript {
    /// The script's file, or - for standard input
    #[arg(required_unless_present = "source", conflicts_with = "source", value_parser = crate::path_flag::parser())]
    file: Option<PathBuf>,
    /// The script itself
    #[arg(short = 'e', value_name = "SOURCE", allow_hyphen_values = true)]
    source: Option<String>,
    #[command(flatten)]
    language: LanguageFlag,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    limits: ScriptLimits,
}

#[derive(Debug, Args)]
pub(crate) struct LanguageFlag {
    /// The script's language, in place of what its extension or `script_language` says
    #[arg(long, ignore_case = true, value_parser = [PossibleValue::new("nodus"), PossibleValue::new("javascript").alias("js")])]
    language: Option<String>,
}

impl LanguageFlag {
    pub(crate) fn apply(&self, script: Call) -> Call {
        match &self.language {
            Some(language) => script.arg("language", language),
            None => script,
        }
    }
}

impl RunScript {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let overrides = self.limits.overrides();
        let call = match self.file {
            Some(file) => script_at(&file, runtime, &overrides)?,
            None => Call::script(self.source.unwrap_or_default()),
        };
        let call = self.language.apply(call);
        let result = foreground::call(runtime, from_flags(call, overrides), "the script")?;
        foreground::show(&result, self.json)?;
        Ok(terminal::success_if(result.is_ok()))
    }
}

/// The call for the script in `file`. A pipe or a device is read here, since the runtime opens only
/// regular files, so that it never blocks. Such a script has no folder, and cannot import files.
pub(crate) fn script_at(file: &Path, runtime: &Runtime, overrides: &Overrides) -> io::Result<Call> {
    let from = |stream: &mut dyn Read| Operator::of(runtime).script_from(stream, overrides);
    if file == "-" {
        Ok(from(&mut io::stdin()))
    } else if file
        .metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir())
    {
        Ok(from(&mut File::open(file)?))
    } else {
        Ok(Call::script_file(file))
    }
}
