//! A store that fails, is damaged or is deleted, and calls that are lost.

use std::sync::atomic::{AtomicIsize, Ordering};
use std::{fs, io};

use toolbound_changes::internal::{
    Error, Guard, Kind, LocalStore, Patience, Store, Tracker, UndoRequest,
};

use crate::support::{Site, author, refusal, summary};

/// A store whose disk is full after a number of writes.
#[derive(Debug)]
struct FillingStore(LocalStore, AtomicIsize);

impl Store for FillingStore {
    fn write(&self, kind: Kind, name: &str, bytes: &[u8]) -> io::Result<()> {
        if self.1.fetch_sub(1, Ordering::Relaxed) <= 0 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.write(kind, name, bytes)
    }
    fn lock(&self, patience: &Patience) -> io::Result<Option<Guard>> {
        self.0.lock(patience)
    }
    fn read(&self, kind: Kind, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.0.read(kind, name)
    }
    fn size(&self, kind: Kind, name: &str) -> io::Result<Option<u64>> {
        self.0.size(kind, name)
    }
    fn remove(&self, kind: Kind, name: &str) -> io::Result<()> {
        self.0.remove(kind, name)
    }
    fn list(&self, kind: Kind) -> io::Result<Vec<(String, u64)>> {
        self.0.list(kind)
    }
    fn free_bytes(&self) -> io::Result<u64> {
        self.0.free_bytes()
    }
    fn hold(&self, id: &str) -> io::Result<Guard> {
        self.0.hold(id)
    }
    fn is_held(&self, id: &str) -> bool {
        self.0.is_held(id)
    }
    fn sweep(&self) -> io::Result<()> {
        self.0.sweep()
    }
}

fn full_after(site: &Site, writes: isize) -> Tracker {
    let store = FillingStore(site.store(), writes.into());
    Tracker::new(&site.path(""), Box::new(store), &site.limits)
}

#[test]
fn a_disk_that_fills_at_any_write_loses_nothing() {
    let patience = Patience::default();
    let mut outcomes = Vec::new();
    for writes in 0..12 {
        let site = Site::new("mkdir d; echo 1 > d/a; echo 2 > b");
        site.call("true");
        let before = site.tree();
        let tracker = full_after(&site, writes);
        let Ok(recording) = tracker.begin(author("me"), &["".into()], &site.hidden, &patience)
        else {
            outcomes.push("not begun");
            continue;
        };
        site.shell("rm -r d; echo 3 > b; echo 4 > c");
        let after = site.tree();
        drop(recording.finish(&site.hidden, &patience));

        // Whatever the undo came to, it can be had once there is room again, and so can a redo.
        let by_operator = UndoRequest {
            reaches_all_owners: true,
            ..UndoRequest::latest(author("me"))
        };
        let undo = match tracker.undo(&by_operator, &site.hidden, &patience) {
            Ok(undone) => {
                assert_eq!(site.tree(), before, "{writes} writes");
                outcomes.push(if undone.recorded.is_ok() {
                    "undone"
                } else {
                    "undone but not recorded"
                });
                undone.recorded.ok()
            }
            Err(_) => {
                assert_eq!(site.tree(), after, "{writes} writes");
                outcomes.push("refused");
                None
            }
        };
        let undo = undo.unwrap_or_else(|| site.undo_with(&by_operator).unwrap().recorded.unwrap());
        assert_eq!(site.tree(), before, "{writes} writes");
        site.undo(&undo).unwrap();
        assert_eq!(site.tree(), after, "{writes} writes");
    }
    outcomes.dedup();
    assert_eq!(
        outcomes,
        ["not begun", "refused", "undone but not recorded", "undone"]
    );
}

#[test]
fn a_lost_call_is_recorded_by_the_next() {
    let site = Site::new("echo 1 > a; echo 1 > b");
    let other = site.other_tracker();
    let program = site.begin(&other, "");
    site.shell("rm a");
    drop(program);
    let named = other.begin_by_path(author("me"), &site.hidden, &Patience::default());
    let named = named.unwrap().before_change("b".as_ref()).unwrap();
    site.shell("rm b");
    drop(named);

    assert_eq!(summary(&site.call("touch c")), "Added c");
    let listed = site.changes();
    let interrupted = listed.iter().map(|change| change.was_interrupted);
    assert_eq!(Vec::from_iter(interrupted), [true, true, false]);
    site.undo_latest().unwrap();
    // What was found late may hold a person's edits, so it is undone only by its id.
    assert!(refusal(site.undo_latest()).contains(&listed[1].id));
    for change in listed[..2].iter().rev() {
        let request = UndoRequest {
            id: Some(&change.id),
            ..UndoRequest::latest(author("me"))
        };
        site.undo_with(&request).unwrap();
    }
    assert_eq!([site.read("a"), site.read("b")], ["1\n", "1\n"]);
}

#[test]
fn damaged_contents_are_never_restored() {
    let site = Site::new("echo 1 > a");
    let change = site.call("rm a; touch b");
    for (name, size) in site.store().list(Kind::Content).unwrap() {
        site.store()
            .write(Kind::Content, &name, &vec![0; size as usize])
            .unwrap();
    }
    let before = site.tree();
    assert!(refusal(site.undo(&change)).ends_with("were not kept: `a`"));
    assert_eq!(site.tree(), before);
}

#[test]
fn a_newer_or_damaged_ledger_is_left_as_it_is() {
    let site = Site::new("true");
    site.call("touch a");
    for (bytes, cause) in [
        (&b"tbch\x02"[..], "a newer release"),
        (b"tbch\x01\xff", "damaged"),
    ] {
        site.store().write(Kind::Ledger, "current", bytes).unwrap();
        assert!(refusal(site.undo_latest()).contains(cause));
        assert_eq!(
            site.store().read(Kind::Ledger, "current").unwrap().unwrap(),
            bytes
        );
    }
}

#[test]
fn a_deleted_store_starts_afresh() {
    let site = Site::new("seq 300 | xargs touch; echo 1 > a");
    let recording = site.begin(&site.tracker, "");
    fs::remove_dir_all(site.state()).unwrap();
    let finished = recording.finish(&site.hidden, &Patience::default());
    assert!(matches!(finished, Err(Error::Store(_))));
    assert_eq!(summary(&site.call("rm a")), "Deleted a");
    site.undo_latest().unwrap();
    assert_eq!(site.read("a"), "1\n");
}
