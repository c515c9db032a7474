//! Setting `sha256=` on one row.

use insta::assert_snapshot;

use crate::support::parse;

fn vet(file: &str) -> String {
    match parse(file).entry("t").unwrap().with_sha256([0x0f; 32]) {
        Ok(bytes) => String::from_utf8(bytes)
            .unwrap()
            .replace('\t', "→")
            .replace(&"0f".repeat(32), "HEX"),
        Err(refusal) => refusal.to_string(),
    }
}

#[test]
fn the_row_keeps_its_meaning() {
    let rows = [
        "t→/x→GREEN",
        "t→→/x→→RED→",
        "t /x GREEN",
        "t→/x→GREEN→ ",
        "t→/x→GREEN→a b→",
        "t→/x→GREEN→a→500 ",
        "t→/x→GREEN→sha256=a→sha256=later ok=1",
    ];
    assert_snapshot!(rows.map(vet).join("\n"), @"
    t→/x→GREEN→→args=any sha256=HEX
    t→→/x→→RED→→args=any sha256=HEX
    t→/x→GREEN→→args=any sha256=HEX
    t→/x→GREEN→ →sha256=HEX
    t→/x→GREEN→a b→sha256=HEX
    t→/x→GREEN→a→500 sha256=HEX 
    t→/x→GREEN→sha256=a→sha256=HEX ok=1
    ");
}

#[test]
fn other_bytes_are_untouched() {
    let file = |row: &str| format!("\u{feff}{row}\r\n# t\r\n\r\nbroken row  \r\nu /x GREEN");
    assert_eq!(vet(&file("t→/x→GREEN→a")), file("t→/x→GREEN→a→sha256=HEX"));
}

#[test]
fn a_row_in_doubt_is_left_alone() {
    let files = [
        "t /x GREEN\nt /y RED",
        "t→/x→GREEN→→status",
        "t→/x→GREEN→a→→ok=1",
    ];
    assert_snapshot!(files.map(vet).join("\n"), @"
    `t` is blocked by line 1 of the allowlist: line 2 has the same name; remove or rename one of the rows
    `t` is blocked by line 1 of the allowlist: `status` is not an option; options are `key=value`; if this is an argument, remove the tab before it
    `t` is blocked by line 1 of the allowlist: this is a sixth field, and a row has five; after the status, put one tab before the arguments and one before the options; separate the words within each by spaces
    ");
}
