//! What holds for any file and any values.

use std::path::Path;

use fastrand::Rng;
use toolbound_allowlist::{Allowlist, Row, Value, Verdict};

use crate::support::{SAMPLE, Site, allowed, parse};

fn jumble(rng: &mut Rng, parts: &[&str], most: usize) -> String {
    (0..rng.usize(..=most))
        .map(|_| *rng.choice(parts).unwrap())
        .collect()
}

fn damaged_sample(rng: &mut Rng) -> Vec<u8> {
    let parts = [
        "\t",
        " ",
        "\n",
        "\r",
        "#",
        "{",
        "}",
        "(",
        ")",
        "'",
        "\"",
        "\\",
        "é",
        "“",
        "\u{a0}",
        "\u{feff}",
        "=",
        ",",
        "?",
        "...",
        "-",
        "{x:text}",
        "{y:path?}",
        "{-k z:any...}",
        "GREEN",
        "/bin/sh",
        " args=quoted",
    ];
    let mut file = SAMPLE.as_bytes().to_vec();
    for _ in 0..rng.usize(1..6) {
        let start = rng.usize(..file.len());
        let end = file.len().min(start + rng.usize(..3));
        file.splice(start..end, jumble(rng, &parts, 2).into_bytes());
    }
    file
}

fn meaning(row: &Row<'_>) -> String {
    format!(
        "{:?} {} {:?} {:?}",
        row.program(),
        row.usage(),
        row.overrides(),
        row.sandbox()
    )
}

#[test]
fn verdicts_diagnostics_and_edits_agree_on_any_file() {
    let (mut rng, site, mut runnable) = (Rng::with_seed(1), Site::new(), 0);
    for _ in 0..1500 {
        let file = damaged_sample(&mut rng);
        let allowlist = Allowlist::parse(&file, &site.limits).unwrap();
        let shown = file.escape_ascii();
        let diagnostics: Vec<_> = allowlist.check(&site.workspace, &site.limits).collect();
        for found in &diagnostics {
            assert!(
                found.column() + found.length() <= found.text().chars().count() + 2,
                "{shown}"
            );
            assert!(!found.to_string().contains(char::is_control), "{shown}");
        }
        for entry in allowlist.entries() {
            match entry.verdict() {
                Verdict::Allowed(row) => {
                    runnable += 1;
                    assert_eq!(
                        allowed(&allowlist, row.name()).line(),
                        entry.line(),
                        "{shown}"
                    );
                    let line = file
                        .split(|&byte| byte == b'\n')
                        .nth(row.line() - 1)
                        .unwrap();
                    assert!(
                        str::from_utf8(line)
                            .unwrap()
                            .split_whitespace()
                            .any(|word| word == "GREEN"),
                        "{shown}"
                    );

                    let edited =
                        Allowlist::parse(entry.with_sha256([7; 32]).unwrap(), &site.limits)
                            .unwrap();
                    let vetted = allowed(&edited, row.name());
                    assert_eq!(
                        (meaning(&vetted), vetted.sha256()),
                        (meaning(&row), Some([7; 32])),
                        "{shown}"
                    );
                }
                Verdict::Blocked(why)
                    if why.cause() == toolbound_allowlist::BlockCause::NotGreen => {}
                _ => assert!(
                    diagnostics.iter().any(|found| found.line() == entry.line()),
                    "{shown}"
                ),
            }
        }
    }
    assert!(runnable > 1500, "only {runnable} rows were runnable");
}

#[test]
fn no_argument_that_a_value_begins_looks_like_an_option() {
    let (mut rng, site, mut bound) = (Rng::with_seed(2), Site::new(), 0);
    let pieces = [
        "{a:text}",
        "{b:text?}",
        "{c:path=.}",
        "{d:word...}",
        "{e:int=1}",
    ];
    let tails = [&pieces[..], &["-", "@", "x"]].concat();
    for _ in 0..3000 {
        let argument = format!(
            "{}{}",
            rng.choice(pieces).unwrap(),
            jumble(&mut rng, &tails, 2)
        );
        let allowlist = parse(&format!("t→/x→GREEN→{argument}"));
        let Verdict::Allowed(row) = allowlist.lookup("t") else {
            continue;
        };
        let texts: Vec<_> = row
            .params()
            .map(|param| {
                (
                    param.name(),
                    jumble(&mut rng, &["-", "@", "1", "./", " "], 2),
                )
            })
            .collect();
        let values: Vec<_> = texts
            .iter()
            .map(|(name, text)| (*name, Value::Text(text)))
            .collect();
        if let Ok(call) = row.bind(&values, &site.workspace, &site.limits) {
            bound += 1;
            assert!(call.argv().len() <= 2, "{argument} split {values:?}");
            let last = call.argv().last().unwrap().to_str().unwrap();
            assert!(!last.starts_with(['-', '@']), "{argument} with {values:?}");
        }
    }
    assert!(bound > 500, "only {bound} calls were bound");
}

#[test]
fn paths_are_judged_as_the_kernel_resolves_them() {
    let (mut rng, site, mut seen) = (Rng::with_seed(3), Site::new(), [0, 0]);
    site.link("ws/up", "..");
    site.link("ws/sub/up", "..");
    site.link("ws/in", "TOP/ws/sub");
    site.link("ws/sub/in", "../in/up/up");
    let allowlist = parse("t→/x→GREEN→{p:path}→cwd=sub");
    let (row, cwd) = (allowed(&allowlist, "t"), site.top.join("ws/sub"));
    for _ in 0..5000 {
        let path = jumble(&mut rng, &["../", "./", "up/", "in/", "sub/", "ws/"], 5)
            + rng.choice(["in", "up", "."]).unwrap();
        let Ok(real) = cwd.join(&path).canonicalize() else {
            continue;
        };
        let outcome = row.bind(&[("p", Value::Text(&path))], &site.workspace, &site.limits);
        assert_eq!(
            outcome.is_ok(),
            real.starts_with(site.workspace.root()),
            "{path}"
        );
        seen[usize::from(outcome.is_ok())] += 1;
        if let Ok(call) = outcome {
            let passed = Path::new(&call.argv()[1]);
            assert!(passed.is_relative());
            assert_eq!(
                call.cwd().join(passed).canonicalize().unwrap(),
                real,
                "{path}"
            );
        }
    }
    assert!(seen.iter().all(|&count| count > 200), "{seen:?}");
}
