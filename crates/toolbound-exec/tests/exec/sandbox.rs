//! What a sandbox allows of files and processes, and when it is refused.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use toolbound_exec::{Capture, Command, Containment, ErrorKind, Feature, Sandbox, probe};

use crate::support::{
    LONG_WAIT, children, find_program, holds_within, limits, limits_with, printed, sh, sh_with,
    text, write_file,
};
use crate::unavailable::give_up;

pub(crate) const CASES: crate::Cases = cases![
    only_granted_files_can_be_read,
    only_granted_folders_can_be_changed,
    attributes_can_be_changed_in_write_folders,
    the_temporary_folder_is_private_and_removed,
    a_full_temporary_folder_is_removed_after_the_answer,
    a_call_keeps_nothing_of_the_one_before,
    a_link_put_in_place_of_a_folder_is_refused,
    the_program_itself_can_run,
    other_processes_are_out_of_reach,
    paths_are_judged_with_links_resolved,
];
pub(crate) const REFUSAL_CASES: crate::Cases = cases![what_cannot_be_enforced_is_refused];
pub(crate) const NO_LISTENER_CASES: crate::Cases =
    cases![without_a_listener_no_attribute_can_be_changed];

/// The level of a sandbox here. On a kernel that has none, this checks the refusal and gives up.
pub(crate) fn level() -> Containment {
    if let Some(level) = probe(&limits()).sandbox_containment() {
        return level;
    }
    let reason = unavailable_reason("sandbox").unwrap();
    assert!(reason.contains("Landlock"), "{reason}");
    what_cannot_be_enforced_is_refused();
    give_up(&format!("there is no sandbox: {reason}"))
}

pub(crate) fn unavailable_reason(feature: &str) -> Option<String> {
    let probe = probe(&limits());
    let found = probe
        .features()
        .iter()
        .find(|found| found.name() == feature);
    Feature::lack(found.unwrap()).map(str::to_owned)
}

/// `work/file`, which may be read, `work/out`, which may be written, and `outside/secret`.
pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn new() -> Self {
        Self::new_in(std::env::temp_dir())
    }

    pub(crate) fn new_in(folder: impl AsRef<Path>) -> Self {
        level();
        let site = Self(tempfile::tempdir_in(folder).unwrap());
        write_file(site.path("work/file"), "content\n");
        write_file(site.path("outside/secret"), "hidden\n");
        site
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn sandbox(&self) -> Sandbox {
        Sandbox::new()
            .read(self.path("work"))
            .write(self.path("work/out"))
    }

    pub(crate) fn sh(&self, script: &str) -> Command<'static> {
        sh(script).cwd(self.path("work")).sandbox(self.sandbox())
    }

    #[track_caller]
    pub(crate) fn assert_denied(&self, script: &str) {
        let outcome = self.sh(script).run().unwrap();
        let reasons = ["Permission denied", "not permitted", "cross-device"];
        let is_denied = reasons.iter().any(|reason| text(&outcome).contains(reason));
        assert!(!outcome.success() && is_denied, "{script}: {outcome:?}");
    }
}

fn only_granted_files_can_be_read() {
    let site = Site::new();
    symlink("../outside/secret", site.path("work/link")).unwrap();
    assert_eq!(
        printed(site.sh("cat file /dev/null; head -c 0 /etc/passwd /dev/urandom -q >/dev/stdout")),
        "content\n"
    );
    for script in [
        "cat ../outside/secret",
        "cat link",
        "ls ../outside",
        "ls /",
        "cat /proc/self/root$PWD/link",
    ] {
        site.assert_denied(script);
    }
    let widened = site
        .sandbox()
        .read(site.path("outside/secret"))
        .read(site.path("missing"));
    assert_eq!(printed(site.sh("cat link").sandbox(widened)), "hidden\n");
}

fn only_granted_folders_can_be_changed() {
    let site = Site::new();
    let work = "mkdir out/a; echo new >out/a/b; mv out/a/b out/c; ln out/c out/d; rm -r out/a; ln -s ../file out/link; cat out/d";
    assert_eq!(printed(site.sh(work)), "new\n");

    let stamps = || {
        ["work", "work/file", "outside/secret"].map(|name| {
            let file = fs::metadata(site.path(name)).unwrap();
            (file.ctime(), file.ctime_nsec())
        })
    };
    let before = stamps();
    for target in ["file", "out/link", "out/../../outside/secret"] {
        for change in [
            "echo >>",
            "truncate -s 0",
            "chmod 777",
            "touch -c",
            "touch -c -d 2001-01-01",
            "chown $(id -u)",
        ] {
            site.assert_denied(&format!("{change} {target}"));
        }
    }
    for script in [
        "mkdir new",
        "rm -f file",
        "mv file out/",
        "ln file out/hard",
        "chmod 700 .",
        "chmod 777 /dev/stdin <file",
        "touch - 1<file",
        "mknod out/null c 1 3",
    ] {
        site.assert_denied(script);
    }
    let flag = format!("{} +d file", find_program("chattr").display());
    assert!(!site.sh(&flag).run().unwrap().success());
    assert_eq!(stamps(), before);
}

fn attributes_can_be_changed_in_write_folders() {
    let site = Site::new();
    let script =
        "set -e; cd out; echo >a; chmod 751 a; touch -d @1000 a; chown $(id -u) $PWD/a; cp -p a b
        ln -s ../file link; touch -h -d @2000 link; tar cf - b link | tar xpf - -C $TMPDIR
        stat -c '%a %Y' a b $TMPDIR/b $TMPDIR/link; chmod 600 missing 2>&1 | grep -c 'No such'";
    assert_eq!(
        printed(site.sh(script)),
        "751 1000\n751 1000\n751 1000\n777 2000\n1\n"
    );
}

fn the_temporary_folder_is_private_and_removed() {
    let site = Site::new();
    let script =
        "set -e; cd $TMPDIR; ls -A; stat -c %a .; pwd; ln -s $OLDPWD link; mkdir -p $(seq -s / 300)
        echo >1/2/3/file; chmod 0 1/2/3 1/2 1 .";
    let [first, second] = [(); 2].map(|()| printed(site.sh(script)));
    assert_ne!(first, second);
    assert!(!Path::new(first.strip_prefix("700\n").unwrap().trim()).exists());
    assert!(site.path("work/file").exists());
    site.assert_denied("ls $TMPDIR/..");
}

fn a_full_temporary_folder_is_removed_after_the_answer() {
    let site = Site::new();
    toolbound_exec::release_supervisors();
    let hasty = limits_with(&[("temp_removal_wait", "1ms")]);
    let command = sh_with(&hasty, "cd $TMPDIR; seq 5000 | xargs touch; printf $PWD");
    let outcome = command.cwd("/").sandbox(site.sandbox()).run().unwrap();
    let supervisors = || children(rustix::process::getpid());
    // The one that was left to finish is not kept for another call.
    assert!(holds_within(LONG_WAIT, || supervisors().is_empty()));
    assert!(outcome.success() && !Path::new(text(&outcome)).exists());
    assert_eq!(outcome.containment(), Some(level()));
}

fn a_call_keeps_nothing_of_the_one_before() {
    let site = Site::new();
    let change = site.sh("echo >>file && chmod 600 file");
    printed(change.sandbox(Sandbox::new().write(site.path("work"))));
    site.assert_denied("echo >>file");
    site.assert_denied("chmod 644 file");

    fs::remove_dir(site.path("work/out")).unwrap();
    printed(site.sh("echo >out/again"));
}

fn a_link_put_in_place_of_a_folder_is_refused() {
    let site = Site::new();
    let command = site
        .sh("true")
        .sandbox(Sandbox::new().write(site.path("work/out/deep")));
    symlink("../outside", site.path("work/out")).unwrap();
    assert_eq!(command.run().unwrap_err().kind(), ErrorKind::Folder);
    assert!(!site.path("outside/deep").exists());

    for target in ["secret", "missing"] {
        let link = site.path(&format!("outside/to-{target}"));
        let command = site.sh("true").sandbox(Sandbox::new().read(&link));
        symlink(target, link).unwrap();
        assert!(
            command
                .run()
                .unwrap_err()
                .to_string()
                .contains("remove the link")
        );
    }
}

fn the_program_itself_can_run() {
    let site = Site::new();
    let path = site.path("outside/echo");
    fs::copy("/bin/echo", &path).unwrap();
    let command = Command::new(&path, &limits())
        .arg("ran")
        .capture(Capture::Window)
        .sandbox(Sandbox::new());
    assert_eq!(printed(command.clone()), "ran\n");

    let file = File::open(&path).unwrap();
    fs::rename(site.path("outside/secret"), &path).unwrap();
    assert_eq!(printed(command.program_file(file.as_fd())), "ran\n");

    let file = crate::start::build_multi_call_program(&site.path("outside"));
    let pinned = Command::new("/gone/greet", &limits()).capture(Capture::Window);
    let pinned = pinned.program_file(file.as_fd()).sandbox(Sandbox::new());
    assert_eq!(printed(pinned), "greet\n");
}

fn other_processes_are_out_of_reach() {
    let site = Site::new();
    find_program("prlimit");
    site.assert_denied("cat /proc/$PPID/environ");
    site.assert_denied("prlimit --pid $PPID --nofile=1");
    if unavailable_reason("signal_shield").is_none() {
        site.assert_denied("kill -0 $PPID");
    }
    if unavailable_reason("namespaces").is_none() {
        assert_eq!(
            printed(site.sh("echo $PPID; set /proc/[0-9]*; echo $#")),
            "1\n2\n"
        );
    }
    let status = printed(site.sh("grep -E 'CapEff|NoNewPrivs' /proc/self/status"));
    let capabilities = u64::from_str_radix(status.split_whitespace().nth(1).unwrap(), 16).unwrap();
    assert!(
        capabilities & !0b1011 == 0 && status.ends_with("1\n"),
        "{status}"
    );
}

fn paths_are_judged_with_links_resolved() {
    let site = Site::new();
    fs::create_dir(site.path("work/out")).unwrap();
    symlink("../work/out/new", site.path("outside/inward")).unwrap();
    symlink("../../outside", site.path("work/out/outward")).unwrap();
    symlink("loop", site.path("outside/loop")).unwrap();
    let table = [
        ("work/file", true, false),
        ("work/outer", true, false),
        ("work/out/not/yet", true, true),
        ("", true, true),
        ("outside/secret", false, false),
        ("work/out/../../outside/secret", false, false),
        ("outside/inward", true, true),
        ("work/out/outward/secret", false, true),
        ("outside/loop", false, false),
        ("/etc/passwd", true, false),
    ];
    let sandbox = site.sandbox();
    for (name, can_read, can_write) in table {
        let path = site.path(name);
        assert_eq!(
            (sandbox.can_read(&path), sandbox.can_write(&path)),
            (can_read, can_write),
            "{name}"
        );
    }
}

fn what_cannot_be_enforced_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let command = sh("echo >ran").cwd(folder.path());
    let error = command
        .clone()
        .sandbox(Sandbox::new().write(&folder))
        .run()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SandboxUnavailable, "{error}");
    assert!(!folder.path().join("ran").exists());
    assert!(
        error
            .to_string()
            .ends_with(&unavailable_reason("sandbox").unwrap())
    );
    assert_eq!(probe(&limits()).sandbox_containment(), None);
    printed(command);
}

fn without_a_listener_no_attribute_can_be_changed() {
    let site = Site::new();
    assert!(unavailable_reason("file_attributes").is_some());
    site.assert_denied("chmod 600 file");
    site.assert_denied("echo >out/a && chmod 600 out/a");
    find_program("renice");
    site.assert_denied("renice -n 19 -p $PPID");
    assert_eq!(printed(site.sh("nice -n 19 nice")), "19\n");
}
