//! Hints for a name that is declared nowhere: a slip, a missing import, or another language's word.

use crate::hints::nearest_among;
use crate::library;
use crate::machine::Native;

const ONLY_WAY_OUT: &str = "a script reaches the outside only through `tool_call(name, args)`";

/// What to write in place of `name`. `is_call` says whether it was called.
pub(super) fn hint<'a>(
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
    if !is_call {
        return match library::module(&lowercase) {
            Some(module) if module.is_offered() => Some(format!(
                "add `import \"std:{}\" as {name}` at the top",
                module.name
            )),
            Some(_) => Some(ONLY_WAY_OUT.to_owned()),
            None => nearest_among(name, in_scope),
        };
    }
    if let Some(advice) = library::import_hint(name) {
        return Some(advice);
    }
    let builtins = library::modules().flat_map(|module| {
        let natives = module.natives.iter().filter(|native| !native.is_left_out());
        natives
            .filter_map(Native::global_name)
            .chain(module.globals.iter().copied())
    });
    nearest_among(name, in_scope.chain(builtins.map(|name| name as &str)))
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
            "add `import \"std:math\" as math`, then use `math.parse_int(text)` or `math.to_int(x)`"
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
