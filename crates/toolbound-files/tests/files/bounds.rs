//! Large, endless and odd inputs.

use std::fs::{self, File};

use limits_core::{Limits, Overrides, Source};
use rustix::fs::{FlockOperation, flock};
use toolbound_files::internal::{Delete, Error, Host, List, Write};

use crate::support::{Tree, assert_says, find, lines, once};

/// Stops a tool when it has asked this many times whether to go on.
struct Impatient(usize);

impl Host for Impatient {
    fn go_on(&mut self) -> Result<(), Error> {
        self.0 = self.0.checked_sub(1).ok_or(Error::Stopped)?;
        Ok(())
    }

    fn print(&mut self, _: &[u8]) -> Result<(), Error> {
        Ok(())
    }

    fn note(&mut self, _: String) {}

    fn wants_bytes(&self) -> bool {
        false
    }
}

fn is_stopped<T>(outcome: Result<T, Error>) -> bool {
    matches!(outcome, Err(Error::Stopped))
}

fn limits(key: &str, value: &str) -> Limits {
    Limits::default().with(&Overrides::new().set(key, value).unwrap(), Source::Library)
}

#[test]
fn a_huge_file_is_never_held() {
    let tree = Tree::new("seq 30000 > f; truncate -s 10G f");
    assert_says(&tree.read("f"), "1 to 200 of at least");
    assert!(is_stopped(
        lines("f", 40_000, 1).run(&tree.scope(), &mut Impatient(50))
    ));
    assert_eq!(tree.edit("f", "1", "2"), "[over max_edit_size]");
    assert_eq!(
        tree.search(find("^30000", ".")),
        "f:30000:30000\n[1 path could not be read in full: `f` (a line with its context is over 16MiB)]"
    );
    assert_says(&tree.write("f", "small"), "Replaced");
}

#[test]
fn a_pipe_is_never_opened() {
    let tree = Tree::new("mkfifo f");
    for answer in [
        tree.read("f"),
        tree.search(find("x", "f")),
        tree.edit("f", "a", "b"),
        tree.write("f", ""),
    ] {
        assert_says(&answer, "it is a pipe");
    }
    assert_eq!(tree.search(find("x", ".")), "");
}

#[test]
fn a_walk_stops_when_it_is_told_to() {
    let tree = Tree::new("mkdir d; cd d; seq 500 | xargs touch; yes | head -n 2000000 > ../f");
    let scope = tree.scope();
    let (folder, glob, depth) = ("d", None, None);
    assert!(is_stopped(
        List {
            folder,
            glob,
            depth
        }
        .run(&scope, &mut Impatient(50))
    ));
    assert!(is_stopped(find("y", "d").run(&scope, &mut Impatient(50))));
    assert!(is_stopped(find("y", "f").run(&scope, &mut Impatient(5))));
    let (path, recursive) = ("d", true);
    assert!(is_stopped(Delete { path, recursive }.run(
        &scope,
        &mut Impatient(50),
        &mut ()
    )));
    assert_eq!(fs::read_dir(tree.root.join("d")).unwrap().count(), 500);
}

#[test]
fn a_write_that_is_stopped_at_any_point_leaves_the_old_file_or_the_new() {
    let tree = Tree::holding("old");
    let text = "new\n".repeat(50_000);
    let write = Write {
        file: "f",
        text: &text,
    };
    let mut patience = 0;
    while is_stopped(write.run(&tree.scope(), &mut Impatient(patience), &mut ())) {
        assert_eq!(tree.shell("ls -A; cat f"), "f\nold");
        patience += 1;
    }
    assert!(patience > 3 && tree.bytes("f") == text.as_bytes());
}

#[test]
fn a_folder_that_someone_keeps_locked_does_not_hold_a_call() {
    let tree = Tree::holding("a");
    let folder = File::open(&tree.root).unwrap();
    flock(&folder, FlockOperation::LockExclusive).unwrap();
    assert!(is_stopped(once("f", "a", "b").run(
        &tree.scope(),
        &mut Impatient(5),
        &mut ()
    )));
}

#[test]
fn sizes_hold_at_their_limit_and_not_past_it() {
    let mut tree = Tree::holding("aaaa");
    for key in ["max_edit_size", "max_disk_write"] {
        tree.limits = limits(key, "8B");
        assert_says(&tree.write("f", "aaaa"), "Replaced");
        assert_eq!(tree.edit_all("a", "bbb"), format!("[over {key}]"));
        assert_says(&tree.edit_all("a", "bb"), "Edited");
        assert_eq!(tree.write("f", "123456789"), format!("[over {key}]"));
    }
    tree.put("image", b"\xFF\xD8\xFF\0");
    tree.limits = limits("max_image_size", "4B");
    assert_eq!(
        tree.read("image"),
        "`image` is an image: image/jpeg, 4 bytes\n"
    );
    tree.limits = limits("max_image_size", "3B");
    assert_says(&tree.read("image"), "over `max_image_size`");
}

#[test]
fn a_tree_that_is_too_deep_is_reported() {
    let tree = Tree::new(&format!("mkdir -p {}", "d/".repeat(250)));
    assert_says(&tree.search(find("x", ".")), "200 folders deep");
    assert_says(&tree.delete("d", true), "200 folders deep");
}

#[test]
fn a_lock_that_is_never_given_up_only_delays_a_write() {
    let tree = Tree::new("");
    let folder = File::open(&tree.root).unwrap();
    flock(&folder, FlockOperation::LockExclusive).unwrap();
    let write = Write {
        file: "f",
        text: "1",
    };
    let answer = tree.call(|scope, _| write.run(scope, &mut Impatient(2000), &mut ()));
    assert_eq!((answer.as_str(), tree.paths().as_str()), ("", "f"));
}

#[test]
fn a_write_that_is_too_large_makes_no_folder() {
    let mut tree = Tree::new("");
    tree.limits = limits("max_disk_write", "1KiB");
    let answer = tree.write("new/f", &"x".repeat(2000));
    assert_eq!(answer, "[over max_disk_write]");
    assert_eq!(tree.paths(), "");
}
