//! Reading a call's JSON as the values of a row's parameters.
//!
//! Hosts and models do not always send the type that a schema asks for: a list may come as its
//! JSON text, and a blank may stand for "not given". Such a value is read as it was meant, but
//! only where the parameter's type shows that. A single text is never changed.

use std::borrow::Cow;
use std::path::Path;
use std::slice;

use limits_core::internal::quote;
use serde_json::Value as Json;
use toolbound_allowlist::{Param, ParamType, Row, Value};

use crate::support::files;
use crate::support::json::parse_embedded;
use crate::tools::{Audience, Context};

/// The arguments that are meant for `row`, each in the form that its parameter takes. A name in
/// `ignored` is dropped unless the row has such a parameter.
pub(crate) fn for_row<'a>(
    row: &Row<'_>,
    context: &Context<'a>,
    ignored: &[String],
) -> Vec<(&'a str, Cow<'a, Json>)> {
    let mut values = Vec::new();
    for (name, json) in &context.call.arguments {
        let value = match row.params().find(|param| param.name() == name) {
            Some(param) => match as_meant(param, json, context.audience()) {
                Some(meant) => Cow::Owned(meant),
                None => Cow::Borrowed(json),
            },
            None if ignored.contains(name) => continue,
            None => Cow::Borrowed(json),
        };
        values.push((name.as_str(), value));
    }
    values
}

/// What `json` stands for, if that is not what it says.
fn as_meant(param: &Param<'_>, json: &Json, audience: Audience) -> Option<Json> {
    let kind = param.kind();
    let is_free_text = matches!(kind, ParamType::Text | ParamType::Any);
    let has_no_words = matches!(kind, ParamType::Int { .. } | ParamType::Flag(_));
    let text = match json {
        Json::String(text) => text.trim(),
        Json::Array(items) if !is_free_text && is_blank_list(items) => return Some(Json::Null),
        _ => return None,
    };
    // A script or a program has real lists, so its text for a list of texts is one item.
    let may_spell_list = !is_free_text || audience == Audience::Remote;
    if param.is_list()
        && may_spell_list
        && let Some(items) = parse_list(text, kind)
    {
        let is_blank = !is_free_text && is_blank_list(&items);
        return Some(if is_blank {
            Json::Null
        } else {
            Json::Array(items)
        });
    }
    match text {
        "" if !is_free_text && !param.is_required() => Some(Json::Null),
        "null" | "None" if has_no_words => Some(Json::Null),
        "True" if has_no_words => Some(Json::Bool(true)),
        "False" if has_no_words => Some(Json::Bool(false)),
        _ => None,
    }
}

fn is_blank_list(items: &[Json]) -> bool {
    matches!(items, [Json::Null]) || matches!(items, [Json::String(text)] if text.is_empty())
}

/// The list that `text` spells. Its items must be in quotes unless they are ints,
/// since `[1]` can as well be a pattern or a folder's name.
fn parse_list(text: &str, kind: &ParamType<'_>) -> Option<Vec<Json>> {
    if !text.starts_with('[') {
        return None;
    }
    let Json::Array(items) = parse_embedded(text)? else {
        return None;
    };
    let takes_numbers = matches!(kind, ParamType::Int { .. });
    if takes_numbers || items.is_empty() || items.iter().any(Json::is_string) {
        Some(items)
    } else {
        None
    }
}

/// A note on the first path that does not exist and looks like something else. Most programs say
/// that a path is missing, but git finds no change and no match in it, which reads as an answer.
pub(super) fn doubtful_path(
    row: &Row<'_>,
    values: &[(&str, Cow<'_, Json>)],
    cwd: &Path,
) -> Option<String> {
    for (name, json) in values {
        let takes_paths =
            |param: &Param<'_>| param.name() == *name && *param.kind() == ParamType::Path;
        if !row.params().any(takes_paths) {
            continue;
        }
        let items = json
            .as_array()
            .map_or(slice::from_ref(&**json), Vec::as_slice);
        for path in items.iter().filter_map(Json::as_str) {
            let remedy = if matches!(path, "null" | "None" | "undefined") {
                "to give no path, leave it out"
            } else if path.starts_with('[') && path.ends_with(']') {
                "give a path without brackets, or a real list where several are taken"
            } else if path.contains(['*', '?']) {
                "a path is never a pattern, so name the files or their folder"
            } else {
                continue;
            };
            if files::is_absent(&cwd.join(path)) {
                return Some(format!(
                    "`{name}`: nothing is named {}; {remedy}",
                    quote(path)
                ));
            }
        }
    }
    None
}

pub(crate) fn value_of(json: &Json) -> Value<'_> {
    match json {
        Json::Array(items) => Value::List(items.iter().map(scalar_of).collect()),
        scalar => scalar_of(scalar),
    }
}

fn scalar_of(json: &Json) -> Value<'_> {
    match json {
        Json::Null => Value::Null,
        Json::Bool(on) => Value::Bool(*on),
        Json::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(int), _) => Value::Int(int),
            (None, Some(float)) => Value::Float(float),
            (None, None) => Value::Other,
        },
        Json::String(text) => Value::Text(text),
        Json::Array(_) | Json::Object(_) => Value::Other,
    }
}
