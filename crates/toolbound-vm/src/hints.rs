//! What to write instead: advice for the habits that Python and JavaScript leave.
//!
//! An error's message is the language's own and stays as it is; these go in its `hint`.

use std::ops::RangeInclusive;

use limits_core::internal::{nearest, quote};
use toolbound_syntax::internal::BinaryOp;

use crate::bytecode::Module;
use crate::library::{self, Native, StdModule};
use crate::trap::Failure;

/// Keys or fields that are searched for a near one, while a script runs.
pub(crate) const CANDIDATES: usize = 16;

const ONLY_WAY_OUT: &str = "a script reaches the outside only through `tool_call(name, args)`";

/// For a name that is declared nowhere.
pub(crate) fn undefined<'a>(
    name: &str,
    is_call: bool,
    in_scope: impl Iterator<Item = &'a str>,
) -> Option<String> {
    if let Some(advice) = foreign_name(name) {
        return Some(advice.to_owned());
    }
    if !is_call && library::builtin(name).is_some() {
        return Some(format!(
            "a builtin is not a value; wrap it, as in `fn(x) {{ return {name}(x) }}`"
        ));
    }
    let lowercase = name.to_ascii_lowercase();
    if let Some(module) = library::module(&lowercase).filter(|_| !is_call) {
        return Some(match module.is_offered() {
            true => format!("add `import \"std:{}\" as {name}` at the top", module.name),
            false => ONLY_WAY_OUT.to_owned(),
        });
    }
    if let Some(advice) = in_library(name).filter(|_| is_call) {
        return Some(advice);
    }
    let builtins = library::modules().flat_map(|module| {
        let natives = module
            .natives
            .iter()
            .filter(|native| native.refusal().is_none());
        natives
            .filter_map(Native::global_name)
            .chain(module.globals.iter().copied())
    });
    nearest_among(
        name,
        in_scope.chain(builtins.filter(|_| is_call).map(|name| name as &str)),
    )
}

fn foreign_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "null" | "None" | "undefined" | "NULL" | "none" => "write `nil`",
        "True" | "TRUE" => "write `true`",
        "False" | "FALSE" => "write `false`",
        "def" | "function" | "func" | "lambda" => "write `fn name(a, b) { ... }`",
        "const" | "var" => "write `let name = value`",
        "and" => "write `&&`",
        "or" => "write `||`",
        "not" => "write `!`",
        "elif" => "write `else if`",
        "raise" => "write `throw value`",
        "await" | "async" => {
            "`tool_call` waits by itself; for several at once, use `tool_call_all([[name, args], ...])`"
        }
        "this" | "self" => "a method takes its record as its first parameter: `fn(self) { ... }`",
        "console" | "println" | "puts" | "echo" => "write `print(value)`",
        "int" | "parseInt" => {
            "`math_parse_int(text)` reads an int, and `math_to_int(x)` converts a number"
        }
        "float" | "parseFloat" | "Number" => {
            "add `import \"std:math\" as math`, then use `math.parse_float(text)` or `math.to_float(x)`"
        }
        "String" | "repr" => "write `str(value)`",
        "Object" | "dict" => {
            "a map is `{\"key\": value}`; see `keys(m)`, `values(m)` and `has_key(m, k)`"
        }
        "sorted" => {
            "add `import \"std:collections\" as collections`, then use `collections.sort(xs)`"
        }
        "enumerate" => "write `for i in range(len(xs)) { ... }`",
        "isinstance" | "typeof" => "compare `type(value)` with a name such as \"string\"",
        "open" | "require" | "fetch" | "os" | "process" => ONLY_WAY_OUT,
        "JSON" => {
            "add `import \"std:json\" as json`, then use `json.decode(text)` or `json.stringify(x)`"
        }
        _ => return None,
    })
}

/// Which module to import for a function.
fn in_library(name: &str) -> Option<String> {
    let declaration = format!("export fn {name}(");
    let exports = |module: &&StdModule| {
        module
            .natives
            .iter()
            .any(|native| native.is_exported() && native.name() == name)
            || module.source.contains(&declaration)
    };
    // `std:memory` has a `get` and a `delete` too, but those for maps are the ones meant.
    let module = library::module("collections")
        .into_iter()
        .chain(library::modules().filter(|module| module.is_offered()))
        .find(exports)?
        .name;
    Some(format!(
        "add `import \"std:{module}\" as {module}` at the top, then call `{module}.{name}(...)`"
    ))
}

pub(crate) fn nearest_among<'a>(
    name: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<String> {
    nearest(name, candidates).map(|near| format!("did you mean {}?", quote(near)))
}

pub(crate) fn missing_export(name: &str, module: &Module) -> Option<String> {
    /// More than any `std:` module has.
    const LISTED: usize = 64;
    let names = || module.exports.iter().take(LISTED).map(|(name, _)| &**name);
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
) -> Failure {
    let counts: Vec<String> = expected.map(|count| count.to_string()).collect();

    Failure::new(
        "call",
        format!(
            "{function} expected {} args, got {given}",
            counts.join(", ")
        ),
    )
}

pub(crate) fn operands(op: BinaryOp, left: &str, right: &str) -> Option<String> {
    let either = |name| left == name || right == name;
    let advice = match op {
        _ if either("bytes") => "tool output that is not UTF-8 arrives as bytes, not as a string",
        _ if either("nil") => {
            "one side is nil; a function without `return` gives nil, and so does `index_of` when it finds nothing"
        }
        BinaryOp::Add if either("string") => "convert with `str(x)`, or interpolate: `\"n=\\(x)\"`",
        BinaryOp::Add if either("list") => "add an item with `push(xs, item)`",
        BinaryOp::Multiply if either("float") && (either("string") || either("list")) => {
            "the count must be an int, as in `3i`"
        }
        BinaryOp::Modulo if left == "string" => "format text by interpolation: `\"n=\\(x)\"`",
        _ if either("string") => "read a number from text with `math_parse_int(text)`",
        _ => return None,
    };
    Some(advice.to_owned())
}

pub(crate) fn iteration(type_name: &str) -> Option<String> {
    let advice = match type_name {
        "string" => {
            "write `for i in range(len(s))` for characters, or `for line in str_split(s, \"\\n\")`"
        }
        "int" | "float" => "write `for i in range(n)`",
        _ => return not_a_map(type_name),
    };
    Some(advice.to_owned())
}

pub(crate) fn not_a_map(type_name: &str) -> Option<String> {
    (type_name == "record").then(|| {
        "`{name: 1}` is a record; quote the keys to make a map: `{\"name\": 1}`".to_owned()
    })
}

pub(crate) fn indexing(type_name: &str) -> Option<String> {
    match type_name {
        "record" => Some("`{name: 1}` is a record, read as `r.name`; quote the keys to make a map: `{\"name\": 1}`".to_owned()),
        "string" => Some("a string cannot be changed; build a new one".to_owned()),
        other => Some(format!("the value is of type {other}")),
    }
}

/// For `.name` on something that is not a record.
pub(crate) fn member(type_name: &str, name: &str, is_call: bool) -> Option<String> {
    let function =
        match (type_name, name) {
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
            ("string", "split") => "str_split(s, separator)",
            ("string", "splitlines") => "str_split(s, \"\\n\")",
            ("string", "trim" | "strip") => "str_trim(s)",
            ("string", "upper" | "toUpperCase") => "str_upper(s)",
            ("string", "lower" | "toLowerCase") => "str_lower(s)",
            ("string", "includes" | "contains") => "str_contains(s, part)",
            ("string", "startswith" | "startsWith" | "starts_with") => "str_startswith(s, prefix)",
            ("string", "endswith" | "endsWith" | "ends_with") => "str_endswith(s, suffix)",
            ("string", "replace" | "replaceAll") => "str_replace(s, old, new)",
            ("map", "keys") => "keys(m)",
            ("map", "items") => return in_library("entries"),
            ("string", "format") => "\"n=\\(x)\"",
            ("map", "values") => "values(m)",
            ("map", "has" | "contains" | "has_key" | "hasOwnProperty") => "has_key(m, key)",
            ("map", "set") => "m[key] = value",
            (_, "toString") => "str(x)",
            ("string", "slice" | "substring") => return Some(
                "add `import \"std:strings\" as strings`, then call `strings.slice(s, start, end)`"
                    .to_owned(),
            ),
            ("list" | "map" | "string", _) if let Some(advice) = in_library(name) => {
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
