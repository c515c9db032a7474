//! Calls that run at the same time, in one process or several.

use std::{fs, thread};

use toolbound_changes::internal::Patience;

use crate::support::{Site, author, summary};

#[test]
fn what_another_call_changed_meanwhile_is_that_calls() {
    let site = Site::new("true");
    let other = site.other_tracker();
    let long = site.begin(&other, "");
    site.shell("touch early");
    assert_eq!(summary(&site.call("touch program")), "Added program");
    site.shell("touch between");
    let named = site.call_by_path(&["named"], "touch named");
    assert_eq!(
        (summary(&named).as_str(), named.has_overlapped),
        ("Added named", false)
    );
    site.undo(&named).unwrap();
    site.shell("touch late");
    let long = site.finish(long);
    assert_eq!(summary(&long), "Added between, Added early, Added late");
    assert!(long.has_overlapped);
}

#[test]
fn a_path_that_both_changed_can_be_taken_back_step_by_step() {
    let site = Site::new("echo 0 > a");
    let long = site.begin(&site.tracker, "");
    site.shell("echo 1 > a; touch own");
    site.call_by_path(&["a"], "echo 2 > a");
    assert_eq!(summary(&site.finish(long)), "Added own");
    for expected in ["2\n", "1\n", "0\n"] {
        site.undo_latest().unwrap();
        assert_eq!(site.read("a"), expected);
    }
}

#[test]
fn a_call_gets_nothing_from_where_it_cannot_write() {
    let site = Site::new("mkdir x y");
    let (in_x, in_y) = (
        site.begin(&site.tracker, "x"),
        site.begin(&site.tracker, "y"),
    );
    site.shell("touch x/a y/b persons");
    let (in_x, in_y) = (site.finish(in_x), site.finish(in_y));
    assert_eq!([summary(&in_x), summary(&in_y)], ["Added x/a", "Added y/b"]);
    assert!(!in_x.has_overlapped);
}

#[test]
fn many_calls_at_once_lose_no_change() {
    let site = Site::new("for n in 0 1 2 3; do echo start > file$n; done");
    let before = site.tree();
    thread::scope(|scope| {
        for worker in 0..4 {
            let site = &site;
            scope.spawn(move || {
                let (tracker, patience) = (site.other_tracker(), Patience::default());
                let name = format!("file{worker}");
                for round in 0..10 {
                    let write = || fs::write(site.path(&name), round.to_string()).unwrap();
                    if worker % 2 == 0 {
                        let recording = site.begin(&tracker, "");
                        write();
                        site.finish(recording);
                    } else {
                        let recording =
                            tracker.begin_by_path(author("me"), &site.hidden, &patience);
                        let recording = recording.unwrap().before_change(name.as_ref()).unwrap();
                        write();
                        assert_eq!(
                            summary(&recording.finish(&patience).unwrap()),
                            format!("Modified {name}")
                        );
                    }
                }
            });
        }
    });
    for _ in site.changes() {
        site.undo_latest().unwrap();
    }
    assert_eq!(site.tree(), before);
}
