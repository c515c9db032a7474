//! `run_script`.
//!
//! Only `nodus` and `javascript` run a script. Each drives a [`Session`](session::Session), which
//! starts the tools that the script asks for and collects their results. Each of those calls takes
//! the whole pipeline through [`NestedCalls`].

mod ending;
#[cfg_attr(not(feature = "javascript"), path = "javascript/unavailable.rs")]
mod javascript;
mod memory;
mod nested;
mod nodus;
mod other_language;
mod session;
mod source;

use std::path::Path;

use limits_core::internal::quote;
use serde_json::json;

use super::params::Params;
use super::schema::Schema;
use super::{Audience, Context, Kind, Placement, Stop, Terms};
use crate::model::{Answer, Description, Language, Refusal};
use crate::policy::{Diagnostic, Policy};
pub(crate) use memory::ScriptMemory;
pub(crate) use nested::{NestedCalls, ParentScript};
pub(crate) use nodus::Functions;
use source::Source;
pub(crate) use source::read_script;

pub(crate) struct RunScript;

impl Kind for RunScript {
    type Plan = (Language, Source);

    fn describe(&self, policy: &Policy, audience: Audience) -> Result<Description, Refusal> {
        let (primer, source_help, language_help) = match default_language(policy) {
            Language::Nodus => (
                nodus::PRIMER,
                "The Nodus script.",
                "Default: nodus. With javascript, `source` is plain JavaScript that calls `await tools.NAME(args)` and prints with console.log.",
            ),
            Language::JavaScript => (javascript::primer()?, "The script.", "Default: javascript."),
        };
        let mut schema = Schema::default().required("source", "string", source_help);
        if javascript::primer().is_ok() {
            let names = [Language::Nodus, Language::JavaScript].map(Language::name);
            let language = json!({"type": "string", "enum": names, "description": language_help});
            schema = schema.with("language", language, false);
        }
        Ok(schema.with_async_for(audience).describe(primer))
    }

    fn terms(&self, policy: &Policy) -> Terms {
        if policy.settings.initial.scripts_outlive_sync {
            Terms::in_lane(Placement::Auto)
        } else {
            Terms::in_lane(Placement::Sync)
        }
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Self::Plan, Refusal> {
        let params = Params::of(context, &["source", "language"])?;
        let source = match &context.call.script_file {
            Some(file) => Source::read(file, &context.limits)?,
            None => Source::inline(params.text("source")?),
        };
        context.entry.set_source(&source.bytes);
        let language = match params.optional_text("language")? {
            None | Some("") => (source.path.as_deref().and_then(Language::of_file))
                .unwrap_or_else(|| default_language(&context.services.policy)),
            Some(name) => Language::named(name).ok_or_else(|| {
                Refusal::invalid_arguments(format!(
                    "there is no script language {}; `language` takes `nodus` or `javascript`",
                    quote(name)
                ))
            })?,
        };
        Ok((language, source))
    }

    fn run((language, source): Self::Plan, context: &mut Context<'_>) -> Result<Answer, Stop> {
        let mut result = match language {
            Language::Nodus => nodus::run(&source, context),
            Language::JavaScript => javascript::run(&source, context)?,
        };
        context.advise_on_timeout(&mut result);
        if let Some(error) = &mut result.error {
            if ["syntax", "name"].contains(&error.kind.as_str()) {
                error.hint = other_language::hint(language, &source, error.hint.take());
            }
            if context.call.script_file.is_none() {
                error.file = None;
            }
        }
        Ok(result.into())
    }
}

/// Compiles the script of `context`, which came from `file`, and returns its first fault.
pub(crate) fn check(context: &mut Context<'_>, file: &Path) -> Result<Option<Diagnostic>, Refusal> {
    context.adopt_terms(&RunScript)?;
    let (language, source) = RunScript.prepare(context)?;
    let fault = match language {
        Language::Nodus => nodus::check(&source, context, file),
        Language::JavaScript => javascript::check(&source, context, file)?,
    };
    Ok(fault.map(|fault| fault.map_hint(|hint| other_language::hint(language, &source, hint))))
}

fn default_language(policy: &Policy) -> Language {
    policy.settings.latest_sound().script_language
}
