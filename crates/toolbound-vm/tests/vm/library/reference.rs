//! Programs whose output the reference implementation gave.

use crate::{read, run, scripts_in};

fn assert_all_match(folder: &str, prefix: &str) -> usize {
    let mut programs = scripts_in(folder);
    programs.retain(|(name, _)| name.starts_with(prefix));
    for (name, path) in &programs {
        let (printed, expected) = (run(&read(path)), read(&path.with_extension("out")));
        for (line, (printed, expected)) in (1..).zip(printed.lines().zip(expected.lines())) {
            assert_eq!(printed, expected, "{name}.out, line {line}");
        }
        assert_eq!(printed, expected.trim_end(), "{name}");
    }
    programs.len()
}

#[test]
fn library_programs_of_the_corpus_match() {
    assert_eq!(assert_all_match("nodus/corpus", "std_"), 24);
}

#[test]
fn edge_cases_match() {
    assert_ne!(assert_all_match("nodus-cases", ""), 0);
}
