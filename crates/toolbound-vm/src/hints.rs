//! What to write instead: advice for mistakes that are common, or come from other languages.
//!
//! An error's message is the language's own and stays as it is; these go in its `hint`.

use std::ops::RangeInclusive;

use limits_core::internal::fixed::vm::LISTED_EXPORTS;
use limits_core::internal::{nearest, quote};
use toolbound_syntax::internal::BinaryOp;

use crate::bytecode::Module;
use crate::unwind::CatchableError;

pub(crate) const BYTES: &str = "tool output that is not UTF-8 arrives as bytes; make a string of it with \
                                `strings.from_bytes(b)`, from std:strings";

pub(crate) const LIST_JOINS: &str =
    "`+` and `+=` copy a whole list each time, so add items with `push(xs, item)`";

pub(crate) fn nearest_among<'a>(
    name: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<String> {
    nearest(name, candidates).map(|near| format!("did you mean {}?", quote(near)))
}

pub(crate) fn missing_export(name: &str, module: &Module) -> Option<String> {
    let names = || {
        module
            .exports
            .iter()
            .take(LISTED_EXPORTS)
            .map(|(name, _)| &**name)
    };
    match (module.name.as_str(), name) {
        ("std:json", "loads") => Some("write `decode`".to_owned()),
        ("std:json", "dumps" | "encode") => Some("write `stringify`".to_owned()),
        _ => nearest_among(name, names()).or_else(|| {
            Some(format!(
                "it exports: {}",
                names().collect::<Vec<_>>().join(", ")
            ))
        }),
    }
}

pub(crate) fn missing_key<'a>(key: Option<&str>, keys: impl Iterator<Item = &'a str>) -> String {
    key.and_then(|key| nearest_among(key, keys))
        .unwrap_or_else(|| "test with `has_key(map, key)` first".to_owned())
}

pub(crate) fn wrong_count(
    function: &str,
    expected: RangeInclusive<usize>,
    given: usize,
) -> CatchableError {
    let counts: Vec<String> = expected.map(|count| count.to_string()).collect();

    CatchableError::new(
        "call",
        format!(
            "{function} expected {} args, got {given}",
            counts.join(", ")
        ),
    )
}

/// For a builtin that was given the wrong number of arguments, as other languages would take them.
pub(crate) fn native_arguments(name: &str) -> Option<String> {
    match name {
        "min" | "max" => Some(format!("pass a list: `math.{name}([a, b, c])`")),
        "stringify" => Some("write `json.stringify(value, 2i)` to indent".to_owned()),
        _ => None,
    }
}

pub(crate) fn operands(op: BinaryOp, left: &str, right: &str) -> Option<String> {
    let either = |name| left == name || right == name;
    let advice = match op {
        _ if either("bytes") => BYTES,
        _ if either("nil") => {
            "one side is nil; a function without `return` gives nil, and so does `index_of` when it finds nothing"
        }
        BinaryOp::Add if either("string") => "convert with `str(x)`, or interpolate: `\"n=\\(x)\"`",
        BinaryOp::Add if either("list") => "add an item with `push(xs, item)`",
        BinaryOp::Multiply if either("float") && (either("string") || either("list")) => {
            "the count must be an int, as in `3i`"
        }
        BinaryOp::Modulo if left == "string" => "format text by interpolation: `\"n=\\(x)\"`",
        _ if either("string") => {
            "read a number from text with `math.parse_int(text)`, from std:math"
        }
        _ => return None,
    };
    Some(advice.to_owned())
}

pub(crate) fn iteration(type_name: &str) -> Option<String> {
    let advice = match type_name {
        "string" => {
            "write `for i in range(len(s))` for characters, or `for line in strings.lines(s)`"
        }
        "int" | "float" => "write `for i in range(n)`",
        _ => return not_a_map(type_name),
    };
    Some(advice.to_owned())
}

pub(crate) fn not_a_map(type_name: &str) -> Option<String> {
    if type_name != "record" {
        return None;
    }
    Some("`{name: 1}` is a record; quote the keys to make a map: `{\"name\": 1}`".to_owned())
}

pub(crate) fn indexing(type_name: &str) -> Option<String> {
    match type_name {
        "record" => Some("`{name: 1}` is a record, read as `r.name`; quote the keys to make a map: `{\"name\": 1}`".to_owned()),
        "string" => Some("a string cannot be changed; build a new one".to_owned()),
        other => Some(format!("the value is of type {other}")),
    }
}

/// Says which `std:` module to import for the function of this name, if any has one.
pub(crate) type ImportHint = fn(&str) -> Option<String>;

/// For `.name` on something that is not a record.
pub(crate) fn member(
    type_name: &str,
    name: &str,
    is_call: bool,
    import_hint: ImportHint,
) -> Option<String> {
    if type_name == "string"
        && let Some(call) = string_function(name)
    {
        return Some(format!(
            "add `import \"std:strings\" as strings`, then call `strings.{call}`"
        ));
    }
    let function = match (type_name, name) {
        ("map", _) if !is_call && !matches!(name, "length" | "size") => {
            return Some(format!("this is a map; write `m[\"{name}\"]`"));
        }
        ("map" | "list" | "string", "length" | "size" | "len") => "len(x)",
        ("list", "push" | "append") => "push(xs, item)",
        ("list", "pop") => "list_pop(xs)",
        ("list", "includes" | "contains") => "index_of(xs, item) != nil",
        ("list" | "string", "indexOf" | "index" | "index_of") | ("string", "find") => {
            "index_of(x, wanted)"
        }
        ("list" | "string", "count") => "count(x, wanted)",
        ("list", "forEach" | "find" | "some" | "every") => "for item in xs { ... }",

        ("map", "keys") => "keys(m)",
        ("map", "items") => return import_hint("entries"),
        ("string", "format") => "\"n=\\(x)\"",
        ("map", "values") => "values(m)",
        ("map", "has" | "contains" | "has_key" | "hasOwnProperty") => "has_key(m, key)",
        ("map", "set") => "m[key] = value",
        (_, "toString") => "str(x)",

        ("list" | "map" | "string", _) if let Some(advice) = import_hint(name) => {
            return Some(advice);
        }
        _ => {
            return Some(format!(
                "the value is of type {type_name}, which has no fields or methods"
            ));
        }
    };
    Some(format!("write `{function}`"))
}

/// The function of `std:strings` that does what another language's method does.
fn string_function(method: &str) -> Option<&'static str> {
    Some(match method {
        "split" => "split(s, separator)",
        "splitlines" => "lines(s)",
        "trim" | "strip" => "trim(s)",
        "upper" | "toUpperCase" => "upper(s)",
        "lower" | "toLowerCase" => "lower(s)",
        "includes" | "contains" => "contains(s, part)",
        "startswith" | "startsWith" | "starts_with" => "starts_with(s, prefix)",
        "endswith" | "endsWith" | "ends_with" => "ends_with(s, suffix)",
        "replace" | "replaceAll" => "replace(s, old, new)",
        "slice" | "substring" => "slice(s, start, end)",
        _ => return None,
    })
}
