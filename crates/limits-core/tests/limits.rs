//! Defaults, overrides and the spellings of values.

use std::time::Duration;

use insta::assert_snapshot;
use limits_core::{Budget, Key, Lane, LimitError, Limits, Overrides, Source};

fn with(key: &str, value: &str) -> Result<Limits, LimitError> {
    Ok(Limits::default().with(&Overrides::new().set(key, value)?, Source::Config))
}

fn outcome(key: &str, value: &str) -> String {
    with(key, value)
        .and_then(|limits| Ok(limits.get(key.parse()?).to_string()))
        .unwrap_or_else(|error| error.to_string())
}

fn seconds(count: u64) -> Budget<Duration> {
    Budget::Limited(Duration::from_secs(count))
}

#[test]
fn getters_read_their_own_rows() {
    let limits = Limits::default();
    assert_eq!(limits.max_frames(), 10_000);
    assert_eq!(limits.max_steps(), Budget::Limited(1_000_000_000));
    assert_eq!(limits.max_memory(), 256 << 20);
    assert_eq!(limits.max_output(), 50_000);
    assert_eq!((limits.sync_workers(), limits.job_workers()), (16, 4));
    assert_eq!(limits.max_request_size(), 4 << 20);
    let lanes = [Lane::Direct, Lane::Sync, Lane::Job].map(|lane| limits.timeout(lane));
    assert_eq!(lanes, [seconds(120), seconds(14), seconds(3_600)]);
}

#[test]
fn every_key_takes_its_own_default_and_refuses_zero() {
    for key in Key::all() {
        let default = Limits::default().get(key).to_string();
        assert_eq!(outcome(key.name(), &default), default);
        for zero in ["0", "0s", "-1", ""] {
            assert!(with(key.name(), zero).is_err(), "{key} took {zero:?}");
        }
    }
}

#[test]
fn only_these_limits_can_be_lifted() {
    let lifted: Vec<_> = Key::all()
        .map(Key::name)
        .filter(|key| with(key, "unlimited").is_ok())
        .collect();
    assert_eq!(
        lifted,
        [
            "max_steps",
            "max_processes",
            "max_tool_memory",
            "max_cpu_time",
            "max_disk_write",
            "direct_timeout",
            "job_timeout",
            "interactive_idle_timeout"
        ]
    );
}

#[test]
fn refusals_name_the_key_the_cause_and_the_remedy() {
    assert_snapshot!(outcome("max_frames", "unlimited"), @"`max_frames` cannot be `unlimited`: it always has a bound; give a large value instead");
    assert_snapshot!(outcome("max_steps", "0"), @r#"`max_steps` cannot be `0`: give 1 or more, or "unlimited" to lift it"#);
    assert_snapshot!(outcome("max_output", "199"), @"`max_output` cannot be `199`: give 200 or more");
    assert_snapshot!(outcome("edge_window", "1999ms"), @"`edge_window` cannot be `1999ms`: give 2s or more");
    assert_snapshot!(outcome("job_timeout", "30"), @"`job_timeout` cannot be `30`: write a number and a unit, such as 500ms, 30s, 10m or 1h");
    assert_snapshot!(outcome("max_frame", "1"), @"`max_frame` is not a limit; did you mean `max_frames`?");
    assert_snapshot!(outcome("sync_timeout", "1s"), @"`sync_timeout` is not a limit; the sync lane's budget is `edge_window` less 1s, so set that");
    assert!(outcome("max_steps", &"9".repeat(500)).ends_with("or less"));
}

#[test]
fn takes_the_usual_spellings() {
    for (key, typed, meant) in [
        ("job_timeout", "1h30m", "90m"),
        ("job_timeout", " 1.5 Seconds ", "1.5s"),
        ("job_timeout", "2 min", "120s"),
        ("job_timeout", ".25s", "250ms"),
        ("max_memory", "1.5g", "1536MiB"),
        ("max_memory", "64 MB", "62500KiB"),
        ("max_memory", "1025", "1025B"),
        ("max_steps", "1_000", "1000"),
    ] {
        assert_eq!(outcome(key, typed), meant);
    }
    for (key, typed) in [
        ("max_steps", "1.5"),
        ("max_memory", "1,5G"),
        ("job_timeout", "1h 30"),
    ] {
        assert!(with(key, typed).is_err(), "{typed}");
    }
}

#[test]
fn later_overrides_win_and_unset_keys_stay() {
    let config: Overrides = serde_json::from_str(r#"{"max_frames": 7, "max_steps": 1e3}"#).unwrap();
    let flags = Overrides::new().set("max_steps", "unlimited").unwrap();
    let limits = Limits::default()
        .with(&config, Source::Config)
        .with(&flags, Source::Flag);
    assert_eq!(
        (limits.max_frames(), limits.max_steps()),
        (7, Budget::Unlimited)
    );
    let sources = ["max_frames", "max_steps", "max_memory"]
        .map(|key| limits.source(key.parse().unwrap()).to_string());
    assert_eq!(sources, ["config", "flag", "default"]);
}

#[test]
fn a_timeout_applies_in_every_lane_but_cannot_lift_the_sync_budget() {
    let lanes = |timeout: &str| {
        let limits =
            Limits::default().with(&Overrides::new().timeout(timeout).unwrap(), Source::Row);
        [Lane::Direct, Lane::Sync, Lane::Job].map(|lane| limits.timeout(lane))
    };
    assert_eq!(lanes("3s"), [seconds(3); 3]);
    assert_eq!(lanes("10m"), [seconds(600), seconds(14), seconds(600)]);
    assert_eq!(
        with("direct_timeout", "1s").unwrap().timeout(Lane::Job),
        seconds(3_600)
    );
}

#[test]
fn a_caller_can_only_lower() {
    let ask = |key, value| Limits::default().lowered(&Overrides::new().set(key, value).unwrap());
    assert_eq!(ask("max_frames", "50").unwrap().max_frames(), 50);
    assert!(ask("max_frames", "10001").is_err());
    assert!(ask("max_steps", "unlimited").is_err());
    assert!(ask("sync_workers", "1").is_err());
    let limits = Limits::default()
        .lowered(&Overrides::new().timeout("10m").unwrap())
        .unwrap();
    let lanes = [Lane::Direct, Lane::Sync, Lane::Job].map(|lane| limits.timeout(lane));
    assert_eq!(lanes, [seconds(120), seconds(14), seconds(600)]);
}
