//! Any row with any values: no panic, and no option that the row did not write.
//!
//! The first line is the row's fourth and fifth fields. Each later line is the next parameter's value.
#![no_main]

use libfuzzer_sys::fuzz_target;
use limits_core::Limits;
use toolbound_allowlist::{Allowlist, ParamType, Value, Verdict, Workspace};

fuzz_target!(|input: &str| {
    let (fields, lines) = input.split_once('\n').unwrap_or((input, ""));
    let (limits, file) = (Limits::default(), format!("t\t/bin/t\tGREEN\t{fields}"));
    let allowlist = Allowlist::parse(file.as_bytes(), &limits).expect("one short row");
    let Verdict::Allowed(row) = allowlist.lookup("t") else {
        return;
    };
    let values = row.params().zip(lines.split('\n')).map(|(param, line)| {
        let items = || Value::List(line.split(',').map(Value::Text).collect());
        (
            param.name(),
            if param.is_list() {
                items()
            } else {
                Value::Text(line)
            },
        )
    });
    let workspace = Workspace::new(env!("CARGO_MANIFEST_DIR")).expect("this folder exists");
    let Ok(call) = row.bind(&values.collect::<Vec<_>>(), &workspace, &limits) else {
        return;
    };
    assert_eq!(call.argv()[0], "/bin/t");
    let may_have_options =
        fields.contains(['-', '@']) || row.params().any(|param| *param.kind() == ParamType::Any);
    for argument in call
        .argv()
        .iter()
        .map(|argument| argument.as_encoded_bytes())
    {
        assert!(!argument.contains(&0));
        assert!(may_have_options || !matches!(argument, [b'-' | b'@', ..]));
    }
});
