//! No script may take more steps than it did in the first release, or one that runs close to
//! `max_steps` would stop working.

use std::path::Path;

use crate::library::run_on;
use crate::{read, scripts_in};

#[test]
fn no_script_takes_more_steps_than_in_the_release() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let table = read(&fixtures.join("nodus-steps/counts.tsv"));
    for (name, _) in scripts_in("nodus-steps") {
        assert!(
            table.contains(&format!("nodus-steps/{name}.nd\t")),
            "{name} has no count"
        );
    }

    let mut rises = Vec::new();
    for row in table.lines().skip(1) {
        let (script, released) = row.split_once('\t').expect("a row has two fields");
        let released: u64 = released.parse().expect("the second field is a count");
        let (printed, steps) = run_on("", &read(&fixtures.join(script)));
        // A script that now fails early would pass for a cheap one.
        assert!(
            steps >= released / 8,
            "{script} took only {steps} of {released} steps: {printed}"
        );
        if steps > released {
            rises.push(format!("{script}: from {released} to {steps}"));
        }
    }
    assert!(rises.is_empty(), "steps rose:\n{}", rises.join("\n"));
}
