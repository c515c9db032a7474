//! `std:regex`, and the agreement of its two engines.

use super::check;
use crate::{run_with, transcript};

#[test]
fn functions() {
    check(
        &["regex"],
        r#"
        regex.is_match("Größe", "(?i)^gr\\w+$"), regex.is_match("a\nb", "^b"), regex.is_match("a\nb", "(?m)^b$") => true, false, true
        regex.find("a12b3", "\\d+"), regex.find("a", "\\d"), regex.find_all("a12\nb3", "\\d+") => "12", nil, ["12", "3"]
        regex.find_all("éaa\n", "a*") => ["", "aa", "", ""]
        regex.captures("k=", "(\\w)=(\\d)?"), regex.captures_all("a1b2", "([a-z])(.)") => ["k=", "k", nil], [["a1", "a", "1"], ["b2", "b", "2"]]
        regex.named("k=1", "(?P<key>.)(=)(?<value>.)"), regex.named("", "a") => {"key": "k", "value": "1"}, nil
        regex.split(",a, \nb", ",\\s*"), regex.split("", ",") => ["", "a", "b"], [""]
        regex.replace("a=1 b=2", "(?<k>\\w)=(\\d)", "$2x${k}$$ $") => "1xa$ $ 2xb$ $"
        regex.replace("a", "a", "$1") => value: The pattern has no group `1`
        regex.find("1+1.", regex.escape("1+1.")) => "1+1."
        regex.find("a", "a(b") => value: Invalid pattern `a(b` at column 2: unclosed group
    "#,
    );
}

#[test]
fn patterns_stop_at_their_limits() {
    let outcome = |pattern: &str, setting| {
        let source = format!(
            "import \"std:regex\" as regex
             try {{ print(regex.is_match(\"\", {pattern:?})) }} catch e {{ print(e.hint) }}"
        );
        transcript(&run_with(&source, &[setting]))
    };
    for (setting @ (key, _), fits, too_large) in [
        (("max_regex_length", "3"), "abc", "abcd"),
        (("max_regex_size", "8KiB"), "a{10}", "a{1000}"),
        (
            ("max_caseless_classes", "2"),
            "(?i)[a][b]",
            "(?mi:[a][b]\\pL)",
        ),
    ] {
        assert_eq!(outcome(fits, setting), "false");
        assert!(outcome(too_large, setting).contains(key));
    }
}

#[test]
fn counted_unicode_classes_compile_at_the_default_limits() {
    for (pattern, text) in [
        (r"^\w{3,100}$", "größe"),
        (r"^[\w.+-]{1,64}@([\w.-]{1,255})$", "zoë@example.org"),
        (r"(?i)^\p{L}{2,900}$", "Οδός"),
    ] {
        let source = format!(
            r#"import "std:regex" as regex
            let [text, pattern, found] = [{text:?}, {pattern:?}, 0i]
            for i in range(1000i) {{ found += len(regex.find_all(text, pattern)) }}
            print([found, regex.is_match(text + " ", pattern), regex.is_match(text * 999i, pattern)])"#
        );
        assert_eq!(
            transcript(&run_with(&source, &[])),
            "[1000, false, false]",
            "{pattern}"
        );
    }
}

#[test]
fn many_patterns_fit_in_little_memory() {
    let source = r#"import "std:regex" as regex
        for i in range(400i) { regex.is_match("ab" * 20i, "[a-z]{40}\(i)") }
        print("done")"#;
    assert_eq!(
        transcript(&run_with(source, &[("max_memory", "6MiB")])),
        "done"
    );
}

const ATOMS: &[&str] = &[
    "a", "b", "é", "[ab]", "[^a~]", "\\s", "\\b", "^", "(?m:$)", "",
];

fn pattern(random: &mut fastrand::Rng, atoms: &[&str], depth: u8) -> String {
    let choice = random.usize(..if depth == 0 { 1 } else { 6 });
    let repetition = ["*", "+", "?", "*?", "{2}"][random.usize(..5)];
    let mut inner = || pattern(random, atoms, depth - 1);
    match choice {
        0 => atoms[random.usize(..atoms.len())].to_owned(),
        1 => format!("({}|{})", inner(), inner()),
        2 => format!("({}){repetition}", inner()),
        _ => inner() + &inner(),
    }
}

/// An alternative that never matches makes each pattern too large to compile as it stands.
#[test]
fn a_pattern_that_is_shrunk_finds_the_same_groups() {
    const UNICODE_ATOMS: &[&str] = &[
        r"\w",
        r"\W",
        r"\d",
        r"\b",
        r"\B",
        r"\p{Greek}",
        r"\p{Lu}",
        "[é-ж]",
        "[^é]",
        "(?i:ß|k)",
        ".",
        "世",
    ];
    let mut random = fastrand::Rng::with_seed(12);
    for _ in 0..25 {
        let pattern = pattern(&mut random, UNICODE_ATOMS, 3);
        let text: String = (0..40)
            .filter_map(|_| {
                random.choice("ak1 éÉ×жΩω٣ẞß\u{212a}世界—𝐀🙂".chars().collect::<Vec<_>>())
            })
            .collect();
        let source = format!(
            r#"import "std:regex" as regex
            let [text, pattern] = [{text:?}, {pattern:?}]
            print(regex.captures_all(text, pattern) == regex.captures_all(text, pattern + "|~\\w{{200}}"))"#
        );
        assert_eq!(
            transcript(&run_with(&source, &[])),
            "true",
            "{pattern} in {text:?}"
        );
    }
}

/// An alternative that is large and never matches, and a long last line, force the slower engine.
#[test]
fn both_engines_find_the_same_groups() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..50 {
        let pattern = pattern(&mut random, ATOMS, 3);
        let text: String = (0..24)
            .filter_map(|_| random.choice(['a', 'a', 'b', 'é', ' ', '\n']))
            .collect();
        let source = format!(
            r#"import "std:regex" as regex
            let text = {text:?} + "~" * 2500i
            let fast = regex.captures_all(text, {pattern:?})
            print(fast == regex.captures_all(text, {pattern:?} + "|Z{{2000}}"))"#
        );
        assert_eq!(
            transcript(&run_with(&source, &[])),
            "true",
            "{pattern} in {text:?}"
        );
    }
}
