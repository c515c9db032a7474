//! What a program starts with, and what is said when it cannot start.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::{self, Stdio};

use rustix::process::{Signal, WaitOptions, getpid, kill_process, wait};
use toolbound_exec::{
    Capture, Command, Containment, ErrorKind, Network, Sandbox, release_supervisors,
};

use crate::machine::Machine;
use crate::support::{
    LONG_WAIT, descendants, find_program, holds_within, is_alive, limits, limits_with, printed, sh,
    sh_with, status, write_file,
};
use crate::unavailable::give_up;

pub(crate) const CASES: crate::Cases = cases![
    the_environment_is_built_from_an_allow_list,
    nothing_waits_for_a_person,
    nothing_is_inherited_from_a_cluttered_runner,
    a_terminal_is_out_of_reach,
    arguments_and_folder_arrive_unchanged,
    the_memory_cap_holds,
    an_open_file_runs_in_place_of_the_path,
    a_multi_call_program_runs_from_an_open_file,
    owners_are_the_true_ones,
    the_runner_is_not_copied,
    orphans_of_pid_1_are_reaped,
    each_failure_to_start_has_a_cause_and_a_remedy,
];

pub(crate) const MANUAL_CASES: crate::Cases = cases![the_manual_lists_every_preset_variable];

pub(crate) const SUPERVISED_CASES: crate::Cases = cases![
    the_runners_variables_cannot_be_read,
    supervisors_start_on_need_and_are_reused,
    the_pool_is_bounded,
    supervisors_start_after_the_program_is_replaced,
    a_proc_of_another_namespace_is_not_trusted,
];

pub(crate) const ROLES: crate::Cases = cases![
    cluttered_runner,
    runner_on_a_terminal,
    runner_as_pid_1,
    replaced_runner,
    runner_with_a_foreign_proc
];

fn program(name: &str) -> Command<'static> {
    Command::new(find_program(name), &limits()).capture(Capture::Window)
}

/// Runs this test program in `role` through `script`, in which it is `./runner`.
fn through_shell(script: &str, role: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::copy("/proc/self/exe", folder.path().join("runner")).unwrap();
    let mut shell = process::Command::new("/bin/sh");
    shell
        .args(["-c", script])
        .current_dir(&folder)
        .envs([Machine::current().variable(&format!("{}::{role}", module_path!()))]);
    let output = shell.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn the_environment_is_built_from_an_allow_list() {
    assert_eq!(printed(sh("echo \"<$CANARY>\"")), "<>\n");
    let command = program("env")
        .pass_env("CANARY")
        .pass_env("UNSET")
        .env("PAGER", "less");
    let promised = command.environment().into_iter();
    let promised: String = promised
        .map(|(name, value)| format!("{}={}\n", name.display(), value.display()))
        .collect();
    assert!(
        promised.contains("CANARY=fake\n")
            && promised.contains("PAGER=less\n")
            && promised.contains("HOME=")
    );
    assert_eq!(printed(command), promised);

    let path = |program| {
        Command::new(program, &limits())
            .environment()
            .remove(std::ffi::OsStr::new("PATH"))
            .unwrap()
    };
    assert_eq!(
        path("/venv/bin/python"),
        "/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    );
    assert!(
        path("/a:b/tool")
            .to_str()
            .unwrap()
            .starts_with("/usr/local/sbin:")
    );
}

fn nothing_waits_for_a_person() {
    let script = "[ -t 1 ] && sleep 30; ${GIT_EDITOR:-sleep} 30; echo $PAGER $GIT_TERMINAL_PROMPT";
    assert_eq!(printed(sh(script)), "cat 0\n");
}

fn nothing_is_inherited_from_a_cluttered_runner() {
    let script =
        "echo request | env --block-signal=TERM --ignore-signal=PIPE,HUP ./runner 7</dev/null";
    assert_eq!(through_shell(script, "cluttered_runner"), "request\n");
}

fn cluttered_runner() {
    assert_ne!(status(getpid(), "SigBlk").unwrap(), "0000000000000000");
    let signals = printed(program("grep").args(["-E", "Sig(Blk|Ign)", "/proc/self/status"]));
    assert_eq!(
        signals,
        "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"
    );
    assert_eq!(printed(sh("yes | head -n 1")), "y\n");
    // The fourth is the folder that `ls` is reading.
    assert_eq!(printed(program("ls").arg("/dev/fd/")), "0\n1\n2\n3\n");
    assert_eq!(printed(sh("read x || echo end of file")), "end of file\n");
    io::copy(&mut io::stdin(), &mut io::stdout()).unwrap();
}

fn a_terminal_is_out_of_reach() {
    find_program("python3");
    let script = "python3 -c 'import pty; pty.spawn(\"./runner\")'";
    assert_eq!(through_shell(script, "runner_on_a_terminal"), "refused\r\n");
}

fn runner_on_a_terminal() {
    let mut terminal = File::options().write(true).open("/dev/tty").unwrap();
    write!(
        terminal,
        "{}",
        printed(sh("(read x </dev/tty) 2>/dev/null || echo refused"))
    )
    .unwrap();
}

fn arguments_and_folder_arrive_unchanged() {
    assert_eq!(
        printed(program("printf").args(["<%s>", "a b", "", "$(x)", "*"])),
        "<a b><><$(x)><*>"
    );
    assert_eq!(
        printed(sh("echo $#").args(vec!["x".repeat(100); 10_001])),
        "10000\n"
    );
    assert_eq!(printed(sh("pwd").cwd("/usr")), "/usr\n");
    std::env::set_current_dir("/etc").unwrap();
    assert_eq!(printed(sh("pwd")), "/etc\n");
}

fn the_memory_cap_holds() {
    let allocate = program("dd").args(["if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"]);
    assert!(!allocate.clone().memory(32 << 20).run().unwrap().success());
    assert!(allocate.memory(128 << 20).run().unwrap().success());
    assert_eq!(printed(sh("ulimit -H -d").memory(32 << 20)), "32768\n");
}

fn an_open_file_runs_in_place_of_the_path() {
    let shell = File::open("/bin/sh").unwrap();
    let command = Command::new("/gone/sh", &limits())
        .args(["-c", "echo $0; ls /dev/fd/"])
        .capture(Capture::Window);
    assert_eq!(
        printed(command.program_file(shell.as_fd())),
        "/gone/sh\n0\n1\n2\n3\n"
    );
}

/// Like uutils, it takes its name from the path that was executed, unless that is under `/proc`.
const MULTI_CALL_PROGRAM: &str = r#"
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

int main(int argc, char **argv) {
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (strncmp(path, "/proc/", strlen("/proc/")) == 0)
        path = argv[0];
    return puts(strrchr(path, '/') + 1) < 0;
}
"#;

pub(crate) fn build_multi_call_program(folder: &Path) -> File {
    let compile = program("cc").args(["-x", "c", "-o", "multi", "-"]);
    printed(compile.cwd(folder).stdin(MULTI_CALL_PROGRAM.as_bytes()));
    File::open(folder.join("multi")).unwrap()
}

fn a_multi_call_program_runs_from_an_open_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = build_multi_call_program(folder.path());
    fs::remove_file(folder.path().join("multi")).unwrap();
    let command = Command::new("/gone/greet", &limits()).capture(Capture::Window);
    assert_eq!(
        printed(command.clone().program_file(file.as_fd())),
        "greet\n"
    );

    // A script's interpreter could not open the file, so a script is not started at all.
    let path = folder.path().join("script");
    write_file(&path, "#!/bin/sh\n");
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    let script = File::open(path).unwrap();
    let error = command.program_file(script.as_fd()).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Program);
}

fn the_manual_lists_every_preset_variable() {
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/security.md");
    let page = fs::read_to_string(page).unwrap();
    let section = page
        .split("\n## ")
        .find(|text| text.starts_with("A tool's variables"));
    let mut listed = BTreeMap::new();
    for row in section
        .unwrap()
        .lines()
        .filter(|row| row.starts_with("| `"))
    {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        for name in cells[1].split(", ") {
            listed.insert(name.trim_matches('`'), cells[2]);
        }
    }

    // This sandbox gets every variable that any sandbox can.
    let sandbox = Sandbox::new().network(Network::Ports(vec![443]));
    let command = sh("true").env("HOME", "/home/user").sandbox(sandbox);
    let mut actual = command.environment();
    actual.entry("TZ".into()).or_default();
    assert_eq!(Vec::from_iter(actual.keys()), Vec::from_iter(listed.keys()));
    for (name, value) in &actual {
        // A cell that starts with a word describes a value that varies.
        let cell = listed[name.to_str().unwrap()];
        assert!(
            !cell.starts_with('`') || cell == format!("`{}`", value.display()),
            "{name:?}"
        );
    }
}

fn owners_are_the_true_ones() {
    let owner = fs::metadata("/etc/passwd").unwrap().uid();
    assert_eq!(printed(sh("stat -c %u /etc/passwd")), format!("{owner}\n"));
}

/// After a `fork`, the parent faults again on each page that it writes.
fn the_runner_is_not_copied() {
    let faults = || {
        let stat = fs::read_to_string("/proc/self/stat").unwrap();
        stat.split(' ').nth(9).unwrap().parse::<usize>().unwrap()
    };
    let mut memory = vec![1_u8; 500 << 20];
    printed(sh("true"));
    let before = faults();
    memory.fill(2);
    std::hint::black_box(&memory);
    assert!(faults() - before < 100);
}

fn orphans_of_pid_1_are_reaped() {
    let unshare = "unshare --map-root-user --pid --fork --mount-proc";
    // Where namespaces are refused, adopting orphans puts the runner in the same position.
    let script = format!("if {unshare} true; then {unshare} ./runner; else ./runner; fi");
    through_shell(&script, "runner_as_pid_1");
}

fn runner_as_pid_1() {
    crate::support::adopt_orphans();
    printed(sh("for i in $(seq 20); do (sleep .01 &); done"));
    release_supervisors();
    assert_eq!(descendants(), []);
}

fn each_failure_to_start_has_a_cause_and_a_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name, content, mode| {
        let path = folder.path().join(name);
        write_file(&path, content);
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        Command::new(path, &limits())
    };
    let table = [
        (Command::new("sh", &limits()), ErrorKind::InvalidCommand),
        (sh("a\0b"), ErrorKind::InvalidCommand),
        (sh("true").env("A=B", "secret"), ErrorKind::InvalidCommand),
        (
            sh("true").arg("x".repeat(4 << 20)),
            ErrorKind::InvalidCommand,
        ),
        (sh("true").cwd("/no/folder"), ErrorKind::Folder),
        (Command::new("/no/program", &limits()), ErrorKind::Program),
        (file("plain", "#!/bin/sh\n", 0o644), ErrorKind::Program),
        (file("crlf", "#!/bin/sh\r\n", 0o755), ErrorKind::Program),
        (file("bare", "echo\n", 0o755), ErrorKind::Program),
    ];
    let messages = table.map(|(command, kind)| {
        let error = command.run().unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        error
            .to_string()
            .replace(folder.path().to_str().unwrap(), "")
    });
    insta::assert_snapshot!(messages.join("\n"), @r"
    `sh` is relative; give the program's full path
    the argument `a\u{0}b` holds a NUL, which no program can be given; remove it
    cannot set the variable `A=B`; give it a name without `=`, and no NUL in name or value
    cannot run `/bin/sh`: Argument list too long (os error 7); pass less, or send long text as input
    cannot work in `/no/folder`: No such file or directory (os error 2); make it, or name another folder
    cannot run `/no/program`: No such file or directory (os error 2); install it, or correct its path
    cannot run `/plain`: Permission denied (os error 13); check that it is an executable file (`chmod +x`)
    cannot run `/crlf`: No such file or directory (os error 2); the file is there, so its interpreter is missing: check its `#!` line and line ends
    cannot run `/bare`: Exec format error (os error 8); give a script a `#!` line, or build it for this machine
    ");
    release_supervisors();
    assert_eq!(descendants(), []);
}

fn the_runners_variables_cannot_be_read() {
    let script = format!(
        "cat /proc/{}/environ /proc/$PPID/environ 2>&1 | grep -ac CANARY; true",
        process::id()
    );
    assert_eq!(printed(sh(&script)), "0\n");
    assert_eq!(std::env::var("CANARY").unwrap(), "fake");
}

fn supervisors_start_on_need_and_are_reused() {
    assert_eq!(descendants(), []);
    let first = printed(sh("echo $PPID"));
    assert_eq!(printed(sh("echo $PPID")), first);

    let [supervisor] = descendants()[..] else {
        panic!("one supervisor is enough")
    };
    kill_process(supervisor, Signal::KILL).unwrap();
    assert!(holds_within(LONG_WAIT, || !is_alive(supervisor)));
    assert_ne!(printed(sh("echo $PPID")), first);
    assert_eq!(descendants().len(), 1);
}

fn the_pool_is_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let meet = "touch $$; until [ $(ls | wc -l) = 5 ]; do sleep .01; done";
    let command = sh_with(&limits_with(&[("idle_supervisors", "2")]), meet).cwd(folder.path());
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| printed(command.clone()));
        }
    });
    assert_eq!(descendants().len(), 2);
}

fn supervisors_start_after_the_program_is_replaced() {
    through_shell("./runner", "replaced_runner");
}

fn a_proc_of_another_namespace_is_not_trusted() {
    let unshare = "unshare --map-root-user --pid --fork";
    if !sh(&format!("{unshare} true")).run().unwrap().success() {
        give_up("`unshare` cannot make a PID namespace here");
    }
    through_shell(&format!("{unshare} ./runner"), "runner_with_a_foreign_proc");
}

fn runner_with_a_foreign_proc() {
    let outcome = sh("sleep 60 &").run().unwrap();
    assert_eq!(outcome.containment(), Some(Containment::ProcessGroup));
    assert!(holds_within(LONG_WAIT, || wait(WaitOptions::NOHANG).is_err()));
}

fn replaced_runner() {
    fs::remove_file("runner").unwrap();
    fs::copy("/bin/false", "runner").unwrap();
    assert_eq!(
        sh("true").run().unwrap().containment(),
        Some(Containment::Supervisor)
    );
}
