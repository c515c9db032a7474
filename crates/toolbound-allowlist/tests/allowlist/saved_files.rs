//! Files as editors really save them: the clean result, or a message that names the cause.

use insta::assert_snapshot;
use limits_core::Limits;
use toolbound_allowlist::{Allowlist, Verdict};

use crate::support::{SAMPLE, verdicts};

#[test]
fn harmless_differences_read_as_the_clean_file() {
    for (what, saved) in [
        ("byte-order mark", format!("\u{feff}{SAMPLE}")),
        (
            "joined files",
            SAMPLE.replace("\nsearch", "\n\u{feff}search"),
        ),
        ("CRLF", SAMPLE.replace('\n', "\r\n")),
        ("CRLF twice over", SAMPLE.replace('\n', "\r\r\n")),
        ("no last newline", SAMPLE.trim_end().to_owned()),
        (
            "indentation",
            format!(" \t{}", SAMPLE.replace('\n', "\n  ")),
        ),
        (
            "aligned columns",
            SAMPLE
                .replace("\t/", " \t\t/")
                .replace("\tGREEN", "\t\t\tGREEN"),
        ),
        ("three words", SAMPLE.replace("seq\t", "seq   ")),
        ("trailing spaces", SAMPLE.replace('\n', "  \n")),
        ("trailing tabs", SAMPLE.replace('\n', "\t\t\t\n")),
    ] {
        assert_eq!(verdicts(&saved), verdicts(SAMPLE), "{what}");
    }
}

#[test]
fn doubtful_characters_are_named() {
    let rows = "a\u{a0}/x\u{a0}GREEN\nb→/x→GREEN→\u{a0}\nc→/x→GREEN\u{200b}\nd→/x→GREEN→a\0b\ne→/x→GREEN\r→status";
    assert_snapshot!(verdicts(rows), @"
    Faulty: `a` is blocked by line 1 of the allowlist: this row holds a non-breaking space (U+00A0); type a plain space or a tab instead
    Faulty: `b` is blocked by line 2 of the allowlist: this row holds a non-breaking space (U+00A0); type a plain space or a tab instead
    Faulty: `c` is blocked by line 3 of the allowlist: this row holds an invisible character (U+200B); delete it
    Faulty: `d` is blocked by line 4 of the allowlist: this row holds a control character (U+0000); delete it
    Faulty: `e` is blocked by line 5 of the allowlist: this line is broken by a lone carriage return (CR); save the file with LF or CRLF line endings
    Faulty: `status` is blocked by line 5 of the allowlist: this line is broken by a lone carriage return (CR); save the file with LF or CRLF line endings
    ");
}

#[test]
fn a_damaged_row_still_blocks_its_twin() {
    for damaged in [
        &b"t\xc2\xa0\t/x\tRED"[..],
        b"\xe2\x80\x8bt\t/x\tRED",
        b"t\xc2\xa0/x\tRED",
        b"t\xa0/x\xa0RED",
        b"t\t/caf\xe9\tRED",
        b"t /x RED now",
        b"# note\rt\t/x\tRED",
    ] {
        let allowlist =
            Allowlist::parse([b"t\t/x\tGREEN\n", damaged].concat(), &Limits::default()).unwrap();
        assert!(
            matches!(allowlist.lookup("t"), Verdict::Blocked(_)),
            "{}",
            damaged.escape_ascii()
        );
    }
}

#[test]
fn lone_carriage_returns_let_nothing_run() {
    let verdicts = verdicts(&SAMPLE.replace('\n', "\r"));
    assert_eq!(
        verdicts.matches("lone carriage return").count(),
        6,
        "{verdicts}"
    );
}

#[test]
fn latin_1_is_named_in_a_row_and_harmless_in_a_comment() {
    let allowlist = Allowlist::parse(b"# caf\xe9\nt\t/caf\xe9\tGREEN", &Limits::default()).unwrap();
    assert_eq!(allowlist.entries().len(), 1);
    let Verdict::Blocked(blocked) = allowlist.lookup("t") else {
        panic!("the row must be blocked")
    };
    assert_snapshot!(blocked, @"`t` is blocked by line 2 of the allowlist: the byte 0xE9 is not UTF-8; save the file as UTF-8");
}

#[test]
fn utf_16_is_refused_whole() {
    for text in [SAMPLE, &format!("\u{feff}{SAMPLE}")] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
            let error = Allowlist::parse(bytes, &Limits::default()).unwrap_err();
            assert_eq!(
                error.to_string(),
                "the allowlist is UTF-16 text; save it as UTF-8"
            );
        }
    }
}
