//! What can be learnt of a message without keeping or parsing it: its cost, and whom to answer.

use rmcp::ErrorData;
use rmcp::model::RequestId;
use serde::Deserialize;
use serde_json::Value;
use toolbound_runtime::Limits;
use toolbound_runtime::internal::format_size;

/// A parsed value, with its slot in a list or map that may be half empty.
const BYTES_PER_VALUE: usize = 2 * size_of::<(String, Value)>();

/// Room for `jsonrpc`, `method` and any sensible `id`. Without it an error merely goes unaddressed.
const ENVELOPE_BYTES: usize = 1024;

/// About how many bytes a request takes once parsed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Weight(pub(crate) usize);

impl Weight {
    fn of(bytes: usize, values: usize) -> Self {
        Self(bytes + values * BYTES_PER_VALUE)
    }

    pub(crate) fn heaviest(limits: &Limits) -> Self {
        Self::of(limits.max_request_size(), limits.max_request_values())
    }
}

/// Follows a JSON text through any number of pieces, in constant memory.
#[derive(Default)]
pub(crate) struct Outline {
    bytes: usize,
    values: usize,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The text with every inner list and map emptied. Some clients put the `id` last.
    envelope: Vec<u8>,
}

impl Outline {
    pub(crate) fn feed(&mut self, piece: &[u8]) {
        self.bytes += piece.len();
        for &byte in piece {
            let depth_before = self.depth;
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.after_backslash = byte == b'\\',
                b'{' | b'[' => (self.depth, self.values) = (self.depth + 1, self.values + 1),
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                b',' => self.values += 1,
                _ => {}
            }
            if depth_before.min(self.depth) <= 1 && self.envelope.len() < ENVELOPE_BYTES {
                self.envelope.push(byte);
            }
        }
    }

    /// What the message will weigh, if it is within the limits so far.
    pub(crate) fn weigh(&self, limits: &Limits) -> Result<Weight, ErrorData> {
        if self.bytes > limits.max_request_size() {
            Err(too_long(limits))
        } else if self.values > limits.max_request_values() {
            let most = limits.max_request_values();
            Err(too_large(format!(
                "has over {most} JSON values (`max_request_values`)"
            )))
        } else {
            Ok(Weight::of(self.bytes, self.values))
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

    fn outline(text: &str, piece: usize) -> Outline {
        let mut outline = Outline::default();
        text.as_bytes()
            .chunks(piece)
            .for_each(|piece| outline.feed(piece));
        outline
    }

    #[test]
    fn finds_an_id_that_follows_large_and_misleading_params() {
        let filler = r#"\"}],\\"#.repeat(1000);
        let text =
            format!(r#"{{"params":{{"id":1,"text":"{filler}","list":[[],2]}},"id":"last"}}"#);
        for piece in [1, 2, 7, text.len()] {
            let outline = outline(&text, piece);
            assert_eq!(outline.id(), Some(RequestId::String("last".into())));
            assert_eq!(outline.values, 8);
        }
    }

    #[test]
    fn takes_a_request_at_each_limit_and_refuses_one_past_it() {
        let limits = Limits::default();
        let fits = |text: String| outline(&text, 4096).weigh(&limits).is_ok();
        let list = |values: usize| format!("[{}0]", "0,".repeat(values - 1));
        assert!(fits(list(limits.max_request_values())));
        assert!(!fits(list(limits.max_request_values() + 1)));
        assert!(fits(" ".repeat(limits.max_request_size())));
        assert!(!fits(" ".repeat(limits.max_request_size() + 1)));
    }
}
