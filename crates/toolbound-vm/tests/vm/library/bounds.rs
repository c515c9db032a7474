//! Library work grows in step with its input, and stops at the deadline.

use std::fmt::Write;
use std::time::{Duration, Instant};

use toolbound_vm::{Budget, Ending, Script};

use super::run_on;
use crate::limits;

const SLOWEST_ENDPOINTS: &str = r#"
    import "std:collections" as collections
    import "std:math" as math
    import "std:strings" as strings
    let slowest = {}
    for line in strings.lines(tool_call("search", {pattern: ""})["stdout"]) {
        let fields = strings.words(line)
        let ms = math.parse_int(strings.slice(fields[4i], 0i, -2i))
        slowest[fields[2i]] = math.max(collections.get(slowest, fields[2i], 0i), ms)
    }
    let ranked = collections.sort_by(keys(slowest), fn(path) { return slowest[path] }, true)
    print(collections.slice(ranked, 0i, 2i))"#;

fn log(size: usize) -> String {
    let (mut log, mut random) = (String::new(), fastrand::Rng::with_seed(2));
    while log.len() < size {
        let endpoint = random.u32(..50);
        let ms = 10 * endpoint + random.u32(..10);
        let _ = writeln!(log, "2031-03-09T15:04:05Z GET /café/{endpoint} 200 {ms}ms");
    }
    log
}

#[test]
fn a_30_mb_log_is_aggregated_within_the_default_limits_in_linear_steps() {
    let [(_, small), (printed, large)] =
        [3, 30].map(|mb| run_on(&log(mb * 1_000_000), SLOWEST_ENDPOINTS));
    assert_eq!(printed, r#"["/café/49", "/café/48"]"#);
    assert!(large < 11 * small, "{small} steps, then {large}");
}

#[test]
fn unique_is_not_quadratic_in_pairs() {
    let steps = |count: usize| {
        let source = format!(
            "import \"std:collections\" as c
             print(len(c.unique(c.map(range({count}i), fn(i) {{ return [0i, {{\"k\": i}}] }}))))"
        );
        let (printed, steps) = run_on("", &source);
        assert_eq!(printed, count.to_string());
        steps
    };
    assert!(steps(10_000) < 11 * steps(1_000));
}

/// Each call would take from seconds to hours if it could not be stopped partway.
#[test]
fn one_slow_call_stops_at_the_deadline() {
    let limits = limits(&[("max_steps", "unlimited")]);
    for call in [
        r#"regex.is_match("é" * 9000000i, "(?s)(.\\B){500}x")"#,
        r#"regex.is_match(("é" * 150i + "\n") * 99000i, "(.\\B){100}x")"#,
        r#"regex.find_all("A" * 9000000i, ".*[^A-Z]|[A-Z]")"#,
        r#"collections.sort(["a" * 999999i + "b", "a" * 1000000i] * 500000i)"#,
        r#"let b = hash.md5_builder(); for s in ["a" * 9999999i] * 9999i { b.update(s) }; b.finalize()"#,
    ] {
        let source = format!(
            "import \"std:regex\" as regex; import \"std:collections\" as collections; import \"std:hash\" as hash; {call}"
        );
        let (start, timeout) = (Instant::now(), Budget::Limited(Duration::from_millis(200)));
        let outcome = Script::new(&source).limits(&limits).timeout(timeout).run();
        assert_eq!(outcome.ending(), Ending::TimedOut, "{call}");
        assert!(start.elapsed() < Duration::from_secs(20), "{call}");
    }
}
