//! What to change, for the mistakes that come from expecting Node, a browser or TypeScript.

use limits_core::internal::{nearest, quote};
use regex::Regex;

use crate::failure::Place;
use crate::protocol::{Thrown, When};

/// How the engine's message for `import()` begins.
pub(crate) const IMPORT_FAILURE: &str = "could not load module";

const NO_MODULES: &str = "a script has no modules, so no `import`, `export` or `require`; reach files and programs through `tools`";
const NO_TYPES: &str = "this is plain JavaScript; remove the TypeScript types";

/// Globals of other runtimes, and what to use in their place.
const MISSING_GLOBALS: &[(&[&str], &str)] = &[
    (&["require", "module", "exports"], NO_MODULES),
    (
        &["fetch", "XMLHttpRequest", "WebSocket"],
        "a script has no network, so no `fetch`; call one of `tools` that has",
    ),
    (
        &["process", "fs", "path", "os", "Deno", "Bun", "__dirname"],
        "this is not Node; reach files and programs through `tools`, print with `console.log`, and end with `return`",
    ),
    (
        &["Buffer"],
        "use `TextEncoder`, `TextDecoder`, `atob` and `btoa`, or `toBase64` and `toHex` of a `Uint8Array`",
    ),
    (
        &["Intl"],
        "use `toFixed`, `toISOString` and `localeCompare`",
    ),
    (
        &["URL", "URLSearchParams"],
        "take the text apart with a regular expression and `decodeURIComponent`",
    ),
    (&["string", "number", "boolean", "any"], NO_TYPES),
    (&["crypto"], "compute digests with one of `tools`"),
    (&["print"], "print with `console.log`"),
    (
        &["sleep"],
        "write `await new Promise(done => setTimeout(done, ms))`",
    ),
];

/// What a line that does not compile may hold. The first that matches gives the hint.
const SYNTAX_HINTS: &[(&str, &str)] = &[
    (r"^\s*(import|export)\b", NO_MODULES),
    (r"^\s*(interface|type|enum|declare)\s+\w", NO_TYPES),
    (r"\b(let|const|var)\s+(\w+|\[.*\]|\{.*\})\s*:", NO_TYPES),
    (
        r"[\w)]\??:\s*((string|number|boolean|any|unknown|void)\b|(Record|Array|Promise|Map|Set)<)",
        NO_TYPES,
    ),
    (
        r"[(,]\s*\w+\??:\s*[A-Z]\w*(\[\])?\s*[,)]|\):\s*[A-Z]",
        NO_TYPES,
    ),
    (
        r"\s(as|satisfies)\s+(const|string|number|any|unknown|[A-Z{])|\w<[\w\s,\[\]|<>]+>\(|[\w)\]]![.;,)\[]",
        NO_TYPES,
    ),
    (r"[“”‘’]", "this line has curly quotes; type straight ones"),
    (
        r"\btools\.\d",
        "write such a name in brackets: `tools[\"2fa\"]`",
    ),
];

/// `place` is where in `source` the error arose.
pub(crate) fn hint(
    thrown: &Thrown,
    place: Option<&Place>,
    source: &str,
    tools: &[String],
) -> Option<String> {
    let (text, caret) = place.map_or(("", 0), |place| (&place.excerpt, place.caret));
    let line = &without_strings(text);
    if source.trim_start().starts_with("```") {
        return Some("send the script without the ``` around it".to_owned());
    }
    if let Some((tool, kind)) = &thrown.refusal {
        return Some(refusal_hint(tool, kind, thrown.when, tools));
    }
    if thrown.when == When::Compiling {
        if String::from_iter(text.chars().take(caret))
            .trim_end()
            .ends_with("await")
        {
            return Some(
                "`await` works only in an `async` function; put `async` before this one".to_owned(),
            );
        }
        let matches = |pattern| Regex::new(pattern).is_ok_and(|regex| regex.is_match(line));
        let (_, hint) = SYNTAX_HINTS.iter().find(|(pattern, _)| matches(pattern))?;
        return Some((*hint).to_owned());
    }
    if let Some(name) = thrown.message.strip_suffix(" is not defined")
        && let Some(hint) = unknown_name_hint(name, line, tools)
    {
        return Some(hint);
    }
    let hint = if thrown.message.starts_with(IMPORT_FAILURE) {
        NO_MODULES
    } else if thrown.message.contains("a promise") && thrown.message.contains("`await`") {
        "write `const result = await tools.NAME(args)`, and for a list `await Promise.all(list)`"
    } else if thrown.message == "not a function"
        && [".split(", ".trim(", ".match("]
            .iter()
            .any(|call| line.contains(call))
    {
        "this method needs a string; the text of a tool's result is its `stdout`"
    } else if thrown.when == When::Unhandled {
        "nothing waited for this promise; put `await` before it, or give it a `.catch`"
    } else {
        return None;
    };
    Some(hint.to_owned())
}

/// QuickJS 0.18 takes a string that was built with `+` for different from an equal one that was not,
/// under `==` and `!=` alone. It cannot be mended from outside, so a script that may meet it is told.
pub fn note_on_loose_equality(source: &str) -> Option<String> {
    let is_name = |text: &str| {
        let is_constant = ["null", "undefined", "true", "false"]
            .iter()
            .any(|word| text.starts_with(word));
        !is_constant && text.starts_with(|c: char| c.is_alphabetic() || "_$(`".contains(c))
    };
    for (text, number) in source.lines().zip(1..) {
        let line = without_strings(text)
            .replace("===", "")
            .replace("!==", "")
            .replace("!=", "==");
        let mut parts = line.split("==").zip(line.split("==").skip(1));
        if parts.any(|(left, right)| {
            !left.trim_end().ends_with(".length") && is_name(right.trim_start())
        }) {
            return Some(format!(
                "line {number}: in this engine `==` and `!=` can be wrong for long strings; use `===` and `!==`"
            ));
        }
    }
    None
}

/// `line` with nothing between its quotes.
fn without_strings(line: &str) -> String {
    let (mut code, mut open_quote, mut is_escaped) = (String::new(), None, false);
    for character in line.chars() {
        match open_quote {
            Some(_) if is_escaped => is_escaped = false,
            Some(quote) if character == quote => open_quote = None,
            Some(_) => is_escaped = character == '\\',
            None => {
                open_quote = Some(character).filter(|c| "\"'`".contains(*c));
                code.push(character);
            }
        }
    }
    code
}

fn refusal_hint(tool: &str, kind: &str, when: When, tools: &[String]) -> String {
    if kind == "not_found" {
        return match nearest(tool, tools.iter().map(String::as_str)) {
            Some(near) => format!("did you mean {}?", call_of(near)),
            None => "`Object.keys(tools)` lists the tools that a script can call".to_owned(),
        };
    }
    let advice = match when {
        When::Unhandled => "put `await` before the call",
        _ => "to go on after a refusal, put the call in `try`",
    };
    format!("{} did not run; {advice}", quote(tool))
}

fn unknown_name_hint(name: &str, line: &str, tools: &[String]) -> Option<String> {
    // `tools.git-log()` is a subtraction.
    let is_misread = |tool: &&String| tool.contains('-') && line.contains(&format!("tools.{tool}"));
    let is_meant = |tool: &&String| *tool == name;
    if let Some(tool) = tools
        .iter()
        .find(is_misread)
        .or(tools.iter().find(is_meant))
    {
        return Some(format!("call the tool as {}", call_of(tool)));
    }
    let mut missing = MISSING_GLOBALS.iter();
    let (_, hint) = missing.find(|(names, _)| names.contains(&name))?;
    Some((*hint).to_owned())
}

fn call_of(tool: &str) -> String {
    let is_identifier = !tool.starts_with(|c: char| c.is_ascii_digit())
        && tool.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_identifier {
        format!("`tools.{tool}`")
    } else {
        format!("`tools[{tool:?}]`")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_pattern_is_valid() {
        for (pattern, _) in super::SYNTAX_HINTS {
            regex::Regex::new(pattern).unwrap();
        }
    }
}
