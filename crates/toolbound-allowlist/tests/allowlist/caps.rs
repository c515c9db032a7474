//! Each bound, at the cap and one past it.

use limits_core::{Limits, Overrides, Source};
use toolbound_allowlist::Value::{self, List, Text};
use toolbound_allowlist::{Allowlist, Refusal, Verdict};

use crate::support::{Site, allowed, parse};

fn limits(key: &str, value: u64) -> Limits {
    Limits::default().with(&Overrides::new().set(key, value).unwrap(), Source::Library)
}

fn bind(fields: &str, name: &str, value: Value<'_>, limits: &Limits) -> Result<(), Refusal> {
    let allowlist = parse(&format!("t→/x→GREEN→{fields}"));
    allowed(&allowlist, "t")
        .bind(&[(name, value)], &Site::new().workspace, limits)
        .map(drop)
}

#[test]
fn a_file_is_refused_whole() {
    let file = b"a /x GREEN\n# note\nb /x GREEN\n";
    for (key, cap) in [
        ("max_allowlist_size", file.len() as u64),
        ("max_allowlist_rows", 2),
    ] {
        assert!(Allowlist::parse(file, &limits(key, cap)).is_ok());
        let error = Allowlist::parse(file, &limits(key, cap - 1)).unwrap_err();
        assert!(error.to_string().contains(key), "{error}");
    }
}

#[test]
fn a_long_row_is_blocked_alone() {
    let allowlist =
        Allowlist::parse(b"a /x GREEN\nb /xy GREEN", &limits("max_row_size", 10)).unwrap();
    allowed(&allowlist, "a");
    assert!(
        matches!(allowlist.lookup("b"), Verdict::Blocked(why) if why.to_string().contains("max_row_size"))
    );
}

#[test]
fn a_name_has_at_most_128_bytes() {
    let (longest, longer) = ("é".repeat(64), "é".repeat(64) + "x");
    let allowlist = parse(&format!("{longest} /x GREEN\n{longer} /x GREEN"));
    allowed(&allowlist, &longest);
    assert!(matches!(allowlist.lookup(&longer), Verdict::Blocked(_)));
}

#[test]
fn argv_is_bounded_as_built() {
    let two = || List(vec![Text("ab"), Text("cd")]);
    for (fields, name, key, cap) in [
        ("", "args", "max_argv_count", 2),
        ("", "args", "max_argv_size", 4),
        ("go {-e x:text...}", "x", "max_argv_count", 5),
        ("go {-e x:text...}", "x", "max_argv_size", 10),
    ] {
        assert_eq!(bind(fields, name, two(), &limits(key, cap)), Ok(()));
        assert_eq!(
            bind(fields, name, two(), &limits(key, cap - 1))
                .unwrap_err()
                .limit(),
            Some(key)
        );
    }
}

#[test]
fn stdin_is_bounded() {
    let bind = |text| {
        bind(
            "a→stdin=on",
            "stdin",
            Text(text),
            &limits("max_stdin_size", 3),
        )
    };
    assert_eq!(bind("abc"), Ok(()));
    assert_eq!(bind("abcd").unwrap_err().limit(), Some("max_stdin_size"));
}

#[test]
fn the_kernels_own_bounds_are_met_before_the_spawn() {
    let bind = |fields, text: String| bind(fields, "x", Text(&text), &Limits::default()).is_ok();
    assert!(bind("a{x:text}", "x".repeat(128 * 1024 - 2)));
    assert!(!bind("a{x:text}", "x".repeat(128 * 1024 - 1)));
    assert!(bind("{x:path}", "./".repeat(2047) + "a"));
    assert!(!bind("{x:path}", "./".repeat(2047) + "ab"));

    let site = Site::new();
    for hop in 1..=41 {
        site.link(&format!("ws/{hop}"), &(hop - 1).to_string());
    }
    assert!(site.calls("{x:path}", &["x=40"]).ends_with(r#"["40"]"#));
    assert!(site.calls("{x:path}", &["x=41"]).contains("too many links"));
}
