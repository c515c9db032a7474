//! Values that a caller has sent as text, where a schema asks for another type.

use limits_core::internal::fixed::runtime::EMBEDDED_JSON_VALUES;
use serde_json::Value;

/// The value that `text` spells, as JSON or with the single quotes that Python prints.
pub(crate) fn parse_embedded(text: &str) -> Option<Value> {
    // A parsed value takes far more memory than its text, and no request's bound has counted these.
    if text.matches([',', '[', '{']).count() > EMBEDDED_JSON_VALUES {
        return None;
    }
    if text.contains(['"', '\\']) {
        serde_json::from_str(text).ok()
    } else {
        serde_json::from_str(&text.replace('\'', "\"")).ok()
    }
}

/// Whether `value` is one of the ways in which hosts and models say "not given".
pub(crate) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => matches!(text.trim(), "" | "null" | "None"),
        _ => false,
    }
}
