//! The text pipeline alone.

use fastrand::Rng;
use limits_core::Limits;
use toolbound_exec::internal::{Cleaner, mask};

use crate::support::{limits, limits_with};

pub(crate) const CASES: crate::Cases = cases![
    cleans_the_same_at_every_read_size,
    masks_the_same_at_every_read_size,
    a_whole_text_is_masked_and_not_cleaned,
    a_control_is_found_anywhere_in_long_text,
    a_line_past_the_limit_is_kept,
    lost_lines_are_counted_and_utf16_loses_none,
    a_secret_that_is_cut_short_is_masked,
    random_input_gives_one_inert_result_however_it_is_split,
    colours_are_dropped_the_same_by_the_block_and_by_the_byte,
    decoding_agrees_with_the_standard_library,
];

/// The text, and whether it was binary.
fn clean(
    limits: &Limits,
    secrets: &[&[u8]],
    input: &[u8],
    mut size: impl FnMut() -> usize,
) -> (String, bool) {
    let (mut cleaner, mut text, mut rest) = (Cleaner::new(limits, secrets), String::new(), input);
    while !rest.is_empty() {
        let piece = rest.split_off(..size().min(rest.len())).unwrap();
        cleaner.push(piece, &mut |piece| text.push_str(piece));
    }
    cleaner.finish(false, &mut |piece| text.push_str(piece));
    (text, cleaner.binary())
}

#[track_caller]
fn check(limits: &Limits, secrets: &[&[u8]], input: &[u8], expected: &str) {
    for size in 1..=input.len() {
        let wanted = (expected.to_owned(), expected.contains('\u{FFFD}'));
        assert_eq!(
            clean(limits, secrets, input, || size),
            wanted,
            "{} by {size}",
            input.escape_ascii()
        );
    }
}

fn cleans_the_same_at_every_read_size() {
    let table: &[(&[u8], &str)] = &[
        ("a€b😀 ©\t\x1f\n".as_bytes(), "a€b😀 ©\t\x1f\n"),
        (b"a\0\xffb", "a\u{FFFD}\u{FFFD}b"),
        (b"ends in half \xe2\x82", "ends in half \u{FFFD}"),
        (
            b"\x1b[1;31merror\x1b[0m: a \x1b[38;2;1;2;3mlong\x1b[m line\n",
            "error: a long line\n",
        ),
        (b"\x1b[?25l\x1b(Ba\x1b7\x1b=b", "ab"),
        (
            b"\x1b]0;title\x07a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\",
            "alink",
        ),
        (b"a\x1b]never terminated\nerror: boom\n", "a\nerror: boom\n"),
        (b"a\x1b[12\nb\x1b", "a\nb"),
        (b"one\r\ntwo\r\r\nthree\r", "one\ntwo\nthree"),
        (b"kept\n10%\r20%\r\x1b[Kdone\nnext", "kept\ndone\nnext"),
        (
            b"1/3\x1b[2K\x1b[1G2/3\x1b[0G2/3\x1b[G3/3 \x1b[11Gok\n",
            "3/3 ok\n",
        ),
        (b"red\r\x1b[0m\n", "red\n"),
        (
            "wait |\x08/\x08€\x08ok\n\x08N\x08NAME".as_bytes(),
            "wait ok\nNAME",
        ),
        ("ding\x07 \u{9b}x".as_bytes(), "ding x"),
    ];
    for (input, expected) in table {
        check(&limits(), &[], input, expected);
    }
}

fn masks_the_same_at_every_read_size() {
    let table: &[(&[&[u8]], &str, &str)] = &[
        (
            &[b"hunter2"],
            "a hunter2 hunt hunter2hunter2 h",
            "a * hunt ** h",
        ),
        (&[b"hunter2"], "hun\x1b[1mter2\x1b[0m", "*"),
        (&[b"abcd", b"cdef"], "1 abcdef 2", "1 * 2"),
        (&[b"abc", b"abcdef"], "abcdef abcde", "* *de"),
        (&[b"abab"], "xababab ab", "x* ab"),
        (&[b"line1\r\nline2\n"], "<line1\r\nline2>", "<*>"),
        (&["pä€".as_bytes(), b""], "pä pä€", "pä *"),
    ];
    for (secrets, input, expected) in table {
        check(
            &limits(),
            secrets,
            input.as_bytes(),
            &expected.replace('*', "[REDACTED]"),
        );
    }
}

fn a_whole_text_is_masked_and_not_cleaned() {
    let table: &[(&[&[u8]], &str, &str)] = &[
        (&[], "a\r\x1b[mb", "a\r\x1b[mb"),
        (&[b"hunter2", b""], "-p=hunter2\r hunter", "-p=*\r hunter"),
        (&[b"abc", b"abcdef", b"efgh"], "abcdefgh abc", "* *"),
        (&[b"RED", b"key\n"], "key", "*"),
        (&[b"a\xffb"], "<a\u{FFFD}b>", "<*>"),
        (&[b"\x82\xac"], "€", "€"),
    ];
    for (secrets, text, expected) in table {
        assert_eq!(mask(text, secrets), expected.replace('*', "[REDACTED]"));
    }
}

fn a_control_is_found_anywhere_in_long_text() {
    let table = [
        ("\0", "\u{FFFD}"),
        ("\x07", ""),
        ("x\x08", ""),
        ("\r\n", "\n"),
        ("\x1b[m", ""),
        ("\u{9b}", ""),
        ("©", "©"),
    ];
    for (control, cleaned) in table {
        for before in 0..600 {
            let around = |middle| ["a".repeat(before), "©b".repeat(99)].join(middle) + "\n";
            assert_eq!(
                clean(&limits(), &[], around(control).as_bytes(), || usize::MAX).0,
                around(cleaned)
            );
        }
    }
}

fn a_line_past_the_limit_is_kept() {
    let limits = limits_with(&[("max_progress_line", "4")]);
    check(&limits, &[], b"1234\rab\n", "ab\n");
    check(&limits, &[], b"12345\rab\rcd\n", "12345\ncd\n");
}

/// The text without its replacement characters, the overwritten lines, and whether it is UTF-16.
fn clean_and_count(input: &[u8], size: usize) -> (String, u64, bool) {
    let mut cleaner = Cleaner::new(&limits_with(&[("max_progress_line", "24")]), &[]);
    let mut text = String::new();
    for piece in input.chunks(size) {
        cleaner.push(piece, &mut |piece| text.push_str(piece));
    }
    cleaner.finish(false, &mut |piece| text.push_str(piece));
    (
        text.replace('\u{FFFD}', ""),
        cleaner.overwritten_lines(),
        cleaner.utf16(),
    )
}

fn lost_lines_are_counted_and_utf16_loses_none() {
    let table: &[(&[u8], &str, u64, bool)] = &[
        (b"one\r\ntwo\r\r\n\rthree\r", "one\ntwo\nthree", 0, false),
        (b"one\rtwo\rthree\r", "three", 2, false),
        (b"one\r   \rtwo\x1b[Gthree\n", "three\n", 2, false),
        (b"one\x08\x08\x08two\nx\x08y \x08\n", "two\ny\n", 2, false),
        (b"a\0\r\0\n\0b\0\r\0\n\0", "a\nb\n", 0, true),
        (b"\0a\0\r\0\n\0b\0\r\0\n", "a\nb\n", 0, true),
        (b"\xff\xfea\0\n\0b\0", "a\nb", 0, true),
        (b"\xfe\xff\0a\0\r\0b", "ab", 0, true),
        (b"a\xff\xfe\r\0b\0\n", "ab\n", 0, false),
    ];
    for &(input, text, overwritten, is_utf16) in table {
        for size in 1..=input.len() {
            let expected = (text.to_owned(), overwritten, is_utf16);
            assert_eq!(
                clean_and_count(input, size),
                expected,
                "{} by {size}",
                input.escape_ascii()
            );
        }
    }

    // No letter goes missing uncounted, and the count does not depend on the size of the reads.
    let parts: [&[u8]; 7] = [b"word", b" ", b"\r", b"\n", b"\x08", b"\0", b"\xff\xfe"];
    let letters = |text: &[u8]| {
        text.iter()
            .filter(|byte| byte.is_ascii_alphabetic())
            .count()
    };
    let mut rng = Rng::with_seed(6);
    for _ in 0..5_000 {
        let input = random_bytes(&mut rng, &parts);
        let whole = clean_and_count(&input, usize::MAX);
        assert_eq!(
            whole,
            clean_and_count(&input, rng.usize(1..9)),
            "{}",
            input.escape_ascii()
        );
        assert!(whole.1 > 0 || letters(whole.0.as_bytes()) == letters(&input));
    }
}

fn a_secret_that_is_cut_short_is_masked() {
    let (mut cleaner, mut text) = (Cleaner::new(&limits(), &[b"hunter2"]), String::new());
    cleaner.push(b"token: hunter", &mut |piece| text.push_str(piece));
    cleaner.finish(true, &mut |piece| text.push_str(piece));
    assert_eq!(text, "token: [REDACTED]");
}

fn random_bytes(rng: &mut Rng, parts: &[&[u8]]) -> Vec<u8> {
    (0..rng.usize(..60))
        .flat_map(|_| parts[rng.usize(..parts.len())])
        .copied()
        .collect()
}

fn random_input_gives_one_inert_result_however_it_is_split() {
    let parts: Vec<&[u8]> = b"\x1b \x1b[ \x1b[31m \x1b] \x07 \\ \r \n \r\n \x08 \0 \xff \xe2 \x82\xac \xc2 \x9b se cret secret plaintext ; m"
        .split(|&byte| byte == b' ')
        .collect();
    let limits = limits_with(&[("max_progress_line", "24")]);
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let input = random_bytes(&mut rng, &parts);
        let whole = clean(&limits, &[b"secret", b"etse"], &input, || usize::MAX);
        let split = clean(&limits, &[b"secret", b"etse"], &input, || rng.usize(1..20));
        assert_eq!(whole, split, "{}", input.escape_ascii());
        let is_inert = !whole.0.contains(|c: char| c.is_control() && c != '\n');
        assert!(
            is_inert && !whole.0.contains("secret"),
            "{}",
            input.escape_ascii()
        );
    }
}

fn colours_are_dropped_the_same_by_the_block_and_by_the_byte() {
    let parts: [&[u8]; 10] = [
        b"\x1b[1G",
        b"\x1b[21G",
        b"\x1b[m",
        b"\x1b[1;31m",
        b"\x1b[38;2;10;200;30m",
        b"[12]",
        b"m",
        "é ".as_bytes(),
        b"\n",
        b"\x1b[4",
    ];
    let (limits, mut rng) = (limits(), Rng::with_seed(4));
    for round in 0..10_000 {
        // Most rounds leave out the unfinished sequence, which sends a block down the slow path.
        let input = random_bytes(&mut rng, &parts[..if round % 4 == 0 { 10 } else { 9 }]);
        let by_block = clean(&limits, &[], &input, || rng.usize(64..400));
        assert_eq!(
            by_block,
            clean(&limits, &[], &input, || 1),
            "{}",
            input.escape_ascii()
        );
    }
}

fn decoding_agrees_with_the_standard_library() {
    let parts: [&[u8]; 9] = [
        b"a",
        b"\n",
        b"\xe2",
        b"\x82",
        b"\xac",
        b"\xf0\x9f",
        b"\xed\xa0",
        b"\xff",
        &[0; 21],
    ];
    let (limits, mut rng) = (limits(), Rng::with_seed(2));
    for _ in 0..20_000 {
        let input = random_bytes(&mut rng, &parts);
        let expected = String::from_utf8_lossy(&input).replace('\0', "\u{FFFD}");
        assert_eq!(clean(&limits, &[], &input, || rng.usize(1..40)).0, expected);
    }
}
