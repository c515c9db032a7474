//! Where the reference implementation's library gives a wrong result, or leaks its host's error.

use super::check;

#[test]
fn json_has_no_nan_or_infinity() {
    check(
        &["json", "math"],
        r#"
        json.parse("NaN") => invalid JSON at line 1 column 1: expected a value
        json.decode("[-Infinity]") => invalid JSON at line 1 column 2: expected a value
        json.stringify([math.infinity]) => cannot serialize to JSON: inf is not a JSON number
        json.stringify({(math.nan): 1}).kind => "value_error"
        json.stringify({1: nil, 1.5: nil}) => "{\"1\": null, \"1.5\": null}"
    "#,
    );
}

#[test]
fn ints_are_read_strictly() {
    check(
        &["json", "math"],
        r#"
        math.parse_int("1_0") => not an integer: "1_0"
        math.parse_int("1000000000000000000000_0").kind => "parse_error"
        json.parse_int("1_0") => not a valid integer: "1_0"
        json.parse_int("seven") => not a valid integer: "seven"
        json.parse_int("7e2") => not an integer (scientific notation): "7e2"
        math.to_int(math.nan) => runtime: cannot convert float NaN to integer
        len(str(math.parse_int("9" * 5000i))) => 5000
    "#,
    );
}

#[test]
fn depth_and_cycles_need_no_stack() {
    let deep = r#"let text = "[{\"k\": " * 50000i + "1" + "}]" * 50000i
        print(json_stringify(json_parse(text)) == text)"#;
    assert_eq!(crate::transcript(&crate::run_with(deep, &[])), "true");
    check(
        &["json"],
        r#"
        fn() { let m = {}; m["a"] = [{b: m}]; return json.stringify(m) }() => cannot serialize to JSON: the value contains itself
        fn() { let xs = [1i]; return json.stringify([xs, [xs], xs]) }() => "[[1], [[1]], [1]]"
    "#,
    );
}

#[test]
fn strings_need_no_loop() {
    check(
        &["strings"],
        r#"
        strings.repeat("", 1e15) => ""
        strings.split("ab", "") => value: split(x, delimiter) expects a delimiter that is not empty
    "#,
    );
}
