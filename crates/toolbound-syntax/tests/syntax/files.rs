//! Scripts as editors really save them.

use insta::assert_snapshot;
use limits_core::Limits;
use toolbound_syntax::decode;

use crate::parse;

const CLEAN: &str = "# größe\nlet a = \"é\"\nprint(a)\n";

fn refusal(bytes: &[u8]) -> String {
    decode(bytes, &Limits::default())
        .and_then(parse)
        .unwrap_err()
        .to_string()
}

#[test]
fn marks_and_line_endings_change_nothing() {
    for saved in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n"),
        CLEAN.trim_end().to_owned(),
    ] {
        assert_eq!(
            decode(saved.as_bytes(), &Limits::default()).and_then(parse),
            parse(CLEAN)
        );
    }
}

#[test]
fn utf16_is_named() {
    for text in [CLEAN.to_owned(), format!("\u{feff}{CLEAN}")] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
            assert!(refusal(&bytes).contains("UTF-16"));
        }
    }
}

#[test]
fn invalid_utf8_is_placed() {
    assert_snapshot!(refusal(b"a\r\nb\rprint(\"caf\xe9\")"), @r#"
    line 3, column 11: The script is not valid UTF-8 (byte 0xE9)
    3 | print("caf�")
      |           ^
    hint: save it as UTF-8
    "#);
}

#[test]
fn look_alike_characters_are_named() {
    for (script, cause) in [
        ("print(“a”)", "curly quotes"),
        ("print(\"a”)", "curly quotes"),
        ("let\u{a0}a = 1", "non-breaking space"),
        ("let a\u{200b} = 1", "invisible"),
        ("a\n\u{feff}b", "byte-order mark"),
        ("a – b", "dash"),
    ] {
        assert!(refusal(script.as_bytes()).contains(cause), "{script}");
    }
}
