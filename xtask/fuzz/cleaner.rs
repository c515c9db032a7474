//! Any bytes as a tool's output: no panic, no escape or NUL in the text, and the same text however
//! the stream is split.
//!
//! The first byte is the size of each read, and the rest of the first line is a secret.
#![no_main]

use libfuzzer_sys::fuzz_target;
use limits_core::Limits;
use toolbound_exec::internal::Cleaner;

fn clean(stream: &[u8], secret: &[u8], read_size: usize) -> (String, bool, bool) {
    let mut cleaner = Cleaner::new(&Limits::default(), &[secret]);
    let mut text = String::new();
    for read in stream.chunks(read_size) {
        cleaner.push(read, &mut |piece| text.push_str(piece));
    }
    cleaner.finish(false, &mut |piece| text.push_str(piece));
    (text, cleaner.binary(), cleaner.masked())
}

fuzz_target!(|input: &[u8]| {
    let Some((&read_size, rest)) = input.split_first() else {
        return;
    };
    let secret_end = rest.iter().position(|&byte| byte == b'\n');
    let (secret, stream) = rest.split_at(secret_end.unwrap_or(0));
    let whole = clean(stream, secret, usize::MAX);
    assert!(!whole.0.contains(['\x1b', '\0']));
    assert_eq!(whole, clean(stream, secret, usize::from(read_size) + 1));
});
