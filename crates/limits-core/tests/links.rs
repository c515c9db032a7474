//! Following the links in a path that need not exist.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use limits_core::internal::{resolve_links, resolve_links_with};
use tempfile::TempDir;

fn folder() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let root = folder.path().canonicalize().expect("its real path");
    (folder, root)
}

#[test]
fn a_dangling_link_is_followed_and_each_entry_is_visited() {
    let (_folder, root) = folder();
    fs::create_dir_all(root.join("a/b")).expect("folders");
    symlink("a/b", root.join("short")).expect("a link");
    symlink("../missing", root.join("a/b/last")).expect("a link");

    let mut visited = Vec::new();
    let resolved = resolve_links_with(&root, Path::new("short/./last"), |entry| {
        visited.push(entry.to_owned());
    });
    assert_eq!(resolved.entry, root.join("a/b/last"));
    assert_eq!(resolved.target, root.join("a/missing"));
    assert!(resolved.obstacle.is_none());
    let entries = ["short", "a", "a/b", "a/b/last", "a/missing"];
    assert_eq!(visited, entries.map(|entry| root.join(entry)));

    let parent = resolve_links(&root, Path::new("short/.."));
    assert_eq!(parent.entry, root.join("a"));
    assert_eq!(parent.target, root.join("a"));
}

#[test]
fn as_many_links_are_followed_as_the_kernel_follows() {
    let (_folder, root) = folder();
    fs::write(root.join("0"), "").expect("a file");
    for number in 1..=41 {
        symlink((number - 1).to_string(), root.join(number.to_string())).expect("a link");
    }
    for name in ["40", "41"] {
        let resolved = resolve_links(&root, Path::new(name));
        assert_eq!(resolved.obstacle.is_none(), root.join(name).exists());
    }
}

#[test]
fn a_link_in_proc_is_an_obstacle_and_the_walk_goes_on() {
    let resolved = resolve_links(Path::new("/"), Path::new("/proc/self/root/missing"));
    assert_eq!(resolved.target, Path::new("/missing"));
    let obstacle = resolved.obstacle.expect("an obstacle");
    assert_eq!(obstacle.at, Path::new("/proc/self"));
}
