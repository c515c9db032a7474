//! Measures JSON before it is parsed, since `[0,0,0]` takes dozens of times its length once it is.

use serde_json::Value;

pub(super) struct Measure {
    /// About the bytes that the parsed value takes.
    pub(super) size: usize,
    pub(super) depth: usize,
}

pub(super) fn measure(json: &[u8]) -> Measure {
    let (mut values, mut depth, mut deepest) = (1_usize, 0_usize, 0);
    let (mut is_in_string, mut is_escaped) = (false, false);
    for &byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if is_in_string => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'[' | b'{' => {
                // A list or map that has anything in it has room for at least four entries.
                values += 4;
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' | b':' => values += 1,
            _ => {}
        }
    }
    Measure {
        size: json.len() + values * size_of::<Value>(),
        depth: deepest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_strings_do_not_count() {
        let measured = measure(br#"["a\"[[[,,,\\",{"b":[]}]"#);
        assert_eq!(measured.depth, 3);
        assert_eq!(measured.size, 24 + 15 * size_of::<Value>());
    }
}
