//! Messages as they are sent: escaped, and counted against `max_request_memory` until they are read.

use std::sync::Arc;

use bytes::Bytes;
use memchr::{memchr2_iter, memmem};

use crate::client::Client;
use crate::exchange::Exchange;
use crate::quota::Claim;

/// JSON allows these in a string as they are, but some clients split lines on them.
const LINE_BREAKS: [(&str, &str); 3] = [
    ("\u{85}", r"\u0085"),
    ("\u{2028}", r"\u2028"),
    ("\u{2029}", r"\u2029"),
];

/// `json` with [`LINE_BREAKS`] escaped. They can only be inside strings, so nothing is parsed.
pub(crate) fn escape(json: Vec<u8>) -> Vec<u8> {
    let mut escaped = Vec::new();
    let mut copied = 0;
    // In UTF-8, each of them starts with one of these bytes.
    for at in memchr2_iter(0xc2, 0xe2, &json) {
        for (character, escape) in LINE_BREAKS {
            if json[at..].starts_with(character.as_bytes()) {
                escaped.extend_from_slice(&json[copied..at]);
                escaped.extend_from_slice(escape.as_bytes());
                copied = at + character.len();
            }
        }
    }
    if copied == 0 {
        return json;
    }
    escaped.extend_from_slice(&json[copied..]);
    escaped
}

/// `bytes`, with `claim` kept until the last of them has been written or abandoned.
pub(crate) fn counted(bytes: Bytes, claim: Arc<Claim>) -> Bytes {
    struct Counted {
        bytes: Bytes,
        _claim: Arc<Claim>,
    }
    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    Bytes::from_owner(Counted {
        bytes,
        _claim: claim,
    })
}

/// `json`, ready to send to `client`.
pub(crate) fn encode(json: Vec<u8>, client: &Client) -> Bytes {
    let mut escaped = escape(json);
    escaped.shrink_to_fit();
    let claim = client.overdraw_memory(escaped.len());
    counted(escaped.into(), Arc::new(claim))
}

/// The answer of `exchange`, ready to send to `client`, in pieces.
pub(crate) fn encode_answer(json: Vec<u8>, exchange: &Exchange, client: &Client) -> Vec<Bytes> {
    // This cannot be part of a string such as the `id`, in which its quotes would be escaped.
    const NO_TOOLS: &[u8] = br#""tools":[]"#;
    let answer = encode(json, client);
    if let Some(tools) = exchange.tools.get()
        && let Some(at) = memmem::find(&answer, NO_TOOLS)
    {
        let end = at + NO_TOOLS.len();
        let before = answer.slice(..end - "[]".len());
        return vec![before, tools.clone(), answer.slice(end..)];
    }
    vec![answer]
}

/// The answers to a batch, as one JSON array.
#[derive(Default)]
pub(crate) struct BatchAnswer(Vec<Bytes>);

impl BatchAnswer {
    pub(crate) fn push(&mut self, answer: Vec<Bytes>) {
        let separator = if self.0.is_empty() { "[" } else { "," };
        self.0.push(separator.into());
        self.0.extend(answer);
    }

    /// Nothing, if no message of the batch had an answer.
    pub(crate) fn finish(mut self) -> Option<Vec<Bytes>> {
        if self.0.is_empty() {
            return None;
        }
        self.0.push("]".into());
        Some(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_the_line_breaks_and_keeps_the_meaning() {
        let text = "\u{2028}\\\u{2029}\u{85}\u{84}\u{2027}\u{202a}é€\u{2028}";
        let escaped = String::from_utf8(escape(serde_json::to_vec(text).unwrap())).unwrap();
        assert_eq!(
            escaped,
            "\"\\u2028\\\\\\u2029\\u0085\u{84}\u{2027}\u{202a}é€\\u2028\""
        );
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text);
    }
}
