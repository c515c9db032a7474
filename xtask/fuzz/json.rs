//! Any text as JSON: no panic, and `serde_json` agrees on what it means and on what is written back.
#![no_main]

use std::cell::RefCell;

use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use toolbound_vm::{Data, Script};

const SCRIPT: &str = r#"
    import "std:json" as json
    json.parse(text())
    json.decode_lines(text())
    let value = json.decode(text())
    if (type(value) != "error") { report(json.stringify(value)) }"#;

/// Equality that does not tell `1` from `1.0`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}

fuzz_target!(|text: &str| {
    let written = RefCell::new(None);
    let outcome = Script::new(SCRIPT)
        .function("text", |_| Ok(Data::from(text)))
        .function("report", |mut arguments| {
            Ok(written.replace(arguments.pop()).unwrap_or_default())
        })
        .run();
    assert!(outcome.error().is_none());
    match (serde_json::from_str::<Value>(text), written.take()) {
        (Ok(expected), Some(Data::Text(written))) => {
            assert!(same(
                &expected,
                &serde_json::from_str(&written).expect("valid JSON")
            ));
        }
        (Ok(_), _) => panic!("valid JSON was refused"),
        // Building a `Value` also fails on depth, huge numbers and half a surrogate pair.
        (Err(_), written) => {
            let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
            assert_eq!(written.is_some(), is_valid);
        }
    }
});
