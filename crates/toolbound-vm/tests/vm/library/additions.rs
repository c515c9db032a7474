//! The functions that the reference implementation does not have.

use super::check;
use crate::{run_with, transcript};

#[test]
fn strings() {
    check(&["strings"], r#"
        strings.lines("a\r\n\nb\rc\n") => ["a", "", "b<CR>c"]
        strings.lines(""), strings.lines("\n"), strings.lines("a") => [], [""], ["a"]
        strings.words(" a\u00a0é \t\nb"), strings.words(" ") => ["a", "é", "b"], []
        strings.words("x" * 65535i + "é y")[1i] => "y"
        strings.split("a::b::c", "::", 2i), strings.split("a,b", ",", 1), strings.split("a,b", ",", 9i) => ["a", "b::c"], ["a,b"], ["a", "b"]
        strings.split("a", ",", 0i) => value: split(x, delimiter, limit) expects a limit of 1 or more
        strings.slice("größe", 2i, 4), strings.slice("größe", -2i), strings.slice("ab", 5i), strings.slice("ab", -9i, 1e30) => "öß", "ße", "", "ab"
        strings.slice("ab", 0.5) => type: slice(x, start, end) expects whole positions
        strings.pad_left(7i, 3i, "0"), strings.pad_right("é", 3), strings.pad_left("long", -2i) => "007", "é  ", "long"
        strings.pad_left("a", 3i, "ab") => value: pad_left(x, width, fill) expects a whole width and a fill of one character
        strings.trim(" " * 100000i + "a b" + "\u3000" * 100000i), strings.is_blank("\n" * 100000i) => "a b", true
        strings.lower("ΟΔΟΣ " * 20000i) == "οδος " * 20000i => true
    "#.replace("<CR>", "\r").as_str());
}

#[test]
fn collections() {
    check(
        &["collections", "time"],
        r#"
        collections.sort([3i, 1.5, 2i]), collections.sort(["b", "é", "a"], true), collections.sort([]) => [1.5, 2, 3], ["é", "b", "a"], []
        collections.sort([1i, "a"]) => type: Cannot compare int and string
        collections.sort([1i], fn(a, b) { return a - b }) => type: a sort's `descending` must be true or false
        collections.sort_by(["bb", "a", "cc", "d"], fn(s) { return len(s) }, true) => ["bb", "cc", "a", "d"]
        collections.sort_by(["bb", "c", "ab"], fn(s) { return [-len(s), s] }) => ["ab", "bb", "c"]
        collections.sort_by([1i], fn(a, b) { return a }) => type: sort_by(items, key) expects a function of one item
        fn(xs) { return collections.sort_by(xs, fn(x) { list_pop(xs); return x }) }([2i, 1i]) => [1, 2]
        fn(xs) { collections.sort(xs); collections.reverse(xs); return xs }([2i, 3i, 1i]) => [2, 3, 1]
        collections.slice([1i, 2i, 3i], 1i), collections.slice([1i, 2i, 3i], 0i, -1i), collections.slice([1i], 1i, 0i) => [2, 3], [1, 2], []
        collections.reverse([1i, [2i, 3i]]) => [[2, 3], 1]
        collections.unique([1i, 1, true, "1", nil, false, nil, 0i, -0.0, [1i], [1]]) => [1, true, "1", nil, false, 0, [1]]
        collections.unique([{"a": 1i, "b": 2i}, {"b": 2, "a": 1}, {a: 1i}, {a: 1i}]) => [{"a": 1, "b": 2}, record {"a": 1}, record {"a": 1}]
        len(collections.unique([time.seconds(60), time.minutes(1), 1e20, 100000000000000000000i])) => 2
        collections.group_by([1i, 2i, 3i], fn(n) { return n % 2i }) => {1: [1, 3], 0: [2]}
        collections.sum([]), collections.sum([9223372036854775807i, 1i]), collections.sum([1i, 0.5]) => 0, 9223372036854775808, 1.5
        collections.min_by(["b", "aa", "c"], fn(s) { return len(s) }), collections.max_by(["b", "aa", "cc"], fn(s) { return len(s) }) => "b", "aa"
        collections.max_by([], fn(x) { return x }) => nil
        collections.get({"a": nil}, "a", 1i), collections.get({}, "a", 1i), collections.get({}, "a") => nil, 1, nil
        fn(m) { return [collections.delete(m, "a"), collections.delete(m, "a"), m["a"] = 3i, collections.entries(m)] }({"a": 1i, "b": 2i}) => [true, false, 3, [["b", 2], ["a", 3]]]
    "#,
    );
}

#[test]
fn sorting_agrees_with_rusts() {
    let mut random = fastrand::Rng::with_seed(4);
    for length in [1, 2, 3, 31, 32, 33, 1000] {
        let mut pairs: Vec<[u32; 2]> = (0..length).map(|id| [random.u32(..20), id]).collect();
        let source = format!(
            "import \"std:collections\" as c
             print(json_stringify(c.sort_by({pairs:?}, fn(pair) {{ return pair[0i] }})))"
        );
        pairs.sort_by_key(|pair| pair[0]);
        assert_eq!(transcript(&run_with(&source, &[])), format!("{pairs:?}"));
    }
}

#[test]
fn math() {
    check(
        &["math"],
        r#"
        math.parse_float(" -1.5e2\n"), math.parse_float("7"), math.parse_float(".5") => -150.0, 7.0, 0.5
        math.parse_float("nan"), math.parse_float("1,5"), math.parse_float("") => not a number: "nan", not a number: "1,5", not a number: ""
        math.to_fixed(2.345, 2i), math.to_fixed(0.5, 3), math.to_fixed(-1234.56, 0i), math.to_fixed(math.nan, 1i) => "2.35", "0.500", "-1235", "nan"
        math.to_fixed(9007199254740993i, 1i), math.to_fixed(7i, 0i) => "9007199254740993.0", "7"
        math.to_fixed(1, -1i) => value: math.to_fixed(x, decimals) expects 0 to 100 decimals
    "#,
    );
}

#[test]
fn min_and_max_take_a_list() {
    check(
        &["math"],
        r#"
        math.max([1i, 2i]), math.min([3, 1i, 2.5]), math_max([7i]), math.min([2i, -99999999999999999999i]) => 2, 1, 7, -99999999999999999999
        math.min([]) => value: math.min(items) expects a list that is not empty
        math.max([1i, "2"]) => type: math.max(items) expects a number
        math.max([1i], 2i) => type: math.max(a, b) expects a number
    "#,
    );
    let error = crate::failure("import \"std:math\" as math; math.max(1i, 2i, 3i)", &[]);
    assert_eq!(error.hint(), Some("pass a list: `math.max([a, b, c])`"));
}

#[test]
fn json() {
    check(
        &["json"],
        r#"
        json.decode("[1, -0, 1.0, 1e2, -123456789012345678901234567890]") => [1, 0, 1.0, 100.0, -123456789012345678901234567890]
        json.decode("\"\\ud83d\\ude00\\ud83d\\u0041\"") => "😀�A"
        json.decode_lines("{\"a\": 1}\r\n\n [2]"), json.decode_lines("") => [{"a": 1}, [2]], []
        json.decode_lines("1\n[2,\n3]") => invalid JSON at line 2 column 4: expected a value
        json.stringify_lines([{a: 1i}, "x\n"]) => "{\"a\": 1}\n\"x\\n\"\n"
        json.decode("\"a\tb\"").hint => "a control character must be escaped within a string"
    "#,
    );
}

#[test]
fn csv() {
    check(
        &["csv"],
        r#"
        csv.parse("\ufeffa,\"b,\"\"c\"\"\n\"\r\n\r\n,é\nlast") => [["a", "b,\"c\"\n"], ["", "é"], ["last"]]
        csv.parse(""), csv.parse("a\tb,c\n", "\t") => [], [["a", "b,c"]]
        len(csv.parse("é" * 50000i + ",b")[0i][0i]) => 50000
        csv.parse("a\n\"b,c\nd") => invalid CSV in row 2: a quoted field is never closed
        csv.parse("a,\"") => invalid CSV in row 1: a quoted field is never closed
        csv.parse("a", "é") => value: a CSV delimiter is one ASCII character, and no quote or line break
        csv.parse_maps("a;b\n1;2\n", ";"), csv.parse_maps("a,b") => [{"a": "1", "b": "2"}], []
        csv.parse_maps("a,b\n1,2,3") => invalid CSV in row 2: it has 3 fields and the header has 2; `csv.parse` takes uneven rows
        csv.parse_maps("a,a\n1,2").kind => "parse_error"
        csv.stringify([["a,b", "q\"", 1i, nil], [""]]) => "\"a,b\",\"q\"\"\",1,\n\"\"\n"
    "#,
    );
}

#[test]
fn random_values_have_their_form() {
    check(
        &["secrets", "regex", "collections"],
        r#"
        regex.is_match(secrets.uuid_v4(), "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$") => true
        secrets.uuid_v7()[14i], secrets.uuid_v7() == secrets.uuid_v7() => "7", false
        regex.is_match(secrets.token_alphanumeric(500), "^[A-Za-z0-9]{500}$") => true
        len(secrets.token_hex(4)), len(secrets.token_base64(4)), len(secrets.token_urlsafe(4)) => 8, 8, 6
        collections.sort(collections.unique(collections.map(range(200i), fn(i) { return secrets.random_int(-1, 1i) }))) => [-1, 0, 1]
    "#,
    );
}

#[test]
fn long_data_is_encoded_across_pieces() {
    check(
        &["encoding", "hash"],
        r#"
        encoding.base64_decode(encoding.base64_encode("é?" * 50000i)) == "é?" * 50000i => true
        encoding.url_decode(encoding.url_encode("é ?" * 20000i)) == "é ?" * 20000i => true
        hash.md5("a" * 1000000i).to_hex() => "7707d6ae4e027c70eea2a935c2296f21"
    "#,
    );
}
