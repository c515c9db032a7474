//! JSON, CSV, base64 and bytes, as tools and people really write them.

use super::check;
use crate::run;

#[test]
fn stringify_indents() {
    check(
        &["json", "collections"],
        r#"
        json.stringify({"a": [1i, {b: nil}], "c": [], "d": {}}, 2i) => "{\n  \"a\": [\n    1,\n    {\n      \"b\": null\n    }\n  ],\n  \"c\": [],\n  \"d\": {}\n}"
        json.stringify([1i], 1), json_stringify([1i], "\t"), json.stringify("a", 4i) => "[\n 1\n]", "[\n\t1\n]", "\"a\""
        json.stringify({"a": [1i, 2i], "b": "c, d"}, 0i) => "{\"a\":[1,2],\"b\":\"c, d\"}"
        json.stringify({"a": [1i, 2i]}, nil) => "{\"a\": [1, 2]}"
        json.stringify(1i, -1i) => value: json.stringify(value, indent) expects 0 to 16 spaces, or as many tabs
        json.stringify(1i, "x") => value: json.stringify(value, indent) expects 0 to 16 spaces, or as many tabs
        collections.sort_by([[2i], [1i]], json.stringify) => [[1], [2]]
    "#,
    );
}

#[test]
fn json_may_start_with_a_byte_order_mark() {
    check(
        &["json"],
        r#"
        json.decode("\ufeff{\"a\": 1}"), json.parse("\ufeff 1"), json.decode_lines("\ufeff1\r\n\ufeff2\r\n") => {"a": 1}, 1.0, [1, 2]
        json.decode("\ufeff[1 2]") => invalid JSON at line 1 column 4: expected `,` separator
        json.decode("\"\ufeff\"") == "\ufeff", json.decode("[\ufeff1]").kind => true, "parse_error"
    "#,
    );
}

#[test]
fn what_is_nearly_json_gets_a_hint() {
    check(
        &["json"],
        r#"
        json.decode("```json\n1\n```").hint, json.decode("").hint => "remove the Markdown fence around it", "the text is empty"
        json.decode("[1, ]").hint, json.decode("// a\n1").hint => "JSON has no comma after the last item", "JSON has no comments"
        json.decode("{'a': 1}").hint, json.decode("[-Infinity]").hint => "JSON strings are in double quotes", "JSON has no NaN or Infinity"
        str_contains(json.decode("{}\n{}").hint, "decode_lines"), str_contains(json.decode_lines("[\n1]").hint, "`json.decode`") => true, true
    "#,
    );
}

#[test]
fn a_stray_quote_in_csv_is_an_error_that_names_its_line() {
    check(
        &["csv"],
        r#"
        csv.parse_maps("name,n\n\"Ada,1\nLin,2\n\"Bob,3\nCy,4") => invalid CSV in row 2: the quote that opens on line 2 closes on line 4, in the middle of a field
        csv.parse("a\r\n\r\nb,\"c\" d\r\n") => invalid CSV in row 2 (line 3): the quote that opens on line 3 closes on line 3, in the middle of a field
        csv.parse("a\r\"b\r\"c") => invalid CSV in row 2: the quote that opens on line 2 closes on line 3, in the middle of a field
        csv.parse("\"a\nb\"\n\nc,\"d\ne") => invalid CSV in row 2 (line 4): a quoted field is never closed
        csv.parse_maps("a,b\n\n\n1") => invalid CSV in row 2 (line 4): it has 1 fields and the header has 2; `csv.parse` takes uneven rows
        csv.parse("5\" disk,\"\",\"\"\"\",\"a\" ,\"b\"") => [["5\" disk", "", "\"", "a ", "b"]]
    "#,
    );
}

#[test]
fn csv_with_another_delimiter_is_an_error_that_names_it() {
    check(
        &["csv"],
        r#"
        csv.parse_maps("name;n\nAda;1\n") => invalid CSV in row 1: its fields seem to be separated by ";"; pass that as the delimiter
        csv.parse("name;n\r\nAda;1,5\r\n") => invalid CSV in row 1: its fields seem to be separated by ";"; pass that as the delimiter
        csv.parse_maps("\ufeff\"name\";\"n\"\n") => invalid CSV in row 1: its fields seem to be separated by ";"; pass that as the delimiter
        csv.parse_maps("name\tn\nAda\t1") => invalid CSV in row 1: its fields seem to be separated by "\t"; pass that as the delimiter
        csv.parse("name|n\n\nAda|1") => invalid CSV in row 1: its fields seem to be separated by "|"; pass that as the delimiter
        csv.parse("a;b\nc;d", ","), csv.parse("a; b\nc"), csv.parse("\"a;b\"\nc;d") => [["a;b"], ["c;d"]], [["a; b"], ["c"]], [["a;b"], ["c;d"]]
        csv.parse_maps("a,b;c\n1,2;3") => [{"a": "1", "b;c": "2;3"}]
    "#,
    );
}

#[test]
fn another_delimiter_is_named_despite_commas_or_a_title() {
    for (text, row, delimiter) in [
        ("name;price, EUR\nAda;1,5\nLin;2,5", 1, ";"),
        ("price, EUR;name\r\n1,5;Ada\r\n", 1, ";"),
        ("name, first|n\nAda|1", 1, "|"),
        ("Ada;1,5\nLin;2,5", 1, ";"),
        ("Report\nname;n\nAda;1", 2, ";"),
        ("Report, June\nDraft\nname\tn\nAda\t1,5\n", 3, "\\t"),
    ] {
        for function in ["parse", "parse_maps"] {
            let printed = run(&format!(
                "import \"std:csv\" as csv; print(csv.{function}({text:?}))"
            ));
            let cause = format!("row {row}: its fields seem to be separated by \"{delimiter}\"");
            // Two titles of different widths are already refused as uneven rows.
            let is_uneven = function == "parse_maps" && row == 3;
            let expected = if is_uneven { "it has 1 fields" } else { &cause };
            assert!(printed.contains(expected), "{text:?}: {printed}");
        }
    }
}

#[test]
fn a_comma_file_may_hold_other_delimiters() {
    for text in [
        "name,tags\nAda,a;b\nLin,1;2",
        "name, tags\nAda, a;b\nLin, c;1",
        "id,ids\n1,2;3\n4,5;6",
        "1,2;3\n4,5;6",
        "a;b,x\nc;d,y",
        "Ada, a;b\nLin, c;d",
        "tags\nred;blue\ngreen;red",
        "ids\n1;2\n3;4",
        "\"a;b\",n\n\"c;1\",2",
        "a,\tb\n1,\t2",
    ] {
        let parse = |arguments| {
            run(&format!(
                "import \"std:csv\" as csv; print(csv.parse({text:?}{arguments}))"
            ))
        };
        assert_eq!(parse(""), parse(", \",\""), "{text:?}");
    }
}

#[test]
fn empty_columns_and_lines_of_spaces_leave_the_clean_result() {
    for text in [
        "name,n,,\nAda,1,,\nLin,2,,\n",
        "name,n,\nAda,1,\nLin,2\n",
        "name,n\nAda,1,,\nLin,2, \n",
        ",name,,n\n,Ada,,1\n,Lin,,2\n",
        "  \nname,n\r\n \t\r\nAda,1\r\nLin,2\r\n   ",
        ",,\nname,n\nAda,1\nLin,2",
    ] {
        let source = format!("import \"std:csv\" as csv; print(csv.parse_maps({text:?}))");
        assert_eq!(
            run(&source),
            r#"[{"name": "Ada", "n": "1"}, {"name": "Lin", "n": "2"}]"#,
            "{text:?}"
        );
    }
    check(
        &["csv"],
        r#"
        csv.parse("a,\n  \n\" \"\n") => [["a", ""], [" "]]
        csv.parse_maps(",a\n0,x"), csv.parse_maps("a,\n1,\n2,x\n3,") => [{"": "0", "a": "x"}], [{"a": "1", "": ""}, {"a": "2", "": "x"}, {"a": "3", "": ""}]
        csv.parse_maps("a,,\n1,,x") => invalid CSV in row 2: column 3 has a value but no name; `csv.parse` gives rows as lists
    "#,
    );
}

#[test]
fn base64_drops_no_data() {
    check(
        &["encoding"],
        r#"
        encoding.base64_decode("Zg==Zg=="), encoding.base64_decode("Zm8=\nZg==\nZm9v\n") => "ff", "foffoo"
        encoding.base64_url_decode("Zg==Zg"), encoding.base64_decode("Zg=\n=") => "ff", "f"
        encoding.base64_decode("Zg==Z"), encoding.base64_decode("Zg=Zg=") => invalid base64: 'Zg==Z', invalid base64: 'Zg=Zg='
        encoding.base64_decode("Pz8_Pz8_Pz8_Pz8_") => invalid base64: 'Pz8_Pz8_Pz8_Pz8_'
    "#,
    );
}

#[test]
fn bytes_can_be_read_as_text() {
    check(
        &["strings", "encoding"],
        r#"
        strings.from_bytes(encoding.hex_decode("636166e90ac3a9f09f")), strings.from_bytes("é") => "caf�\né�", "é"
        strings.from_bytes(encoding.hex_decode("61" + "c3a9" * 60000i)) == "a" + "é" * 60000i => true
        strings.from_bytes(1i) => type: from_bytes(x) expects bytes or a string
    "#,
    );
}

#[test]
fn an_error_about_bytes_points_to_from_bytes() {
    for misuse in [
        "strings.lines(b)",
        "strings.split(b, \",\")",
        "strings.slice(b, 1i)",
        "regex.find(b, \"a\")",
        "csv.parse(b)",
        "json.decode(b)",
        "json.decode_lines(b)",
        "json.stringify([b])",
        "\"a\" + b",
        "b + \"a\"",
        "b[0i]",
        "b.split(\",\")",
        "count(b, \"a\")",
        "math_parse_int(b)",
        "json.decode(b)[\"key\"]",
        "json.decode(b).field",
    ] {
        let hint = run(&format!(
            r#"import "std:strings" as strings; import "std:regex" as regex
            import "std:csv" as csv; import "std:json" as json
            let b = encoding_hex_decode("e9")
            try {{ print(({misuse}).hint) }} catch e {{ print(e.hint) }}"#
        ));
        assert!(hint.contains("strings.from_bytes("), "{misuse}: {hint}");
    }
}
