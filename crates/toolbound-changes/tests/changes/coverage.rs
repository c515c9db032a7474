//! Which paths are recorded: not `.git`, nothing hidden, and what is ignored only by name.

use crate::support::{HiddenName, Site, summary};

#[test]
fn a_program_s_ignored_files_and_git_are_left_out() {
    let site = Site::new(
        r"mkdir -p .git/info sub; echo excluded > .git/info/exclude
          printf '\357\273\277*.log\r\n/target/\r\n' > .gitignore; echo '!kept.log' > sub/.gitignore",
    );
    let change = site.call(
        "mkdir target sub/target sub/.git; mkfifo pipe
         touch .git/HEAD sub/.git/HEAD excluded a.log sub/a.log sub/kept.log target/a sub/target/a",
    );
    assert_eq!(summary(&change), "Added sub/kept.log, Added sub/target/a");
}

#[test]
fn the_repository_around_the_workspace_counts_unless_it_ignores_all_of_it() {
    let site = Site::new("mkdir ../.git; printf '*.log\\n/workspace/b\\n' > ../.gitignore");
    assert_eq!(summary(&site.call("touch a a.log b")), "Added a");
    site.shell("echo '*' > ../.gitignore");
    assert_eq!(summary(&site.call("touch c")), "Added c");
}

#[test]
fn a_covered_file_stays_covered_whatever_ignore_files_say_later() {
    let site = Site::new("mkdir src; echo 1 > src/a");
    site.call("echo src > .gitignore");
    assert_eq!(
        summary(&site.call("sed -i s/1/2/ src/a; touch src/b")),
        "Modified src/a"
    );
    assert_eq!(summary(&site.call("rm -r src")), "Deleted src/a");
    site.undo_latest().unwrap();
    assert_eq!(site.read("src/a"), "2\n");
}

#[test]
fn a_file_that_stops_being_ignored_was_not_added() {
    let site = Site::new(
        "printf 'data\\n*.db\\n' > .gitignore; mkdir data; echo 1 > data/a; echo 1 > my.db",
    );
    let before = site.tree();
    let recording = site.begin(&site.tracker, "");
    site.shell("rm .gitignore");
    // Another call's scan is the first to cover those files.
    site.call("true");
    assert_eq!(summary(&site.finish(recording)), "Deleted .gitignore");
    site.undo_latest().unwrap();
    assert_eq!(site.tree(), before);
}

#[test]
fn a_named_path_is_covered_even_if_it_is_ignored() {
    let site = Site::new("echo dist > .gitignore; mkdir dist; echo 1 > dist/a; echo 1 > dist/b");
    site.call("true");
    let before = site.tree();
    assert_eq!(
        summary(&site.call_by_path(&["dist/a"], "echo 2 > dist/a")),
        "Modified dist/a"
    );
    assert_eq!(
        summary(&site.call("echo 3 > dist/a; touch dist/b")),
        "Modified dist/a"
    );
    assert_eq!(
        summary(&site.call_by_path(&["dist"], "rm -r dist")),
        "Deleted dist/a, Deleted dist/b"
    );
    for _ in 0..3 {
        site.undo_latest().unwrap();
    }
    assert_eq!(site.tree(), before);
}

#[test]
fn a_hidden_file_is_never_stored() {
    let site = Site::new("mkdir d; echo secret-1 > d/.env; ln -s d/.env link; echo plain > d/a");
    assert_eq!(
        site.call("echo secret-2 > d/.env; echo secret-3 > .env").id,
        None
    );
    assert_eq!(
        summary(&site.call_by_path(&["d"], "rm -r d")),
        "Deleted d/a"
    );
    assert!(site.has_stored("plain") && !site.has_stored("secret"));
}

#[test]
fn a_file_that_becomes_hidden_leaves_the_store_and_its_diffs() {
    let mut site = Site::new("echo secret-1 > key; echo 1 > a");
    let change = site.call("echo secret-2 > key; echo 2 > a");
    assert!(site.has_stored("secret-1") && site.diff(&change).contains("secret-2"));
    site.hidden = HiddenName("key");
    assert!(!site.diff(&change).contains("key"));
    assert!(!site.has_stored("secret"));
    site.undo(&change).unwrap();
    assert_eq!([site.read("a"), site.read("key")], ["1\n", "secret-2\n"]);
}
