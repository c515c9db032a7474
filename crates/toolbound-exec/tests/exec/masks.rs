//! Hidden and protected paths, as a running program meets them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use toolbound_exec::internal::{MaskSource, Masks, remarks, with_masks};
use toolbound_exec::{Cancel, Capture, Child, Command, Ending, ErrorKind, Event, Outcome, Sandbox};

use crate::machine::Machine;
use crate::private_folders::{assert_fails, require_namespaces};
use crate::sandbox::{Site, unavailable_reason};
use crate::support::{
    LONG_WAIT, children, find_program, limits, limits_with, printed, sh_with, text, write_file,
};

pub(crate) const CASES: crate::Cases = cases![
    hidden_paths_cannot_be_read_by_any_path,
    masked_paths_and_their_folders_cannot_be_changed,
    a_folder_that_holds_a_match_cannot_be_closed_to_its_owner,
    files_still_move_between_other_folders,
    a_file_replaced_between_calls_is_masked_again,
    a_file_replaced_during_a_call_is_masked_or_ends_it,
    a_folder_that_is_hidden_during_a_call_ends_it,
    a_source_that_fails_refuses_or_ends_the_call,
    masks_do_not_reach_another_rows_call,
    a_protected_program_cannot_be_changed_through_its_descriptor,
    more_masks_than_the_limit_are_refused,
];
pub(crate) const MOUNT_CASES: crate::Cases = cases![
    stand_ins_show_in_place_of_hidden_paths,
    git_works_beside_masks_and_commits_no_stand_in,
    masks_stay_mounted_between_calls,
    a_second_mount_of_the_workspace_is_masked_too,
];
pub(crate) const LANDLOCK_CASES: crate::Cases =
    cases![without_namespaces_the_result_names_the_price];
pub(crate) const ROLES: crate::Cases = cases![reads_through_a_second_mount];

const SECRET: &str = "KEY=s3cret\n";
const STAND_IN: &str = "# hidden by Toolbound\n";

/// A workspace with masks, whose source the test changes by hand.
struct Project {
    site: Site,
    source: Arc<Source>,
}

struct Source(Mutex<Result<Arc<Masks>, String>>);

impl MaskSource for Source {
    fn current(&self) -> Result<Arc<Masks>, String> {
        self.0.lock().unwrap().clone()
    }
}

impl Source {
    fn replace(&self, answer: Result<Arc<Masks>, String>) {
        let old = std::mem::replace(&mut *self.0.lock().unwrap(), answer);
        if let Ok(old) = old {
            old.outdated.cancel();
        }
    }
}

impl Project {
    const HIDDEN: [&str; 3] = [".env", "deep/er/key.pem", "vault"];
    const PROTECTED: [&str; 3] = ["hooks", "deep/settings", "link"];

    fn new() -> Self {
        Self::at(Site::new())
    }

    /// One project outside the private folders, and one that is brought into them.
    fn both() -> [Self; 2] {
        [Self::new(), Self::at(Site::new_in("/tmp"))]
    }

    fn at(site: Site) -> Self {
        let source = Arc::new(Source(Mutex::new(Err(String::new()))));
        let project = Self { site, source };
        for name in [".env", "deep/er/key.pem", "vault/token"] {
            write_file(project.path(name), SECRET);
        }
        for name in ["hooks/commit", "deep/settings", "src/a", "lib/b"] {
            write_file(project.path(name), "plain\n");
        }
        symlink("file", project.path("link")).unwrap();
        project.list(&Self::HIDDEN, false);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.site.path("work").join(name)
    }

    fn list(&self, hidden: &[&str], refuses_to_open: bool) {
        self.source.replace(Ok(Arc::new(Masks {
            root: self.site.path("work"),
            hidden: hidden.iter().map(|name| self.path(name)).collect(),
            protected: Self::PROTECTED.map(|name| self.path(name)).into(),
            refuses_to_open,
            outdated: Cancel::new(),
        })));
    }

    fn masked(&self, sandbox: Sandbox) -> Sandbox {
        with_masks(sandbox, Arc::clone(&self.source) as Arc<dyn MaskSource>)
    }

    fn sandbox(&self) -> Sandbox {
        self.masked(Sandbox::new().write(self.site.path("work")))
    }

    fn sh(&self, script: &str) -> Command<'static> {
        self.site.sh(script).sandbox(self.sandbox())
    }

    /// Saves a file as editors do.
    fn replace(&self, name: &str) {
        write_file(self.site.path("outside/saved"), SECRET);
        fs::rename(self.site.path("outside/saved"), self.path(name)).unwrap();
    }

    /// Runs `script`, and `meanwhile` once it has started.
    fn during(&self, script: &str, meanwhile: impl FnOnce()) -> Outcome {
        let script = format!("echo ready; {script}");
        let mut child = self.sh(&script).spawn().unwrap();
        assert!(matches!(child.read(LONG_WAIT), Ok(Event::Text(_))));
        meanwhile();
        outcome_of(&mut child)
    }
}

fn outcome_of(child: &mut Child) -> Outcome {
    loop {
        match child.read(LONG_WAIT).unwrap() {
            Event::Ended(outcome) => return outcome,
            Event::Quiet => panic!("the program did not end"),
            _ => {}
        }
    }
}

fn has_mounts() -> bool {
    unavailable_reason("mask_mounts").is_none()
}

/// Every entry below `folder`, with a time that any change to it moves.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (u64, i64, i64)> {
    let mut entries = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let file = entry.metadata().unwrap();
        entries.insert(entry.path(), (file.ino(), file.ctime(), file.ctime_nsec()));
        if file.is_dir() {
            entries.extend(snapshot(&entry.path()));
        }
    }
    entries
}

#[track_caller]
fn assert_ended_for(outcome: &Outcome, cause: &str) {
    let is_named = |remark: &String| remark.contains("was ended") && remark.contains(cause);
    assert_eq!(outcome.ending(), Ending::Cancelled, "{outcome:?}");
    assert!(remarks(outcome).iter().any(is_named), "{outcome:?}");
}

fn hidden_paths_cannot_be_read_by_any_path() {
    find_program("unshare");
    let script = "cat file; ln -s $PWD/.env src/soft; ln .env src/hard; ln vault/token src/hard
        for name in .env deep/er/key.pem vault/token src/soft src/hard; do
            cat $name /proc/self/cwd/$name /proc/self/root$PWD/$name /proc/$PPID/root$PWD/$name
            unshare -Ur cat $name; unshare -Urm sh -c \"umount -l .env vault; cat $name\"
        done; grep -r KEY .";
    for project in Project::both() {
        let second_grants = project
            .sandbox()
            .read(project.path(".env"))
            .read(project.path("vault/token"))
            .read(project.site.path(""))
            .write(project.path("deep/er"));
        let only_reading = project.masked(Sandbox::new().read("/"));
        for sandbox in [project.sandbox(), second_grants, only_reading] {
            let outcome = project.sh(script).sandbox(sandbox).run().unwrap();
            let text = text(&outcome);
            assert!(text.starts_with("content\n"), "{text}");
            assert!(!text.contains("s3cret"), "{text}");
        }
    }
}

fn masked_paths_and_their_folders_cannot_be_changed() {
    let files = "for name in .env deep/er/key.pem vault/token hooks/commit deep/settings; do
            echo >>$name; truncate -s 0 $name; chmod 777 $name; touch $name; chown $(id -u) $name
            chmod 777 /proc/$PPID/root$PWD/$name /dev/stdin <$name
            rm -f $name; ln $name src/hard; ln -sfT other $name
        done 2>/dev/null
        for name in hooks vault link; do touch -h $name; mkdir $name/new; done 2>/dev/null
        chmod 700 hooks vault; rm -rf hooks vault link deep; ln -sfT src link";
    // `mv` would go on to copy.
    let rename = "for name in .env hooks vault link deep deep/er $PWD; do
            perl -e 'print qq(renamed $ARGV[0]) if rename $ARGV[0], qq($ARGV[0].moved)' $name
        done";
    find_program("perl");
    for project in Project::both() {
        let masked_entries = || {
            let mut names = Project::HIDDEN.to_vec();
            names.extend(Project::PROTECTED);
            let mut entries = snapshot(&project.site.path("work"));
            entries.retain(|path, _| {
                names
                    .iter()
                    .any(|name| path.starts_with(project.path(name)))
            });
            entries
        };
        let (before, all_before) = (masked_entries(), snapshot(&project.site.path("")));
        let wider = project.sandbox().write(project.site.path(""));
        let inner = project.sandbox().write(project.path("hooks"));
        for sandbox in [project.sandbox(), wider, inner] {
            assert_fails(project.sh(files).sandbox(sandbox.clone()));
            assert_eq!(printed(project.sh(rename).sandbox(sandbox)), "");
            assert_eq!(masked_entries(), before);
            assert!(
                snapshot(&project.site.path(""))
                    .keys()
                    .eq(all_before.keys())
            );
        }
        let read = "cat hooks/commit deep/settings link";
        assert_eq!(printed(project.sh(read)), "plain\nplain\ncontent\n");
    }
}

fn a_folder_that_holds_a_match_cannot_be_closed_to_its_owner() {
    let project = Project::new();
    for script in ["chmod 0 deep/er", "chmod u-r deep", "chmod u-x ."] {
        assert_fails(project.sh(script));
    }
    printed(project.sh("chmod 700 . deep && chmod 0 lib && chmod 700 lib"));
}

fn files_still_move_between_other_folders() {
    for project in Project::both() {
        // Unlike `mv`, `ln` does not fall back on a copy between two mounts.
        printed(project.sh("ln src/a lib/c && mv lib/b src && chmod 600 src/b && echo >>file"));
        if has_mounts() {
            printed(project.sh("ln src/a deep/er/a && ln deep/er/a top && mv lib deep && rm top"));
        }
    }
}

fn a_file_replaced_between_calls_is_masked_again() {
    for project in Project::both() {
        // The source has not noticed, so only the check of each call can.
        for _ in 0..3 {
            let outcome = project.sh("cat .env; echo >>deep/settings").run().unwrap();
            assert!(!outcome.success() && !text(&outcome).contains("s3cret"));
            project.replace(".env");
            project.replace("deep/settings");
        }
        printed(project.sh("true"));
        fs::rename(project.path(".env"), project.path("public")).unwrap();
        project.list(&Project::HIDDEN, false);
        assert_eq!(printed(project.sh("cat public")), SECRET);
    }
}

fn a_file_replaced_during_a_call_is_masked_or_ends_it() {
    let script = "until [ -e src/go ] && grep -q hidden src/new.pem; do sleep 0.02; done
        cat .env src/new.pem; perl -e 'print qq(renamed) if rename qq(src), qq(moved)'";
    for project in Project::both() {
        let outcome = project.during(script, || {
            project.list(&Project::HIDDEN, false);
            project.replace(".env");
            project.replace("src/new.pem");
            project.list(&[".env", "src/new.pem"], false);
            write_file(project.path("src/go"), "");
        });
        if has_mounts() {
            assert_eq!(text(&outcome), format!("ready\n{STAND_IN}{STAND_IN}"));
            assert!(outcome.success() && remarks(&outcome).is_empty());
        } else {
            assert_ended_for(&outcome, "without namespaces");
        }
    }
}

fn a_folder_that_is_hidden_during_a_call_ends_it() {
    let project = Project::new();
    let outcome = project.during("cd lib; trap '' TERM; sleep 60", || {
        project.list(&["lib"], false);
    });
    assert_ended_for(&outcome, "lib`, which is hidden");
}

fn a_source_that_fails_refuses_or_ends_the_call() {
    let project = Project::new();
    let outcome = project.during("sleep 60", || project.source.replace(Err("lost".into())));
    assert_ended_for(&outcome, "lost");
    let error = project.sh("true").run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SandboxUnavailable);
    assert!(error.to_string().ends_with("lost"));
}

fn masks_do_not_reach_another_rows_call() {
    for project in Project::both() {
        let free = "cat .env; echo >>hooks/commit && chmod 600 .env && mv deep x && mv x deep";
        let free = project.site.sh(free);
        let sandbox = Sandbox::new().write(project.site.path("work"));
        let other = Project::new();
        for sandbox in [sandbox.clone(), other.masked(sandbox)] {
            assert_fails(project.sh("grep KEY .env"));
            let outcome = free.clone().sandbox(sandbox).run().unwrap();
            assert!(outcome.success() && text(&outcome) == SECRET, "{outcome:?}");
        }
    }
}

fn a_protected_program_cannot_be_changed_through_its_descriptor() {
    for project in Project::both() {
        let path = project.path("hooks/sh");
        fs::copy("/bin/sh", &path).unwrap();
        let before = snapshot(&project.path("hooks"));
        let file = File::open(&path).unwrap();
        let script = "exec 3</proc/self/exe; echo ran
            exec /bin/sh -c 'chmod 777 /dev/fd/3; echo >>/dev/fd/3'";
        let command = Command::new(&path, &limits())
            .args(["-c", script])
            .program_file(file.as_fd())
            .capture(Capture::Window);
        let outcome = command.cwd("/").sandbox(project.sandbox()).run().unwrap();
        assert!(text(&outcome).starts_with("ran\n") && !outcome.success());
        assert_eq!(snapshot(&project.path("hooks")), before);
    }
}

fn more_masks_than_the_limit_are_refused() {
    let project = Project::new();
    let run = |most| {
        let command = sh_with(&limits_with(&[("max_masked_paths", most)]), "true");
        command.cwd("/").sandbox(project.sandbox()).run()
    };
    assert!(run("6").unwrap().success());
    let error = run("5").unwrap_err().to_string();
    assert!(error.contains("6 paths") && error.contains("`max_masked_paths`"));
}

fn stand_ins_show_in_place_of_hidden_paths() {
    require_namespaces();
    for project in Project::both() {
        let outcome = project.sh("cat .env; ls -A vault").run().unwrap();
        assert_eq!(text(&outcome), STAND_IN);
        assert!(outcome.success() && remarks(&outcome).is_empty());

        project.list(&Project::HIDDEN, true);
        let outcome = project.sh("cat .env").run().unwrap();
        assert!(text(&outcome).contains("Permission denied"), "{outcome:?}");
    }
}

fn git_works_beside_masks_and_commits_no_stand_in() {
    require_namespaces();
    find_program("git");
    let project = Project::new();
    project.list(&Project::HIDDEN, true);
    let script = "set -e; git init -q; git config user.name a; git config user.email a@example.com
        git add src lib; git mv src/a deep/er/a; git mv lib deep/lib; git commit -qm first
        git ls-files; git add .env 2>/dev/null || true; git ls-files .env";
    assert_eq!(printed(project.sh(script)), "deep/er/a\ndeep/lib/b\n");
}

fn masks_stay_mounted_between_calls() {
    require_namespaces();
    let supervisors = || children(rustix::process::getpid());
    for project in Project::both() {
        toolbound_exec::release_supervisors();
        let mounts = || printed(project.sh("cat /proc/self/mountinfo"));
        let (first, supervisor) = (mounts(), supervisors());
        assert_eq!(mounts(), first);
        for _ in 0..3 {
            printed(project.sh("echo >/tmp/a && grep hidden .env"));
            assert_eq!(mounts().lines().count(), first.lines().count());
        }
        assert_eq!(supervisors(), supervisor);

        // The supervisor of outdated masks does not stay in the pool.
        project.list(&Project::HIDDEN, false);
        mounts();
        assert_eq!(supervisors().len(), 1);
    }
}

fn a_second_mount_of_the_workspace_is_masked_too() {
    require_namespaces();
    let (name, value) = Machine::current().variable(ROLES[0].0);
    let status = std::process::Command::new(find_program("unshare"))
        .args(["--user", "--map-root-user", "--mount", "/proc/self/fd/0"])
        .stdin(File::open("/proc/self/exe").unwrap())
        .env(name, value)
        .status();
    assert!(status.unwrap().success());
}

/// This runs in a mount namespace of its own.
fn reads_through_a_second_mount() {
    let project = Project::new();
    let [whole, part] = ["outside/a b", "outside/part"].map(|name| project.site.path(name));
    fs::create_dir(&whole).unwrap();
    write_file(&part, "");
    rustix::mount::mount_bind(project.site.path("work"), &whole).unwrap();
    rustix::mount::mount_bind(project.path("vault/token"), &part).unwrap();
    let sandbox = project.sandbox().read(&part);
    let script =
        "cd ../outside; cat 'a b/file' 'a b/.env' part; ! touch 'a b/hooks/new' 2>/dev/null";
    let shown = printed(project.sh(script).sandbox(sandbox));
    for point in [whole, part] {
        rustix::mount::unmount(point, rustix::mount::UnmountFlags::DETACH).unwrap();
    }
    assert_eq!(shown, format!("content\n{STAND_IN}{STAND_IN}"));
}

fn without_namespaces_the_result_names_the_price() {
    let project = Project::new();
    fs::hard_link(project.path(".env"), project.path("twin")).unwrap();
    let outcome = project.sh("ls >/dev/null && cat .env").run().unwrap();
    assert!(text(&outcome).contains(".env: Permission denied"));
    assert!(matches!(remarks(&outcome), [remark] if remark.contains("cannot add or remove")));
    assert_fails(project.sh("echo >new"));

    // A sandbox that reaches no masked path pays no price.
    let apart = project.masked(Sandbox::new().write(project.path("src")));
    let outcome = project.sh("echo >src/new").sandbox(apart).run().unwrap();
    assert!(outcome.success() && remarks(&outcome).is_empty());
}
