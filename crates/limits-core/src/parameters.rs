//! Guessing which parameter a caller meant. Models often use the names of another host's tools.

use crate::fixed::own::EXCERPT_CHARS;
use crate::wording::nearest;

/// Names for the same thing, in lower case and without separators. Within a group, a name that
/// comes earlier is the likelier guess.
const SYNONYMS: [&str; 13] = [
    "file path paths folder filepath filename targetfile absolutepath source src oldpath",
    "folder path paths dir directory dirpath targetdirectory cwd workdir",
    "old oldstring oldstr oldtext find search",
    "new newstring newstr newtext replace replacement",
    "text content contents filetext data body",
    "to destination dest dst target newpath newname",
    "from offset start startline line",
    "more limit count lines numlines maxlines end endline",
    "pattern query regex search",
    "glob include filepattern pattern",
    "ignorecase caseinsensitive insensitive i",
    "literal fixedstrings fixed",
    "command cmd script",
];

/// The one of `known` that the unknown name `typed` most likely stands for.
pub fn likely_parameter<'a>(typed: &str, known: &[&'a str]) -> Option<&'a str> {
    if typed.len() > EXCERPT_CHARS {
        return None;
    }
    let plain = without_separators(typed);
    let spelled = |name: &str| {
        let mut known = known.iter().copied();
        known.find(|known| without_separators(known) == name)
    };
    let mut synonyms = SYNONYMS
        .iter()
        .filter(|group| group.split(' ').any(|name| name == plain))
        .flat_map(|group| group.split(' '));
    spelled(&plain)
        .or_else(|| synonyms.find_map(spelled))
        .or_else(|| nearest(typed, known.iter().copied()))
        .or_else(|| typed.split(['_', '-']).find_map(spelled))
}

fn without_separators(name: &str) -> String {
    name.replace(['_', '-'], "").to_ascii_lowercase()
}
