//! What an undo restores, and when it is refused.

use std::fs;
use std::path::Path;
use std::thread;

use limits_core::internal::fixed::changes::CLOCK_TICK;
use toolbound_changes::internal::UndoRequest;

use crate::support::{Site, author, refusal, request_for, summary};

#[test]
fn a_change_has_a_summary_and_a_diff() {
    let site =
        Site::new("umask 022; seq 3 > edited; echo x > gone; echo y > run; printf '\\0' > blob");
    let change = site.call(
        "umask 022; sed -i s/2/two/ edited; rm gone; chmod 755 run; echo >> blob
         mkdir -p empty new/deep; printf hi > new/deep/file; ln -s run link",
    );
    assert_eq!(
        summary(&change),
        "Modified blob, Modified edited, Added empty, Deleted gone, Added link, Added new/deep/file, Modified run"
    );
    let expected = r"diff --git a/blob b/blob
Binary files a/blob and b/blob differ
diff --git a/edited b/edited
--- a/edited
+++ b/edited
@@ -1,3 +1,3 @@
 1
-2
+two
 3
diff --git a/empty b/empty
new file mode 040755
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1 +0,0 @@
-x
diff --git a/link b/link
new file mode 120000
--- /dev/null
+++ b/link
@@ -0,0 +1 @@
+run
\ No newline at end of file
diff --git a/new/deep/file b/new/deep/file
new file mode 100644
--- /dev/null
+++ b/new/deep/file
@@ -0,0 +1 @@
+hi
\ No newline at end of file
diff --git a/run b/run
old mode 100644
new mode 100755
";
    assert_eq!(site.diff(&change), expected);
}

#[test]
fn touching_or_rewriting_the_same_bytes_is_no_change() {
    let site = Site::new("echo 1 > a");
    assert_eq!(
        site.call("touch a; cp a b; mv b a; mkdir d; rmdir d").id,
        None
    );
}

#[test]
fn a_write_that_keeps_the_size_and_the_time_is_seen() {
    let site = Site::new("mkdir d; echo 1 > d/a; touch -d 2020-01-01 d/a d");
    // From here on the stamps are trusted, and no file is read unless its stamp differs.
    thread::sleep(2 * CLOCK_TICK);
    site.call("true");
    let change = site.call("echo 2 > d/a; echo 3 > d/b; touch -d 2020-01-01 d/a d");
    assert_eq!(summary(&change), "Modified d/a, Added d/b");
    for round in 3..9 {
        let recording = site.begin(&site.tracker, "");
        fs::write(site.path("d/a"), format!("{round}\n")).unwrap();
        assert_eq!(summary(&site.finish(recording)), "Modified d/a");
    }
}

#[test]
fn a_persons_edit_between_calls_is_nobodys_change_and_is_kept() {
    let site = Site::new("echo 1 > a; echo 1 > b");
    site.call("true");
    site.shell("echo mine > a; echo mine > b");
    assert_eq!(summary(&site.call("echo 2 > a")), "Modified a");
    site.undo_latest().unwrap();
    assert_eq!([site.read("a"), site.read("b")], ["mine\n", "mine\n"]);
}

#[test]
fn a_conflict_refuses_the_whole_undo() {
    let site = Site::new("echo 1 > a; echo 1 > b; echo 1 > c; echo 1 > d");
    let change = site.call("echo 2 > a; echo 2 > b; rm c; echo 2 > d");
    site.shell("echo mine > b; mkfifo c; chmod 700 d");
    let before = site.tree();
    assert_eq!(
        refusal(site.undo(&change)),
        "nothing was undone, because these paths have changed since: `b`, `c`, `d`"
    );
    assert_eq!(site.tree(), before);

    let except = ["c".into(), "d".into()];
    let forced = UndoRequest {
        force: true,
        except: &except,
        ..request_for(&change)
    };
    let undo = site.undo_with(&forced).unwrap().recorded.unwrap();
    assert_eq!(
        [site.read("a"), site.read("b"), site.read("d")],
        ["1\n", "1\n", "2\n"]
    );
    site.undo(&undo).unwrap();
    assert_eq!(site.tree(), before);
}

#[test]
fn a_link_in_place_of_a_folder_leads_no_undo_outside() {
    let site = Site::new(
        "mkdir d ../outside; echo 1 > d/deleted; echo 1 > d/edited; echo 2 > ../outside/edited",
    );
    let change = site.call("rm d/deleted; echo 2 > d/edited");
    site.shell("rm -r d; ln -s ../outside d");
    for force in [false, true] {
        let request = UndoRequest {
            force,
            ..request_for(&change)
        };
        assert!(refusal(site.undo_with(&request)).contains("have changed since: `d`"));
    }
    site.shell("test ! -e ../outside/deleted; grep -q 2 ../outside/edited");
}

#[test]
fn a_new_folder_stays_if_it_holds_something_else() {
    let site = Site::new("echo '*.log' > .gitignore");
    let change = site.call("mkdir d; echo 1 > d/a; echo 1 > d/x.log");
    assert_eq!(
        site.undo(&change).unwrap().remaining_folders,
        [Path::new("d")]
    );
    site.shell("test ! -e d/a; test -e d/x.log");
}

#[test]
fn a_failure_among_the_renames_takes_them_all_back() {
    let site =
        Site::new("echo '*.log' > .gitignore; echo 1 > a; echo 1 > m; mkdir y; echo 1 > y/f");
    let change = site.call("echo 2 > a; rm m; mkdir m z; touch m/new m/x.log z/new; rm -r y");
    let before = site.tree();
    // `m` was a file, and the folder in its place cannot go without the ignored file.
    assert!(refusal(site.undo(&change)).ends_with("changed since: `m`"));
    assert_eq!(site.tree(), before);
    site.shell("rm m/x.log");
    site.undo(&change).unwrap();
    assert_eq!([site.read("m"), site.read("y/f")], ["1\n", "1\n"]);
}

#[test]
fn the_default_is_the_latest_change_that_still_stands() {
    let site = Site::new("echo 0 > a");
    let first = site.call("echo 1 > a");
    let second = site.call("echo 2 > a");
    let undo = site.undo_latest().unwrap();
    assert_eq!(Some(undo.change.id), second.id);
    assert!(refusal(site.undo(&second)).ends_with("has been undone already"));
    site.undo(&undo.recorded.unwrap()).unwrap();
    assert_eq!(site.read("a"), "2\n");
    assert_eq!(Some(site.undo_latest().unwrap().change.id), second.id);
    assert_eq!(Some(site.undo_latest().unwrap().change.id), first.id);
    assert_eq!(refusal(site.undo_latest()), "there is no change to undo");
    assert_eq!(site.read("a"), "0\n");
}

#[test]
fn an_undo_keeps_to_its_callers_changes_and_rights() {
    let site = Site::new("echo 0 > a; echo 0 > b");
    let change = site.call("echo 1 > a; echo 1 > b");
    let mut request = UndoRequest::latest(author("someone else"));
    assert_eq!(
        refusal(site.undo_with(&request)),
        "there is no change to undo"
    );
    request.id = change.id.as_deref();
    assert!(refusal(site.undo_with(&request)).starts_with("there is no change `chg_"));
    request.reaches_all_owners = true;
    request.may_write = &|path, _| path != Path::new("b");
    assert!(refusal(site.undo_with(&request)).ends_with("not writable: `b`"));
    assert_eq!(site.read("a"), "1\n");
}

#[test]
fn an_exception_that_matches_nothing_is_refused() {
    let site = Site::new("echo 1 > notes");
    let change = site.call("echo 2 > notes");
    let request = UndoRequest {
        except: &["ntoes".into()],
        ..request_for(&change)
    };
    assert!(refusal(site.undo_with(&request)).ends_with("`ntoes`"));
    assert_eq!(site.read("notes"), "2\n");
}
