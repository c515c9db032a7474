//! A sandbox's own `/tmp`, `/dev/shm` and pseudo-terminals.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use toolbound_exec::internal::how_to_get_namespaces;
use toolbound_exec::{Capture, Command, Sandbox, probe};

use crate::machine::Machine;
use crate::sandbox::{Site, unavailable_reason};
use crate::sandbox_tools::python;
use crate::support::{find_program, limits, limits_with, printed, sh, sh_with, text, write_file};
use crate::unavailable::give_up;

pub(crate) const CASES: crate::Cases = cases![
    each_call_has_a_fresh_tmp_and_shm,
    the_private_folders_are_bounded_and_tmpdir_is_not,
    python_has_multiprocessing_and_terminals,
    c_has_tmpfile,
    a_workspace_in_tmp_keeps_its_rights,
    a_program_and_a_working_folder_in_tmp_stay_visible,
    a_tmpdir_in_tmp_stays_on_the_machine,
    a_sandbox_that_is_given_a_shared_folder_keeps_it,
];
pub(crate) const NO_NAMESPACE_CASES: crate::Cases =
    cases![without_namespaces_the_probe_names_the_price_and_the_remedy];
pub(crate) const ROLES: crate::Cases = cases![uses_its_tmpdir, renames_from_its_tmpdir];

pub(crate) fn require_namespaces() {
    if let Some(reason) = unavailable_reason("private_tmp") {
        give_up(&format!("there is no private `/tmp`: {reason}"));
    }
}

#[track_caller]
pub(crate) fn assert_fails(command: Command<'_>) {
    let outcome = command.run().unwrap();
    assert!(!outcome.success(), "{command:?}: {outcome:?}");
}

fn each_call_has_a_fresh_tmp_and_shm() {
    require_namespaces();
    let site = Site::new();
    let machines = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let look = "ls -A /tmp /dev/shm; stat -c '%a %Y' /tmp";
    let fresh = printed(site.sh(look));
    assert!(fresh.starts_with("/dev/shm:\n\n/tmp:\n1777"), "{fresh}");

    let overwrite = format!("echo mine >{}", machines.path().display());
    for change in [
        &overwrite,
        "mkdir /dev/shm/a",
        "cp /bin/true /tmp/a && chmod 700 /tmp/a && /tmp/a",
        "chmod 700 /tmp",
        "touch -d @5 /tmp",
    ] {
        printed(site.sh(change));
        assert_eq!(printed(site.sh(look)), fresh, "after {change}");
    }
    assert_eq!(fs::read(machines.path()).unwrap(), b"");
}

fn the_private_folders_are_bounded_and_tmpdir_is_not() {
    require_namespaces();
    let site = Site::new();
    let small = [
        ("max_private_tmp_size", "1MiB"),
        ("max_private_tmp_files", "100"),
    ];
    let run = |script| {
        let command = sh_with(&limits_with(&small), script).cwd("/");
        command.sandbox(site.sandbox()).run().unwrap()
    };
    let half = "head -c 600K /dev/zero >/tmp/a";
    let both = format!("{half} && head -c 600K /dev/zero >/dev/shm/a");
    assert!(run(half).success());
    assert!(text(&run(&both)).contains("No space left"));
    assert!(run("cd /tmp; seq 80 | xargs mkdir").success());
    assert!(text(&run("cd /tmp; seq 101 | xargs mkdir")).contains("No space left"));
    assert!(run("cd $TMPDIR; head -c 3M /dev/zero >a && seq 200 | xargs mkdir").success());
    printed(site.sh(&both));
}

fn python_has_multiprocessing_and_terminals() {
    require_namespaces();
    let site = Site::new();
    let (python, home) = python();
    let script = "
import multiprocessing, os, pty
with multiprocessing.get_context('fork').Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
child, terminal = pty.fork()
if child == 0:
    with open('/dev/tty', 'w') as own:
        own.write(os.ttyname(0))
    input()
    os._exit(0)
print(os.read(terminal, 100).decode(), sorted(os.listdir('/dev/pts')))
os.write(terminal, b'\\n')
print(os.waitpid(child, 0)[1])";
    let command = Command::new(python, &limits())
        .args(["-c", script])
        .capture(Capture::Window)
        .sandbox(site.sandbox().read(home));
    assert_eq!(
        printed(command.cwd("/")),
        "[1, 2]\n/dev/pts/0 ['0', 'ptmx']\n0\n"
    );
}

fn c_has_tmpfile() {
    require_namespaces();
    let site = Site::new();
    let source = r#"#include <stdio.h>
        int main(void) {
            FILE *file = tmpfile();
            if (!file) return 1;
            fputc('x', file);
            rewind(file);
            putchar(fgetc(file));
        }"#;
    write_file(site.path("work/main.c"), source);
    let compiler = find_program("cc");
    let script = format!("{} -o /tmp/main main.c && /tmp/main", compiler.display());
    assert_eq!(printed(site.sh(&script)), "x");
}

fn a_workspace_in_tmp_keeps_its_rights() {
    require_namespaces();
    for folder in ["/tmp", "/dev/shm"] {
        let site = Site::new_in(folder);
        let script = "cat file; echo new >out/a; chmod 600 out/a; echo own >/tmp/a; cat /tmp/a";
        assert_eq!(printed(site.sh(script)), "content\nown\n");
        assert_eq!(fs::read(site.path("work/out/a")).unwrap(), b"new\n");

        let stamp = || fs::metadata(site.path("work/file")).unwrap().ctime_nsec();
        let before = stamp();
        for script in [
            "cat ../outside/secret",
            "echo >>file",
            "chmod 777 file",
            "ln file out/hard",
            "ln file /tmp/hard",
            "mkdir new",
            "echo >../new",
            "mv $(dirname $PWD) /tmp/moved",
        ] {
            assert_fails(site.sh(script));
        }
        assert_eq!(stamp(), before);

        // The next call may be another row's, or find that a folder has been replaced.
        let outside = site.path("outside");
        let other = sh("cat secret; ls ..").cwd(&outside);
        let other = other.sandbox(Sandbox::new().read(&outside));
        assert_eq!(printed(other), "hidden\noutside\n");
        for _ in 0..2 {
            fs::remove_dir_all(site.path("work/out")).unwrap();
            printed(site.sh("echo >out/again"));
            assert!(site.path("work/out/again").exists());
        }
        printed(site.sh("true"));
        fs::rename(site.path("work"), site.path("old")).unwrap();
        write_file(site.path("work/file"), "second\n");
        fs::rename(site.path("old/out"), site.path("work/out")).unwrap();
        assert_eq!(printed(site.sh("cat file")), "second\n");
    }
}

fn a_program_and_a_working_folder_in_tmp_stay_visible() {
    require_namespaces();
    let site = Site::new_in("/tmp");
    fs::copy("/bin/sh", site.path("outside/sh")).unwrap();
    symlink("outside/sh", site.path("sh")).unwrap();
    symlink("work", site.path("alias")).unwrap();
    let script =
        "ls -A . ../outside; cat ../alias/file; chmod 777 /proc/self/exe ../sh 2>&1 | wc -l";
    fs::create_dir(site.path("plain")).unwrap();
    write_file(site.path("plain/unseen"), "");
    let command = Command::new(site.path("sh"), &limits())
        .args(["-c", script])
        .cwd(site.path("plain"))
        .capture(Capture::Window)
        .sandbox(Sandbox::new().read(site.path("alias")));
    assert_eq!(
        printed(command.clone()),
        ".:\n\n../outside:\nsh\ncontent\n2\n"
    );
    assert!(command.cwd(site.path("missing")).run().is_err());
}

fn a_tmpdir_in_tmp_stays_on_the_machine() {
    require_namespaces();
    let parent = tempfile::tempdir_in("/tmp").unwrap();
    let play = |index: usize| Machine::current().command(ROLES[index].0);
    let status = play(0).env("TMPDIR", parent.path()).status();
    assert!(status.unwrap().success());
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
    assert!(play(1).env_remove("TMPDIR").status().unwrap().success());
}

fn uses_its_tmpdir() {
    let parent = std::env::temp_dir();
    let small = limits_with(&[("max_private_tmp_size", "64KiB")]);
    let script = "cd $TMPDIR; head -c 1M /dev/zero >a && chmod 600 a && ls .. | wc -l";
    for sandbox in [
        Sandbox::new(),
        Sandbox::new(),
        Sandbox::new().read(&parent),
        Sandbox::new().write(&parent),
    ] {
        let command = sh_with(&small, script).cwd("/").sandbox(sandbox);
        assert_eq!(printed(command), "1\n");
    }
}

/// A link needs one mount, as a rename does, and `ln` does not fall back on a copy.
fn renames_from_its_tmpdir() {
    let site = Site::new_in("/var/tmp");
    let device = |path: &str| fs::metadata(path).unwrap().dev();
    let link = if device("/tmp") == device("/var/tmp") {
        "ln"
    } else {
        "cp"
    };
    printed(site.sh(&format!("echo >$TMPDIR/a && {link} $TMPDIR/a out/a")));
}

fn a_sandbox_that_is_given_a_shared_folder_keeps_it() {
    require_namespaces();
    let site = Site::new_in("/tmp");
    let file = site.path("outside/new");
    let script = format!("echo >{} && echo >/dev/shm/own", file.display());
    printed(site.sh("true"));
    printed(site.sh(&script).sandbox(Sandbox::new().write("/tmp")));
    assert!(file.exists() && !Path::new("/dev/shm/own").exists());

    let everything = || Sandbox::new().read("/");
    let read = site.sh("cat ../outside/secret").sandbox(everything());
    assert_eq!(printed(read), "hidden\n");
    assert_fails(site.sh("echo >>../outside/secret").sandbox(everything()));
}

fn without_namespaces_the_probe_names_the_price_and_the_remedy() {
    let site = Site::new();
    assert_fails(site.sh("ls /tmp"));
    assert!(unavailable_reason("private_tmp").is_some_and(|reason| reason.contains("TMPDIR")));
    assert!(unavailable_reason("mask_mounts").is_some_and(|reason| reason.contains("removed")));
    let advice = how_to_get_namespaces(&probe(&limits())).unwrap();
    assert!(advice.contains("userns,") || advice.contains("--security-opt"));
}
