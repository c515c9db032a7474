//! Any bytes as a script: no panic, an error that lies within the text, and the same answer
//! however the file ends its lines.
#![no_main]

use libfuzzer_sys::fuzz_target;
use limits_core::Limits;
use toolbound_syntax::{decode, parse};

fuzz_target!(|file: &[u8]| {
    let limits = Limits::default();
    let Ok(source) = decode(file, &limits) else {
        return;
    };
    let unix = source.replace("\r\n", "\n").replace('\r', "\n");
    let parsed = parse(source, &limits);
    assert_eq!(parsed, parse(&unix, &limits));
    if let Err(error) = parsed {
        let line = unix.split('\n').nth(error.line() as usize - 1);
        let line = line.expect("the error's line is in the script");
        assert!(error.column() as usize <= line.chars().count() + 1);
        let report = error.to_string();
        assert!(report.len() < 4096);
        assert!(!report.contains(|c: char| c.is_control() && c != '\n'));
    }
});
