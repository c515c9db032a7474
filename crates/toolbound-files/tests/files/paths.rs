//! Which paths a tool reaches.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, thread};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::{Tree, assert_says, find};

fn reads_of(tree: &Tree, path: &str) -> [String; 3] {
    [
        tree.read(path),
        tree.list(path, None, None),
        tree.search(find("", path)),
    ]
}

fn writes_of(tree: &Tree, path: &str) -> [String; 2] {
    [tree.edit(path, "private", "x"), tree.write(path, "x")]
}

#[test]
fn nothing_outside_or_hidden_is_reached() {
    let tree = Tree::new(
        "mkdir d d/secret; echo private | tee secret d/secret/f > ../outside/secret; touch plain
         ln -s ../outside out; ln -s ../outside/new dangling; ln -s secret alias; ln -s d/secret door",
    );
    let before = tree.shell("find .. -type f | sort | xargs tail");
    let outside = tree.root.join("../outside/file");
    let through_folders = [
        "../outside/file",
        outside.to_str().unwrap(),
        "out/file",
        "door/f",
        "secret",
        "e/secret",
    ];
    for path in through_folders
        .into_iter()
        .chain(["dangling", "alias", "/proc/self/environ"])
    {
        for answer in reads_of(&tree, path).iter().chain(&writes_of(&tree, path)) {
            assert!(answer.starts_with("[forbidden"), "{path}: {answer}");
        }
    }
    for path in through_folders {
        for answer in [
            tree.delete(path, true),
            tree.rename(path, "x"),
            tree.rename("plain", path),
        ] {
            assert!(answer.starts_with("[forbidden"), "{path}: {answer}");
        }
    }
    assert!(!tree.search(find("private", ".")).contains("private"));
    assert_eq!(tree.shell("find .. -type f | sort | xargs tail"), before);
}

#[test]
fn a_protected_path_is_read_but_never_made_or_changed() {
    let tree = Tree::new("echo private > locked; ln -s locked alias; touch plain");
    assert_eq!(tree.read("locked"), "private\n");
    for path in ["locked", "alias", "new/locked/f"] {
        for answer in writes_of(&tree, path) {
            assert_says(&answer, "is protected");
        }
    }
    assert_says(&tree.delete("locked", false), "is protected");
    assert_says(&tree.rename("plain", "conf/hooks/x"), "is protected");
    assert_eq!(tree.paths(), "alias locked plain");
}

#[test]
fn a_row_gives_the_folders() {
    let mut tree = Tree::new("mkdir out; touch f out/g; ln -s ../f out/link");
    let outside = tree.root.with_file_name("outside");
    (tree.reads, tree.writes) = (vec![outside, "/proc".into()], vec![tree.root.join("out")]);
    assert_eq!(tree.read("../outside/file"), "private\n");
    assert_says(&tree.read("/proc/version"), "[forbidden");
    assert_says(&tree.write("out/new", ""), "Created");
    for path in ["f", "out/link", "outer", "../outside/file"] {
        assert_says(&tree.write(path, "x"), "it writes only in `out`");
    }
    assert_says(&tree.rename("out/g", "g"), "[forbidden");
    assert_says(&tree.rename("f", "out/f"), "[forbidden");
    assert_says(&tree.delete("out", true), "[forbidden");
}

#[test]
fn a_link_that_is_swapped_in_leads_nowhere() {
    let tree = Tree::new("mkdir d; echo public > d/file; ln -s ../outside swap");
    let (folder, link) = (tree.root.join("d"), tree.root.join("swap"));
    let is_done = AtomicBool::new(false);
    let mut answers = String::new();
    thread::scope(|threads| {
        threads.spawn(|| {
            for _ in (0..1_000_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        for _ in 0..100 {
            answers += &tree.read("d/file");
            answers += &tree.search(find("p", "."));
            answers += &tree.write("d/new", "");
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert!(!answers.contains("private"));
    assert_eq!(
        fs::read_dir(tree.root.join("../outside")).unwrap().count(),
        1
    );
}

#[test]
fn paths_are_as_safe_where_a_sandbox_refuses_openat2() {
    let filter = SeccompFilter::new(
        BTreeMap::from([(libc::SYS_openat2, Vec::new())]),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS as u32),
        env::consts::ARCH.try_into().unwrap(),
    );
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // A filter binds one thread and the threads that it starts.
    let confined = thread::spawn(move || {
        seccompiler::apply_filter(&filter).unwrap();
        let tree = Tree::new("mkdir d; echo public > d/file");
        assert_eq!(tree.read("d/file"), "public\n");
        a_link_that_is_swapped_in_leads_nowhere();
    });
    confined.join().unwrap();
}

#[test]
fn a_name_that_looks_the_same_is_found() {
    let tree = Tree::new("mkdir 'e\u{301}'; touch main.rs");
    tree.put("e\u{301}/re\u{301}sume\u{301}.txt", "one\n");
    tree.put("at 9\u{202f}AM", "two\n");
    assert_eq!(tree.read("\u{e9}/r\u{e9}sum\u{e9}.txt"), "one\n");
    assert_says(&tree.write("\u{e9}/r\u{e9}sum\u{e9}.txt", ""), "Replaced");
    assert_eq!(tree.read("at 9 AM"), "two\n");
    assert_says(&tree.read("mian.rs"), "did you mean `main.rs`?");
}

#[test]
fn a_path_that_is_none_gets_a_message() {
    let tree = Tree::new("ln -s loop loop");
    assert_says(&tree.read("loop"), "too many links");
    assert_says(&tree.read("a\0b"), "[invalid");
    assert_says(&tree.read(&"a/".repeat(3_000)), "[invalid");
    assert_says(&tree.read("."), "it is a folder");
}
