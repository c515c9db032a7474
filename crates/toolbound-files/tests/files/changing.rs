//! `move` and `delete`, and what an observer is told.

use std::path::Path;

use toolbound_files::internal::{Delete, Error, Move, Observer, Write};

use crate::support::{Tree, assert_says, once};

#[test]
fn a_move_overwrites_nothing() {
    let tree = Tree::new("mkdir d e; touch a b d/c; ln -s absent link");
    for (path, to, cause) in [
        ("a", "b", "nothing is overwritten"),
        ("a", "link", "nothing is overwritten"),
        ("d", "e", "give the whole new path"),
        ("a", "new/", "give the whole new path"),
        ("d", "d/x/y", "inside it"),
        ("absent", "x", "does not exist"),
    ] {
        assert_says(&tree.rename(path, to), cause);
    }
    assert_eq!(tree.rename("d", "x/y"), "Moved `d` to `x/y`.\n");
    tree.rename("link", "e/link");
    assert_eq!(tree.paths(), "a b e e/link x x/y x/y/c");
}

#[test]
fn delete_needs_recursive_for_a_full_folder_and_follows_no_link() {
    let tree =
        Tree::new("mkdir -p d/e empty; mkfifo d/e/p; ln -s ../../outside d/l; ln -s ../outside l");
    assert_says(&tree.delete("d", false), "set `recursive`");
    assert_eq!(tree.delete("empty", false), "Deleted `empty`.\n");
    assert_eq!(tree.delete("l/", true), "Deleted `l`.\n");
    assert_eq!(
        tree.delete("d", true),
        "Deleted `d` and the 3 entries in it.\n"
    );
    for path in [".", "x/..", "../work"] {
        assert_says(&tree.delete(path, true), "[forbidden");
    }
    assert_eq!(tree.paths(), "");
    assert_eq!(tree.bytes("../outside/file"), b"private\n");
}

#[test]
fn a_folder_that_holds_a_match_stays_whole() {
    let tree = Tree::new("mkdir -p a/b c/locked d/hooks; touch a/1 a/b/secret c/1");
    let before = tree.paths();
    for folder in ["a", "a/b", "c"] {
        assert_says(&tree.delete(folder, true), "[forbidden");
        assert_says(&tree.rename(folder, "new/place"), "[forbidden");
    }
    assert_says(&tree.rename("d", "conf"), "would make `conf/hooks`");
    assert_eq!(tree.paths(), before);
}

/// Notes each path and whether it exists yet, and refuses the one named `no`.
struct Log<'a>(&'a Tree, Vec<String>);

impl Observer for Log<'_> {
    fn before_change(&mut self, path: &Path) -> Result<(), Error> {
        if path == Path::new("no") {
            return Err(Error::Stopped);
        }
        let exists = self.0.root.join(path).exists();
        self.1.push(format!("{} {exists}", path.display()));
        Ok(())
    }
}

#[test]
fn an_observer_hears_of_each_change_first_and_can_refuse_it() {
    let tree = Tree::new("echo a | tee f no; ln -s f link");
    let mut log = Log(&tree, Vec::new());
    for (file, to, doomed) in [("link", "m/n", "m"), ("no", "no2", "no")] {
        let (path, new) = (doomed, if file == "no" { "no" } else { "d/e" });
        tree.call(|scope, host| once(file, "absent", "b").run(scope, host, &mut log));
        tree.call(|scope, host| once(file, "a", "b").run(scope, host, &mut log));
        tree.call(|scope, host| {
            Write {
                file: new,
                text: "",
            }
            .run(scope, host, &mut log)
        });
        tree.call(|scope, host| Move { path: new, to }.run(scope, host, &mut log));
        let recursive = true;
        tree.call(|scope, host| Delete { path, recursive }.run(scope, host, &mut log));
    }
    assert_eq!(
        log.1.join(", "),
        "f true, d false, d/e false, m false, d/e true, m/n false, m true"
    );
    assert_eq!(tree.shell("ls -A; cat no"), "d\nf\nlink\nno\na\n");
}

#[test]
fn a_name_can_be_moved_to_one_that_looks_the_same() {
    let tree = Tree::new("");
    tree.put("cafe\u{301}", "1");
    assert_says(&tree.rename("cafe\u{301}", "caf\u{e9}"), "Moved");
    assert_eq!(tree.paths(), "caf\u{e9}");
}
