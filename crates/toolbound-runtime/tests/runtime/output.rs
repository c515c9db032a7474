//! Stored output and `read_output`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use insta::assert_snapshot;
use serde_json::{Value, json};
use toolbound_runtime::{Call, CallResult};

use crate::{SHELL, Site, kind};

fn store(site: &Site, text: &str) -> String {
    fs::write(site.path("work/text"), text).unwrap();
    site.sh("cat text").output_id().unwrap().to_owned()
}

fn read(site: &Site, id: &str, query: Value) -> CallResult {
    let call = Call::tool("read_output").arg("output_id", id);
    site.runtime.call(
        query
            .as_object()
            .unwrap()
            .iter()
            .fold(call, |call, (name, value)| call.arg(name, value)),
    )
}

/// Every answer to `query`, following `next_offset` to the end.
fn pages(site: &Site, id: &str, mut query: Value) -> Vec<String> {
    let mut pages = Vec::new();
    loop {
        let page = read(site, id, query.clone());
        pages.push(page.output().to_owned());
        query["offset"] = json!(page)["next_offset"].clone();
        if query["offset"].is_null() {
            return pages;
        }
    }
}

fn stored_files(site: &Site) -> Vec<fs::DirEntry> {
    fs::read_dir(site.path("state/output"))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn paging_gives_back_the_whole_text() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 3000");
    let mut random = fastrand::Rng::with_seed(7);
    for line_length in [5, 300, 20_000] {
        let mut character = || {
            if random.usize(..line_length) == 0 {
                '\n'
            } else {
                ['a', 'é', '日', '😀'][random.usize(..4)]
            }
        };
        let text: String = (0..40_000).map(|_| character()).collect();
        let pages = pages(&site, &store(&site, &text), json!({"limit": 999_999}));
        assert!(pages.iter().all(|page| page.chars().count() <= 3_000));
        assert!(pages.concat() == text, "lines of about {line_length}");
    }
}

#[test]
fn a_search_shows_numbers_context_and_where_to_page() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 200");
    let lines = (1..=500).map(|number| match number {
        100 | 102 | 300 => "error[E0308]: mismatch\n".to_owned(),
        _ => format!("ok {number}\n"),
    });
    let id = store(&site, &lines.collect::<String>());
    assert_snapshot!(read(&site, &id, json!({"pattern": "error[E0308]", "limit": 150})), @"
    [offset 573]
    98-ok 98
    99-ok 99
    100:error[E0308]: mismatch
    101-ok 101
    102:error[E0308]: mismatch
    103-ok 103
    104-ok 104
    [completed]
    [there is more from offset 2017]
    ");
    assert_eq!(
        read(&site, &id, json!({"offset": 573, "limit": 6})).output(),
        "ok 98\n"
    );
    assert!(
        read(&site, &id, json!({"pattern": r"(?i)^ERROR\[E\d+"}))
            .output()
            .contains("100:error")
    );
    assert_snapshot!(read(&site, &id, json!({"pattern": "absent ("})), @"
    [completed]
    [no line holds this text, which is not a valid regular expression]
    ");
    assert_snapshot!(read(&site, &id, json!({"offset": 1_000_000})), @"
    [completed]
    [the stored output ends at offset 3440]
    ");
}

#[test]
fn following_a_search_finds_each_match_once() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 200");
    let id = store(
        &site,
        &(1..=3_000)
            .map(|number| format!("n{number}\n"))
            .collect::<String>(),
    );
    for limit in [30, 77, 200] {
        let pages = pages(&site, &id, json!({"pattern": "7$", "limit": limit}));
        assert!(pages.iter().all(|page| page.len() <= limit));
        let found: Vec<_> = pages
            .iter()
            .flat_map(|page| page.lines())
            .filter_map(|line| line.split_once(':'))
            .collect();
        assert_eq!(found.len(), 300);
        assert!(found.iter().all(|(number, text)| text[1..] == **number));
    }
}

#[test]
fn a_match_is_found_anywhere_in_one_endless_line() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 1000");
    for position in (4_085..4_100).chain([0, 30_000]) {
        let id = store(
            &site,
            &format!("{}NEEDLE{}", "x".repeat(position), "x".repeat(20_000)),
        );
        assert_eq!(
            read(&site, &id, json!({"pattern": "NEEDLE"}))
                .output()
                .matches("NEEDLE")
                .count(),
            1,
            "at {position}"
        );
        assert_eq!(
            read(&site, &id, json!({"pattern": "^xx"}))
                .output()
                .matches("1:")
                .count(),
            usize::from(position > 0)
        );
    }
}

#[test]
fn the_end_of_a_piece_is_not_the_end_of_its_line() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 1000");
    let id = store(
        &site,
        &format!("{} okay{}ok", "x".repeat(4_093), "y".repeat(9_000)),
    );
    let found = |pattern| read(&site, &id, json!({"pattern": pattern}));
    assert_eq!(found(r" ok\b").output(), "");
    assert!(found("x.*yok").notes()[0].contains("max_search_match"));
    assert!(found(" ok").output().contains("x okay"));
    assert!(found("ok$").output().ends_with("yok\n"));
}

#[test]
fn bad_questions_are_refused() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 200");
    let id = store(&site, &"x".repeat(201));
    for query in [
        json!({"offset": -1}),
        json!({"limit": 0}),
        json!({"patern": "x"}),
        json!({"pattern": r"(\w{100}){100}"}),
    ] {
        assert_eq!(kind(&read(&site, &id, query)), "invalid_arguments");
    }
    for unknown in [
        "../audit.jsonl",
        "",
        &format!("{id}.local"),
        "out_000000000000000000000000",
    ] {
        assert_eq!(kind(&read(&site, unknown, json!({}))), "unknown_output");
    }
}

#[test]
fn only_truncated_output_is_stored_and_only_for_its_owner() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 200");
    assert_eq!(site.sh("printf %200s").output_id(), None);
    assert!(!site.path("state/output").exists());
    let script = site
        .runtime
        .call(Call::script("for i in range(999i) { print(i) }"));
    assert_eq!(
        read(&site, script.output_id().unwrap(), json!({"limit": 4})).output(),
        "0\n1\n"
    );
    let modes = [stored_files(&site)[0].path(), site.path("state")]
        .map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
}

#[test]
fn a_call_and_the_store_have_caps() {
    let site = Site::new(
        SHELL,
        "[limits]\nmax_stored_output = \"1MiB\"\nmax_output_store = \"3MiB\"",
    );
    let results: Vec<_> = (0..5).map(|_| site.sh("yes | head -c 20M")).collect();
    assert_eq!(
        results[4].notes(),
        ["only 1MiB is stored, from the start and the end (max_stored_output)"]
    );
    let sizes: Vec<_> = stored_files(&site)
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .collect();
    assert_eq!(sizes, [1 << 20; 3]);
    let readable = results
        .iter()
        .map(|result| read(&site, result.output_id().unwrap(), json!({})).is_ok());
    assert_eq!(
        readable.collect::<Vec<_>>(),
        [false, false, true, true, true]
    );
}

#[test]
fn calls_that_could_grow_large_do_not_evict_what_there_is_room_for() {
    let site = Site::new(
        SHELL,
        "[limits]\nmax_output = 200\nmax_stored_output = '1MiB'\nmax_output_store = '2MiB'",
    );
    let id = store(&site, &"x".repeat(201));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(site.sh("seq 999; sleep 0.5").output_id().is_some()));
        }
    });
    assert!(read(&site, &id, json!({})).is_ok());
}

#[test]
fn expired_and_abandoned_files_are_removed() {
    let site = Site::new(
        SHELL,
        "[limits]\nmax_output = 200\noutput_retention = \"1h\"",
    );
    let id = store(&site, &"x".repeat(201));
    let file = fs::File::open(stored_files(&site)[0].path()).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(3_601))
        .unwrap();
    assert_eq!(kind(&read(&site, &id, json!({}))), "unknown_output");
    fs::write(
        site.path("state/output/out_0.local.part"),
        "left by a crash",
    )
    .unwrap();
    store(&site, &"x".repeat(201));
    assert_eq!(stored_files(&site).len(), 1);
}

#[test]
fn a_store_that_cannot_be_written_costs_only_the_copy() {
    let site = Site::new(SHELL, "");
    fs::create_dir(site.path("state")).unwrap();
    fs::write(site.path("state/output"), "in the way").unwrap();
    let result = site.sh("seq 99999");
    assert!(result.is_ok() && result.output().ends_with("99999\n") && result.output_id().is_none());
    assert!(result.notes()[0].starts_with("the omitted text could not be stored"));
}

const SMALL_STORE: &str = "[limits]\nmax_output = 500\nmax_stored_output = '8KiB'";

/// The first and the last missing offset, as the note of `answer` gives them.
fn missing_offsets(answer: &CallResult) -> [usize; 2] {
    let mut notes = answer.notes().iter();
    let note = notes.find_map(|note| note.strip_prefix("offsets "));
    let words: Vec<_> = note.expect("a note on the gap").split(' ').collect();
    [words[0], words[2]].map(|word| word.parse().unwrap())
}

#[test]
fn a_long_output_keeps_its_end_and_each_answer_says_what_is_missing() {
    let site = Site::new(SHELL, SMALL_STORE);
    let text: String = (1..=20_000).map(|line| format!("é日 {line}\n")).collect();
    let characters: Vec<char> = text.chars().collect();
    let script = r#"for i in range(20000i) { print("é日 " + str(i + 1i)) }"#;
    let printed = site.runtime.call(Call::script(script));
    for id in [&store(&site, &text), printed.output_id().unwrap()] {
        let [first, last] = missing_offsets(&read(&site, id, json!({})));
        let kept = characters[..first].iter().chain(&characters[last + 1..]);
        assert!(pages(&site, id, json!({})).concat() == kept.collect::<String>());

        let found = read(&site, id, json!({"pattern": " 19999$"}));
        let offset = characters.len() - 4 * "xx 19997\n".len();
        let expected = format!("[offset {offset}]\n19997-é日 19997\n");
        assert!(found.output().starts_with(&expected), "{found}");
        assert!(found.output().contains("\n19999:é日 19999\n"));

        let unseen = read(&site, id, json!({"pattern": " 10000$"}));
        assert_eq!(unseen.notes()[0], "no stored line matches");
        let inside = read(&site, id, json!({"offset": first + 5, "limit": 9}));
        let resumed: String = characters[last + 1..][..9].iter().collect();
        assert_eq!(inside.output(), resumed);
        let beyond = read(&site, id, json!({"offset": 9_999_999}));
        assert!(beyond.notes()[0].ends_with(&format!(" {}", characters.len())));
        for answer in [found, unseen, inside, beyond] {
            assert_eq!(missing_offsets(&answer), [first, last]);
        }
    }
}

#[test]
fn an_output_is_whole_up_to_the_cap_and_loses_only_its_middle_past_it() {
    let site = Site::new(SHELL, SMALL_STORE);
    for unit in ["x", "é", "😀", "ab\n"] {
        for size in [4_096, 4_100, 8_180, 8_192, 8_196, 8_300, 100_000] {
            let text = unit.repeat(size / unit.len());
            let id = store(&site, &text);
            let answer = read(&site, &id, json!({}));
            let stored = pages(&site, &id, json!({})).concat();
            if size <= 8_192 {
                assert!(stored == text && answer.notes().is_empty());
            } else {
                let [first, last] = missing_offsets(&answer);
                let missing = last + 1 - first;
                assert_eq!(stored.chars().count() + missing, text.chars().count());
                assert!(!stored.contains('\u{fffd}'));
            }
        }
    }
    let is_within_cap = |file: &fs::DirEntry| file.metadata().unwrap().len() <= 8_192;
    assert!(stored_files(&site).iter().all(is_within_cap));
}

#[test]
fn the_edges_of_a_gap_are_not_the_edges_of_a_line() {
    let site = Site::new(SHELL, SMALL_STORE);
    let id = store(
        &site,
        &format!("<{}{}>", "a".repeat(9_000), "b".repeat(9_000)),
    );
    for pattern in ["ab", "a$", "^b"] {
        assert_eq!(read(&site, &id, json!({"pattern": pattern})).output(), "");
    }
    assert!(
        read(&site, &id, json!({"pattern": "b>$"}))
            .output()
            .contains("\n1:")
    );
}

#[test]
fn the_notes_on_a_gap_leave_a_page_whole() {
    let limits = "[limits]\nmax_result_size = '4KiB'\nmax_stored_output = '64KiB'";
    let site = Site::new(SHELL, limits);
    let result = site.sh("yes | head -c 30M");
    let id = result.output_id().unwrap();
    let page = read(&site, id, json!({"offset": 20_000_000}));
    assert!(!page.truncated() && page.notes().len() == 2, "{page}");
    assert!(json!(page).to_string().len() <= 4_096);
}
