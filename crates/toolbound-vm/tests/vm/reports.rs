//! How errors read.

use insta::assert_snapshot;

use crate::failure;

fn report(source: &str) -> String {
    failure(source, &[]).to_string()
}

#[test]
fn a_report_has_the_line_the_hint_and_a_folded_trace() {
    assert_snapshot!(report("fn dive(n) {\n    return dive(n + 1i)\n}\ndive(0i)"));
}

#[test]
fn the_caret_allows_for_wide_and_combining_characters() {
    for (text, columns) in [
        ("abc", 3),
        ("日本語", 6),
        ("e\u{301}e\u{301}", 2),
        ("🙂", 2),
    ] {
        // The first is a syntax error, and the second is thrown.
        for wrong in ["?", "absent"] {
            let report = report(&format!("[\"{text}\", {wrong}]"));
            let caret = format!("  | {}^", " ".repeat(columns + 5));
            assert_eq!(report.lines().nth(2), Some(&*caret), "{report}");
        }
    }
}

#[test]
fn library_frames_are_not_shown() {
    assert_snapshot!(report(
        "import \"std:collections\" as c\nc.map([1i], fn(x) {\n    return x.y\n})"
    ));
    let error = failure("import \"std:collections\" as c\n\nc.map([1i], 5i)", &[]);
    assert_eq!(
        (error.file(), error.line(), error.source_line()),
        (Some("<script>"), Some(3), Some("c.map([1i], 5i)"))
    );
}

#[test]
fn an_error_keeps_its_place_and_hint_through_finally_and_tasks() {
    let error = failure(
        "let t = spawn(fn() {\ntry { null } finally { }\n})\nwait(t)",
        &[],
    );
    assert_eq!(
        (error.line(), error.column(), error.hint()),
        (Some(2), Some(7), Some("write `nil`"))
    );
}

#[test]
fn habits_from_other_languages_get_a_hint() {
    let sources = [
        "print(null)",
        "print(None)",
        "print(True)",
        "let xs = []; xs.length",
        "let xs = []; xs.push(1i)",
        "let xs = []; xs.sort()",
        "\"a b\".split(\" \")",
        "let m = {\"key\": 1i}; m.key",
        "let r = {key: 1i}; r[\"key\"]",
        "\"n=\" + 1",
        "\"-\" * 10",
        "json.decode(\"1\")",
        "JSON.parse(\"1\")",
        "join([], \"\")",
        "import \"json\"",
        "import \"std:string\"",
        "import \"std:strings\" as s; s.uper(\"a\")",
        "let total = 1i; print(totl)",
        "pirnt(1i)",
        "let f = len",
        "[1i][-1i]",
        "for i in 3i { }",
        "let m = {\"stdout\": 1i}; m[\"stdot\"]",
        "let r = {f: fn() { }}; r.f()",
        "json_parse(\"{\")[\"a\"]",
        "let m = {}; m.get(\"k\")",
        "delete({}, \"k\")",
        "let m = {}; m.items()",
        "[1i].find(1i)",
        "\"{}\".format(1i)",
        "import \"std:json\" as json; json.encode(1i)",
        "fs.read(\"a\")",
    ];
    let line = |source: &&str| {
        let error = failure(source, &[]);
        format!(
            "{source}\n    {}\n    {}\n",
            error.message(),
            error.hint().expect(source)
        )
    };
    assert_snapshot!(sources.iter().map(line).collect::<String>());
}
