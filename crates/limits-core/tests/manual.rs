//! The table in `docs/limits.md` is the one in this crate.

use std::fmt::Write as _;
use std::{env, fs};

use limits_core::{Key, Limits};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/limits.md");

#[test]
fn the_manual_lists_every_key_as_it_is() {
    let manual = fs::read_to_string(MANUAL).unwrap();
    let (prose, _) = manual.split_once("-->\n").unwrap();
    let (mut wanted, mut group) = (format!("{prose}-->\n"), "");
    for key in Key::all() {
        if key.group() != group {
            group = key.group();
            write!(
                wanted,
                "\n### {group}\n\n| Key | Default | Bounds | Also |\n|---|---|---|---|\n"
            )
            .unwrap();
        }
        let traits = [
            (key.is_per_call(), "per call"),
            (key.may_be_unlimited(), "`\"unlimited\"`"),
        ];
        let also: Vec<_> = traits
            .into_iter()
            .filter_map(|(has, name)| has.then_some(name))
            .collect();
        let default = Limits::default().get(key);
        writeln!(
            wanted,
            "| `{key}` | {default} | {} | {} |",
            key.about(),
            also.join(", ")
        )
        .unwrap();
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(MANUAL, &wanted).unwrap();
    } else {
        assert!(
            manual == wanted,
            "docs/limits.md is out of date; the comment in it says how to renew it"
        );
    }
}
