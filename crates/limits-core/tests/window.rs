//! The window against recorded renderings and seeded properties.

use insta::assert_snapshot;
use limits_core::internal::{INTERRUPTED_SUFFIX, shorten, split_suffix};
use limits_core::{Rendered, Window};
use serde::Deserialize;

fn render(text: &str, limit: usize, suffix: &str, chunk_chars: usize) -> Rendered {
    let mut window = Window::new(limit);
    let mut rest = text;
    while !rest.is_empty() {
        let end = rest
            .char_indices()
            .nth(chunk_chars)
            .map_or(rest.len(), |(index, _)| index);
        window.push(&rest[..end]);
        rest = &rest[end..];
    }
    window.render(suffix)
}

#[test]
fn matches_every_recorded_case_at_several_chunk_sizes() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        limit: usize,
        input: Vec<(String, usize)>,
        suffix: String,
        rendered: String,
    }
    let cases = include_str!("../../../fixtures/window/truncation.jsonl");
    assert_eq!(cases.lines().count(), 71);
    for line in cases.lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        let text: String = case
            .input
            .iter()
            .map(|(text, times)| text.repeat(*times))
            .collect();
        for chunk in [1, 7, 4_096, usize::MAX] {
            let rendered = render(&text, case.limit, &case.suffix, chunk);
            assert_eq!(
                rendered.text(),
                case.rendered,
                "{} in chunks of {chunk}",
                case.name
            );
        }
    }
}

#[test]
fn shows_head_notice_tail_and_suffix() {
    let text: String = (1..=5_000)
        .map(|number| format!("line {number}\n"))
        .collect();
    assert_snapshot!(render(&text, 160, "\n[Command interrupted]", 100).text(), @r"
    line 1
    line 2
    line 3
    line 

    ... [OUTPUT TRUNCATED - 48,828 chars omitted out of 48,893 total] ...

    ine 4997
    line 4998
    line 4999
    line 5000

    [Command interrupted]
    ");
}

#[test]
fn keeps_the_end_when_no_notice_fits() {
    let rendered = render(&"0123456789".repeat(20), 12, "!", 3);
    assert_snapshot!(rendered.text(), @"90123456789!");
    assert!(rendered.truncated());
}

#[test]
fn never_exceeds_the_limit_and_counts_truly() {
    let mut random = fastrand::Rng::with_seed(0x5EED);
    let mut text_of = |most: usize| -> String {
        let length = random.usize(..=most);
        (0..length)
            .map(|_| ['a', 'é', '日', '😀', '\n'][random.usize(..5)])
            .collect()
    };
    let mut notices = 0;
    for round in 0..3_000 {
        let (text, suffix) = (
            text_of(2_500),
            text_of(if round % 4 == 0 { 500 } else { 30 }),
        );
        let (limit, total) = (round % 400, text.chars().count());
        let rendered = render(&text, limit, &suffix, 1 + round % 97);
        assert!(rendered.text().chars().count() <= limit, "round {round}");
        assert_eq!(rendered.total_chars(), total as u64);
        if total + suffix.chars().count() <= limit {
            assert_eq!(rendered.text(), text + &suffix);
            assert!(!rendered.truncated());
        } else if let Some((head, rest)) =
            rendered.text().split_once("\n\n... [OUTPUT TRUNCATED - ")
        {
            let (figures, tail) = rest.split_once(" total] ...\n\n").unwrap();
            let tail = tail.strip_suffix(&suffix).unwrap();
            assert!(
                text.starts_with(head) && text.ends_with(tail),
                "round {round}"
            );
            let omitted = total - head.chars().count() - tail.chars().count();
            assert_eq!(
                figures.replace(',', ""),
                format!("{omitted} chars omitted out of {total}")
            );
            notices += 1;
        }
    }
    assert!(notices > 1_000, "only {notices} rounds were truncated");
}

#[test]
fn a_rendering_can_be_shortened_to_what_a_smaller_window_gives() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = ["a", "é", "😀", "\n", INTERRUPTED_SUFFIX, "\n\n... [OUTPUT "];
    for _ in 0..500 {
        let count = random.usize(0..600);
        let text: String = (0..count).map(|_| pieces[random.usize(..6)]).collect();
        let suffix = ["", INTERRUPTED_SUFFIX][random.usize(..2)];
        let wide = render(&text, random.usize(200..2_000), suffix, 64);
        let (shown, found) = split_suffix(wide.text(), wide.truncated(), wide.total_chars());
        assert_eq!(found, suffix);
        if let Some(room) = random.choice(0..shown.chars().count()) {
            let narrow = render(&text, room, "", 64);
            let shortened = shorten(shown, wide.total_chars(), room);
            // A window too small for its notice shows the end alone, of which less may be known.
            assert!(room < 100 || shortened == narrow.text(), "{shortened:?}");
        }
    }
}
