//! Any text as a script, under small limits: no panic, no hang, and a report of bounded size.
//!
//! Scripts of odd length collect garbage at every allocation, which exposes a value that the
//! collector cannot see.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use toolbound_vm::internal::with_eager_collection;
use toolbound_vm::{Limits, Overrides, Script, Source};

const STEPS: u64 = 200_000;

static LIMITS: LazyLock<Limits> = LazyLock::new(|| {
    let settings = [
        ("max_steps", &*STEPS.to_string()),
        ("max_memory", "4MiB"),
        ("max_frames", "100"),
        ("max_output", "1000"),
        ("max_regex_size", "64KiB"),
        ("direct_timeout", "50ms"),
    ];
    let overrides = settings
        .into_iter()
        .try_fold(Overrides::new(), |overrides, (key, value)| {
            overrides.set(key, value)
        });
    Limits::default().with(&overrides.expect("valid limits"), Source::Library)
});

fuzz_target!(|source: &str| {
    let script = Script::new(source).limits(&LIMITS);
    let outcome = if source.len() % 2 == 1 {
        with_eager_collection(script)
    } else {
        script
    }
    .run();
    assert!(outcome.steps() <= STEPS);
    assert!(outcome.output().text().chars().count() <= LIMITS.max_output());
    if let Some(error) = outcome.error() {
        assert!(error.to_string().len() < 64 << 10);
    }
});
