//! Any sequence of changes can be undone in reverse, and the undos can be undone in turn.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use toolbound_changes::internal::{Patience, Recorded, Tracker};

use crate::support::{Site, author, request_for};

/// Few names, so that one path is in turn a file, a folder and a link.
const NAMES: [&[u8]; 4] = [b"a", b"a.b", b"c d\n", b"\xff"];

/// A path that leads through no link.
fn random_path(site: &Site, rng: &mut Rng) -> PathBuf {
    let mut path = PathBuf::new();
    for _ in 0..rng.usize(1..4) {
        path.push(OsStr::from_bytes(NAMES[rng.usize(..NAMES.len())]));
        if site.path(&path).is_symlink() {
            break;
        }
    }
    path
}

/// Many of these fail, as when a file is in the way. That is a call too.
fn change(path: &Path, other: &Path, rng: &mut Rng) -> io::Result<()> {
    match rng.u8(..8) {
        0..=2 if !path.is_symlink() => {
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(path, vec![rng.u8(..); rng.usize(..3)])
        }
        3 => fs::create_dir_all(path),
        4 => fs::rename(path, other),
        5 => symlink(["a", "../a", "/nowhere"][rng.usize(..3)], path),
        6 if !path.is_symlink() => {
            let mode = [0o700, 0o755, 0o555, 0o1777][rng.usize(..4)];
            fs::set_permissions(path, Permissions::from_mode(mode))
        }
        _ => fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)),
    }
}

fn random_call(site: &Site, tracker: &Tracker, rng: &mut Rng) -> Recorded {
    if rng.bool() {
        let recording = site.begin(tracker, "");
        for _ in 0..rng.usize(1..8) {
            let paths = [random_path(site, rng), random_path(site, rng)];
            drop(change(&site.path(&paths[0]), &site.path(&paths[1]), rng));
        }
        return site.finish(recording);
    }
    let patience = Patience::default();
    let paths = [random_path(site, rng), random_path(site, rng)];
    let mut recording = tracker
        .begin_by_path(author("me"), &site.hidden, &patience)
        .unwrap();
    for path in &paths {
        recording = recording.before_change(path).unwrap();
    }
    drop(change(&site.path(&paths[0]), &site.path(&paths[1]), rng));
    recording.finish(&patience).unwrap()
}

#[test]
fn random_changes_are_undone_and_redone_exactly() {
    let mut undone = 0;
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let site = Site::new("mkdir -p a/a; echo 1 > a/a/a; echo 2 > a.b; ln -s a.b a/a.b");
        let other = site.other_tracker();
        let mut history = Vec::new();
        for _ in 0..20 {
            let before = site.tree();
            let tracker = if rng.bool() { &site.tracker } else { &other };
            let change = random_call(&site, tracker, &mut rng);
            assert_eq!(
                change.id.is_some(),
                site.tree() != before,
                "seed {seed}: {change:?}"
            );
            if change.id.is_some() {
                history.push(before);
            }
        }

        let mut undos = Vec::new();
        for earlier in history.iter().rev() {
            let before = site.tree();
            undos.push((site.undo_latest().unwrap().recorded.unwrap(), before));
            assert_eq!(site.tree(), *earlier, "seed {seed}");
            undone += 1;
        }
        for (undo, later) in undos.iter().rev() {
            other
                .undo(&request_for(undo), &site.hidden, &Patience::default())
                .unwrap();
            assert_eq!(site.tree(), *later, "seed {seed}");
        }
        site.shell("chmod -R u+rwx .");
    }
    assert!(undone > 300, "only {undone} calls changed anything");
}
