//! What a caller is told about the tools: names, descriptions and JSON schemas.

use std::time::Instant;

use limits_core::internal::format_duration;
use limits_core::{Lane, Limits};
use serde::Serialize;
use serde_json::{Map, Value, json};
use toolbound_allowlist::internal::working_folder;
use toolbound_allowlist::{Param, ParamType, Row, RowLane, Verdict};

use crate::call::request::{JOB_CANCEL, JOB_STATUS, READ_OUTPUT, RUN_SCRIPT, is_built_in};
use crate::call::{Caller, limits_of};
use crate::engine::Engine;
use crate::error::Refusal;
use crate::policy::{Description, Hints, Rules};

/// A tool that can be called. It serializes with its hints, as `toolbound tools --json` shows it.
#[derive(Debug, Clone, Serialize)]
pub struct Tool {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    description: String,
    input_schema: Value,
    #[serde(flatten)]
    hints: Hints,
}

impl Tool {
    /// What [`Call::tool`](crate::Call::tool) takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A name for people, if the operator gave one.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// The operator's description, or one made from the tool's row.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of its arguments: a flat object, valid in draft-07 and 2020-12.
    pub fn input_schema(&self) -> &impl Serialize {
        &self.input_schema
    }
}

/// What the operator says of a tool's effects.
pub fn hints(tool: &Tool) -> Hints {
    tool.hints
}

/// A name in the allowlist or in `toolbound.toml`, as the operator sees it.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Listing {
    /// It can be called.
    Runnable(Tool),
    /// It cannot.
    NotRunnable {
        /// The name.
        name: String,
        /// Why not, and the remedy.
        reason: String,
    },
}

impl Engine {
    /// What `caller` can run in `lane`: the allowlist's tools in its order, then the built-in ones.
    pub(crate) fn tools(&self, caller: &Caller, lane: Lane) -> Vec<Tool> {
        let runnable =
            self.listings(caller, lane)
                .into_iter()
                .filter_map(|listing| match listing {
                    Listing::Runnable(tool) => Some(tool),
                    Listing::NotRunnable { .. } => None,
                });
        runnable
            .chain(built_ins(&self.limits, lane).filter(|tool| caller.may_call(&tool.name)))
            .collect()
    }

    pub(crate) fn listings(&self, caller: &Caller, lane: Lane) -> Vec<Listing> {
        let (rules, config) = (
            self.policy.rules(&self.limits).ok(),
            self.policy.descriptions(),
        );
        let until = (lane == Lane::Sync).then(|| Instant::now() + self.limits.listing_hash_time());
        let allowlist = rules.as_ref().map(|rules| &rules.allowlist);
        let entries = allowlist
            .into_iter()
            .flat_map(|allowlist| allowlist.entries());
        let rows = entries
            .filter(|entry| caller.may_call(entry.name()))
            .map(|entry| {
                let usable = |row: Row<'_>| {
                    let obstacle = rules
                        .as_ref()
                        .and_then(|rules| self.obstacle(rules, &row, until));
                    obstacle.map_or(Ok(()), |refusal| Err(refusal.message))?;
                    Ok(self.describe(&row, config.tools.get(row.name()), lane))
                };
                let tool = match entry.verdict() {
                    Verdict::Allowed(row) => usable(row),
                    Verdict::Blocked(blocked) => Err(blocked.to_string()),
                    Verdict::NotFound => Err(String::new()),
                };
                let name = entry.name().to_owned();
                tool.map_or_else(
                    |reason| Listing::NotRunnable { name, reason },
                    Listing::Runnable,
                )
            });
        let has_row = |name: &str| {
            allowlist.is_some_and(|list| !matches!(list.lookup(name), Verdict::NotFound))
        };
        let described_only = config
            .tools
            .keys()
            .filter(|name| !has_row(name) && !is_built_in(name));
        let reason =
            "toolbound.toml describes it, but only a GREEN row in the allowlist makes it runnable";
        rows.chain(described_only.map(|name| Listing::NotRunnable {
            name: name.clone(),
            reason: reason.to_owned(),
        }))
        .collect()
    }

    /// What would block every call of `row`. A program not hashed by `until` is taken on trust.
    fn obstacle(&self, rules: &Rules, row: &Row<'_>, until: Option<Instant>) -> Option<Refusal> {
        let is_late = || until.is_some_and(|until| Instant::now() >= until);
        working_folder(row, &self.policy.workspace)
            .err()
            .map(Refusal::from)
            .or_else(|| Some(self.sandbox_for(rules, row).err()?.refusal(row)))
            .or_else(|| {
                rules
                    .verify(row, &self.limits, is_late)
                    .err()
                    .filter(|_| !is_late())
            })
    }

    fn describe(&self, row: &Row<'_>, written: Option<&Description>, lane: Lane) -> Tool {
        let text = written.and_then(|written| written.text.clone());
        let mut description = text.unwrap_or_else(|| format!("Runs `{}`.", row.usage()));
        let limits = limits_of(row, self.limits.clone());
        match row.lane() {
            _ if lane != Lane::Sync => {}
            RowLane::Job => description.push_str(" Answers with a job_id for job_status."),
            RowLane::Auto => description.push_str(&format!(
                " If it takes over {}, it answers with a job_id for job_status.",
                format_duration(limits.sync_budget())
            )),
            _ => {}
        }
        let help = |param: &Param<'_>| written?.params.get(param.name()).map(String::as_str);
        let params = row
            .params()
            .map(|param| (param.name(), param_schema(param, help(param))));
        let required: Vec<_> = row
            .params()
            .filter(|param| param.is_required())
            .map(Param::name)
            .collect();
        let may_be_job = lane == Lane::Sync && row.lane() != RowLane::Job;
        Tool {
            name: row.name().to_owned(),
            title: written.and_then(|written| written.title.clone()),
            description,
            input_schema: object_schema(params.chain(may_be_job.then(async_param)), &required),
            hints: written.map(|written| written.hints).unwrap_or_default(),
        }
    }
}

/// `additionalProperties` is left open for `_limits`; unknown names are refused when they come.
fn object_schema<'a>(
    params: impl IntoIterator<Item = (&'a str, Value)>,
    required: &[&str],
) -> Value {
    let properties: Map<_, _> = params
        .into_iter()
        .map(|(name, schema)| (name.to_owned(), schema))
        .collect();
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

fn param_schema(param: &Param<'_>, help: Option<&str>) -> Value {
    let (mut schema, usual_help) = match param.kind() {
        ParamType::Int { min, max, .. } => {
            let mut schema = json!({"type": "integer"});
            for (key, bound) in [("minimum", min), ("maximum", max)] {
                bound.iter().for_each(|bound| schema[key] = json!(bound));
            }
            (schema, None)
        }
        ParamType::Enum(words) => (json!({"type": "string", "enum": words}), None),
        ParamType::Flag(flag) => (json!({"type": "boolean"}), Some(format!("Adds {flag}."))),
        ParamType::Word => (
            json!({"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_.:/-]*$"}),
            None,
        ),
        ParamType::Path => (
            json!({"type": "string"}),
            Some("A path inside the workspace.".to_owned()),
        ),
        _ => {
            let usual_help = match param.name() {
                "args" => Some("The program's arguments. No shell reads them."),
                "stdin" => Some("The program's standard input."),
                _ => None,
            };
            (json!({"type": "string"}), usual_help.map(str::to_owned))
        }
    };
    if param.is_list() {
        schema = json!({"type": "array", "items": schema});
    }
    match param.default_value() {
        Some(toolbound_allowlist::Value::Int(number)) => schema["default"] = json!(number),
        Some(toolbound_allowlist::Value::Bool(on)) => schema["default"] = json!(on),
        Some(toolbound_allowlist::Value::Text(text)) => schema["default"] = json!(text),
        _ => {}
    }
    if let Some(help) = help.or(usual_help.as_deref()) {
        schema["description"] = json!(help);
    }
    schema
}

fn param<'a>(name: &'a str, kind: &str, help: &str) -> (&'a str, Value) {
    (name, json!({"type": kind, "description": help}))
}

fn async_param<'a>() -> (&'a str, Value) {
    param(
        "_async",
        "boolean",
        "Run as a job, for long work: answers at once with a job_id.",
    )
}

fn built_ins(limits: &Limits, lane: Lane) -> impl Iterator<Item = Tool> {
    let tool = |name: &str, description: &str, params: Vec<(&str, Value)>, read_only| Tool {
        name: name.to_owned(),
        title: None,
        description: description.to_owned(),
        input_schema: object_schema(params.iter().cloned(), &[params[0].0]),
        hints: Hints {
            read_only,
            ..Hints::default()
        },
    };
    let is_remote = lane == Lane::Sync;
    let source = std::iter::once(param("source", "string", "The Nodus script."));
    let job_id = || param("job_id", "string", "From the answer that started the job.");
    let longest_wait = format!(
        "Seconds to wait for the job to end, up to {}.",
        limits.sync_budget().as_secs()
    );
    let always = [
        tool(
            RUN_SCRIPT,
            toolbound_vm::PRIMER,
            source.chain(is_remote.then(async_param)).collect(),
            None,
        ),
        tool(
            READ_OUTPUT,
            "Reads the stored output of a truncated result. With `pattern`, shows the matching lines with \
             their numbers and context; without, the text from `offset`. If more follows, the result has \
             `next_offset`.",
            vec![
                param("output_id", "string", "From the truncated result."),
                param(
                    "pattern",
                    "string",
                    "Text or a regular expression to find; (?i) ignores case.",
                ),
                param("offset", "integer", "Characters to skip."),
                param("limit", "integer", "Characters to return, at most."),
            ],
            Some(true),
        ),
    ];
    let for_jobs = [
        tool(
            JOB_STATUS,
            "Gives a job's result, or its status and output so far. `ok` is null until the job has ended.",
            vec![job_id(), param("wait", "number", &longest_wait)],
            Some(true),
        ),
        tool(
            JOB_CANCEL,
            "Ends a queued or running job and gives its output so far.",
            vec![job_id()],
            None,
        ),
    ];
    always
        .into_iter()
        .chain(for_jobs.into_iter().filter(move |_| is_remote))
}
