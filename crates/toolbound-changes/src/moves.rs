//! Telling that a file which the store does not hold has only been moved.

use std::collections::BTreeMap;
use std::path::Path;

use crate::state::{Content, State, Transitions};

/// A file's size, the time of its last write and its mode, all of which a move keeps.
type Likeness = (u64, i64, u32);

/// The paths that an unread file has left, and those at which one has arrived.
#[derive(Default)]
struct Places<'a> {
    left: Vec<&'a Path>,
    arrived: Vec<&'a Path>,
}

/// Each path that an unread file has left, with the path to which it went. Where several files
/// are alike, nobody can tell which is which, and none counts as moved.
pub(crate) fn moves(transitions: &Transitions) -> BTreeMap<&Path, &Path> {
    let mut alike = BTreeMap::<Likeness, Places<'_>>::new();
    for (path, transition) in transitions {
        if transition.before.content() == transition.after.content() {
            continue;
        }
        if let Some(likeness) = likeness(&transition.before) {
            alike.entry(likeness).or_default().left.push(path);
        }
        if let Some(likeness) = likeness(&transition.after) {
            alike.entry(likeness).or_default().arrived.push(path);
        }
    }
    let mut moves = BTreeMap::new();
    for places in alike.values() {
        if let ([from], [to]) = (&places.left[..], &places.arrived[..]) {
            moves.insert(*from, *to);
        }
    }
    moves
}

fn likeness(state: &State) -> Option<Likeness> {
    match state {
        State::File(access, Content::Unread { size, modified_ns }) => {
            Some((*size, *modified_ns, access.mode))
        }
        _ => None,
    }
}
