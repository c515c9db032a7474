//! What can be learnt of a message without keeping or parsing it: its size, and its `id`.

use rmcp::ErrorData;
use rmcp::model::RequestId;
use serde::Deserialize;
use serde_json::Value;
use toolbound_runtime::Limits;
use toolbound_runtime::internal::fixed::server::{
    ENVELOPE_BYTES, SMALL_REQUEST_BYTES, SMALL_REQUEST_VALUES,
};
use toolbound_runtime::internal::format_size;

/// The memory of one parsed value, with its slot in a list or map that may be half empty.
const BYTES_PER_VALUE: usize = 2 * size_of::<(String, Value)>();

/// About how many bytes a request takes once parsed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MemoryEstimate {
    pub(crate) bytes: usize,
    /// Whether it is small enough to be read when there is no room.
    pub(crate) is_small: bool,
}

impl MemoryEstimate {
    fn of(bytes: usize, values: usize) -> Self {
        Self {
            bytes: bytes + values * BYTES_PER_VALUE,
            is_small: bytes <= SMALL_REQUEST_BYTES && values <= SMALL_REQUEST_VALUES,
        }
    }

    pub(super) fn of_value(value: &Value) -> Self {
        let mut scanner = JsonScanner::default();
        scanner.feed(value.to_string().as_bytes());
        Self::of(scanner.bytes, scanner.values)
    }

    pub(crate) fn largest(limits: &Limits) -> Self {
        Self::of(limits.max_request_size(), limits.max_request_values())
    }
}

/// Follows a JSON text through any number of pieces, in constant memory.
#[derive(Default)]
pub(crate) struct JsonScanner {
    bytes: usize,
    values: usize,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The text with every inner list and map emptied. Some clients put the `id` last.
    envelope: Vec<u8>,
}

impl JsonScanner {
    pub(crate) fn feed(&mut self, piece: &[u8]) {
        self.bytes += piece.len();
        for &byte in piece {
            let depth_before = self.depth;
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.after_backslash = byte == b'\\',
                b'{' | b'[' => {
                    self.depth += 1;
                    self.values += 1;
                }
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                b',' => self.values += 1,
                _ => {}
            }
            if depth_before.min(self.depth) <= 1 && self.envelope.len() < ENVELOPE_BYTES {
                self.envelope.push(byte);
            }
        }
    }

    /// The memory that the message will take, if it is within the limits so far.
    pub(crate) fn estimate(&self, limits: &Limits) -> Result<MemoryEstimate, ErrorData> {
        if self.bytes > limits.max_request_size() {
            Err(too_long(limits))
        } else if self.values > limits.max_request_values() {
            let most = limits.max_request_values();
            Err(too_large(format!(
                "has over {most} JSON values (`max_request_values`)"
            )))
        } else {
            Ok(MemoryEstimate::of(self.bytes, self.values))
        }
    }

    pub(crate) fn id(&self) -> Option<RequestId> {
        let envelope: Value = serde_json::from_slice(&self.envelope).ok()?;
        RequestId::deserialize(envelope.get("id")?).ok()
    }
}

pub(crate) fn too_long(limits: &Limits) -> ErrorData {
    let most = format_size(limits.max_request_size() as u64);
    too_large(format!("is over {most} (`max_request_size`)"))
}

fn too_large(how: String) -> ErrorData {
    ErrorData::invalid_request(format!("the request {how}; send less in one call"), None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scanner(text: &str, piece: usize) -> JsonScanner {
        let mut scanner = JsonScanner::default();
        text.as_bytes()
            .chunks(piece)
            .for_each(|piece| scanner.feed(piece));
        scanner
    }

    #[test]
    fn finds_an_id_that_follows_large_and_misleading_params() {
        let filler = r#"\"}],\\"#.repeat(1000);
        let text =
            format!(r#"{{"params":{{"id":1,"text":"{filler}","list":[[],2]}},"id":"last"}}"#);
        for piece in [1, 2, 7, text.len()] {
            let scanner = scanner(&text, piece);
            assert_eq!(scanner.id(), Some(RequestId::String("last".into())));
            assert_eq!(scanner.values, 8);
        }
    }

    #[test]
    fn takes_a_request_at_each_limit_and_refuses_one_past_it() {
        let limits = Limits::default();
        let fits = |text: String| scanner(&text, 4096).estimate(&limits).is_ok();
        let list = |values: usize| format!("[{}0]", "0,".repeat(values - 1));
        assert!(fits(list(limits.max_request_values())));
        assert!(!fits(list(limits.max_request_values() + 1)));
        assert!(fits(" ".repeat(limits.max_request_size())));
        assert!(!fits(" ".repeat(limits.max_request_size() + 1)));
    }
}
