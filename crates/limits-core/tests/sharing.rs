//! Cancellation and allowances, which threads share.

use std::sync::mpsc;

use limits_core::Cancel;
use limits_core::internal::{Allowance, on_cancel};

#[test]
fn a_cancel_reaches_children_but_not_parents() {
    let parent = Cancel::new();
    let (alone, grandchild) = (parent.child(), parent.child().child());
    alone.cancel();
    assert!(!parent.is_cancelled() && !grandchild.is_cancelled());
    parent.cancel();
    assert!(grandchild.is_cancelled() && parent.child().is_cancelled());
}

#[test]
fn a_listener_runs_once_unless_withdrawn() {
    let (cancel, (sender, heard)) = (Cancel::new(), mpsc::channel());
    let listen = |name: &'static str| {
        let sender = sender.clone();
        on_cancel(&cancel, move || sender.send(name).unwrap())
    };
    let _early = listen("early");
    drop(listen("withdrawn"));
    cancel.cancel();
    cancel.cancel();
    let _late = listen("late");
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), ["early", "late"]);
}

#[test]
fn a_reservation_counts_against_every_level_until_dropped() {
    let total = Allowance::new(10);
    let (first, second) = (total.child(8), total.child(8));
    let held = first.reserve(8).unwrap();
    assert!(first.reserve(1).is_none() && second.reserve(3).is_none());
    assert_eq!((second.used(), total.used()), (0, 8));
    drop(held);
    assert!(second.reserve(8).is_some());
}
