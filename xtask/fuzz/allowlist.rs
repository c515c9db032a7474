//! Any bytes as an allowlist: no panic, and every verdict agrees with its line.
#![no_main]

use libfuzzer_sys::fuzz_target;
use limits_core::Limits;
use toolbound_allowlist::{Allowlist, Verdict, Workspace};

fuzz_target!(|file: &[u8]| {
    let limits = Limits::default();
    let Ok(allowlist) = Allowlist::parse(file, &limits) else {
        return;
    };
    let workspace = Workspace::new(env!("CARGO_MANIFEST_DIR")).expect("this folder exists");
    for found in allowlist.check(&workspace, &limits) {
        assert!(found.column() + found.length() <= found.text().chars().count() + 2);
    }
    for entry in allowlist.entries() {
        let edited = entry.with_sha256([7; 32]);
        let Verdict::Allowed(row) = entry.verdict() else {
            continue;
        };
        assert_eq!(row.name(), entry.name());
        let line = file.split(|&byte| byte == b'\n').nth(row.line() - 1);
        let line = String::from_utf8_lossy(line.expect("the row's line is in the file"));
        assert!(line.split_whitespace().any(|word| word == "GREEN"));

        let edited = edited.expect("a sound row can be vetted");
        let edited = Allowlist::parse(edited, &limits).expect("the edit is small");
        let Verdict::Allowed(vetted) = edited.lookup(row.name()) else {
            panic!("vetting blocked the row");
        };
        assert_eq!(
            (vetted.usage(), vetted.sha256()),
            (row.usage(), Some([7; 32]))
        );
    }
});
