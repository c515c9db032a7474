//! The store stays within its bounds, and says what that cost.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use limits_core::Cancel;
use toolbound_changes::internal::{Error, Gap, Kind, Patience, Store, UndoRequest};

use crate::support::{Site, author, refusal, request_for, summary};

fn stored_bytes(site: &Site) -> u64 {
    let objects = [Kind::Content, Kind::Change].map(|kind| site.store().list(kind).unwrap());
    objects.iter().flatten().map(|(_, size)| size).sum()
}

#[test]
fn a_file_over_the_size_bound_is_listed_but_not_kept() {
    let site = Site::limited(
        "head -c 1024 /dev/zero > at; head -c 1025 /dev/zero > over",
        &[("max_undo_file_size", "1KiB")],
    );
    let before = site.tree();
    assert!(site.call("chmod 700 over; cp over copy").unkept.is_empty());
    site.undo_latest().unwrap();
    assert_eq!(site.tree(), before);

    let change = site.call("rm at over");
    assert_eq!(summary(&change), "Deleted at, Deleted over");
    assert_eq!(change.unkept, [Path::new("over")]);
    assert!(
        site.diff(&change)
            .ends_with("The contents of over were not kept\n")
    );
    assert!(refusal(site.undo(&change)).ends_with("were not kept: `over`"));
    assert!(site.tree().is_empty());
}

#[test]
fn a_full_store_gives_up_the_earliest_contents_of_the_day_last() {
    let limits = [("max_change_store", "512KiB"), ("max_stored_changes", "20")];
    let site = Site::limited("echo morning > a; echo morning > b", &limits);
    let mut changes = Vec::new();
    for round in 0..60 {
        let name = if round == 7 { "b" } else { "a" };
        let recording = site.begin(&site.tracker, "");
        fs::write(site.path(name), vec![round; 50_000]).unwrap();
        changes.push(site.finish(recording));
        assert!(
            changes[usize::from(round)].unkept.is_empty(),
            "round {round}"
        );
        assert!(stored_bytes(&site) <= 512 << 10, "round {round}");
        assert!(site.changes().len() <= 20);
    }
    site.undo(&changes[59]).unwrap();
    assert!(matches!(site.undo(&changes[3]), Err(Error::Unknown(_))));
    site.undo(&changes[7]).unwrap();
    let first = UndoRequest {
        force: true,
        ..request_for(&changes[0])
    };
    site.undo_with(&first).unwrap();
    assert_eq!([site.read("a"), site.read("b")], ["morning\n", "morning\n"]);
}

#[test]
fn a_workspace_larger_than_the_store_is_kept_in_part() {
    let script = "for n in 1 2 3 4; do yes $n | head -c 30000 > f$n; done";
    let site = Site::limited(script, &[("max_change_store", "80KiB")]);
    let change = site.call("rm f*");
    assert_eq!((change.paths.len(), change.unkept.len()), (4, 2));
    assert!(stored_bytes(&site) <= 80 << 10);
}

#[test]
fn paths_past_the_bound_are_reported_and_never_taken_for_new() {
    let site = Site::limited("touch a b c", &[("max_undo_paths", "3")]);
    assert_eq!(site.call("true").gap, None);
    site.shell("touch d e");
    let change = site.call("rm a");
    assert_eq!(
        (summary(&change).as_str(), change.gap),
        ("Deleted a", Some(Gap::TooManyPaths))
    );
    assert_eq!(site.call("true").id, None);
}

#[test]
fn changes_and_unused_stores_expire() {
    let site = Site::limited("echo old-text > a", &[("change_retention", "100ms")]);
    let change = site.call("echo new > a");
    let abandoned = site.state().join("abandoned");
    fs::create_dir_all(abandoned.join("ledger")).unwrap();
    thread::sleep(Duration::from_millis(200));
    site.call("true");
    assert!(matches!(site.undo(&change), Err(Error::Unknown(_))));
    assert!(!site.has_stored("old-text") && !abandoned.exists());
}

#[test]
fn a_scan_and_a_wait_for_the_lock_end_with_the_callers_patience() {
    let site = Site::new("touch a");
    let over = Patience::new(Some(Instant::now()), &Cancel::new());
    let begin = || {
        site.tracker
            .begin(author("me"), &["".into()], &site.hidden, &over)
    };
    assert!(matches!(begin(), Err(Error::Stopped)));
    let lock = site.store().lock(&Patience::default()).unwrap();
    assert!(matches!(begin(), Err(Error::Stopped)));
    drop(lock);
    assert_eq!(summary(&site.call("touch b")), "Added b");
}

#[test]
fn a_file_over_the_size_bound_is_moved_back() {
    let script = "mkdir d; seq 1000 > d/big; seq 2000 > large";
    let site = Site::limited(script, &[("max_undo_file_size", "1KiB")]);
    let before = site.tree();
    let change = site.call("mv d e; mv large e/other");
    assert!(change.unkept.is_empty(), "{:?}", change.unkept);
    let after = site.tree();
    let undo = site.undo(&change).unwrap().recorded.unwrap();
    assert_eq!(site.tree(), before);
    site.undo(&undo).unwrap();
    assert_eq!(site.tree(), after);
}

#[test]
fn an_undo_never_removes_the_only_copy_of_earlier_contents() {
    let script = "echo /ignored > .gitignore; mkdir ignored; seq 1000 | tee ignored/old > big
        touch -d 2020-01-01 ignored/old";
    let site = Site::limited(script, &[("max_undo_file_size", "1KiB")]);
    let brought_in = site.call("mv ignored/old old");
    assert!(refusal(site.undo(&brought_in)).ends_with("may be the only copies: `old`"));

    let rewritten = site.call("sort big > sorted; rm big");
    let request = UndoRequest {
        except: &["big".into()],
        ..request_for(&rewritten)
    };
    assert!(refusal(site.undo_with(&request)).ends_with("may be the only copies: `sorted`"));
}
