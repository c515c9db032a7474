//! Programs whose output the reference implementation gave.

use std::fs;

use crate::{read, run, run_with, scripts_in, transcript};

#[test]
fn core_error_and_coroutine_programs_match_the_reference() {
    let mut programs = scripts_in("nodus/corpus");
    programs.retain(|(name, _)| {
        ["core_", "errors_", "coro_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    });
    assert_eq!(programs.len(), 69);
    for (name, path) in programs {
        let error = fs::read_to_string(path.with_extension("err")).unwrap_or_default();
        let expected = read(&path.with_extension("out")) + &error;
        assert_eq!(run(&read(&path)), expected.trim_end(), "{name}");
    }
}

#[test]
fn benchmarks_give_their_checksums() {
    for (name, path) in scripts_in("bench") {
        let sizes = read(&path.with_file_name("small.tsv"));
        let row = sizes
            .lines()
            .find_map(|row| row.strip_prefix(&format!("{name}\t"))?.split_once('\t'));
        let ((size, checksum), source) = (row.expect(&name), read(&path));
        let (_, rest) = source.split_once('\n').expect("the first line sets N");
        assert_eq!(
            transcript(&run_with(&format!("let N = {size}i\n{rest}"), &[])),
            checksum,
            "{name}"
        );
    }
}
