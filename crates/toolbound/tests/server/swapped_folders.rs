//! A row's folder that another program keeps swapping for a link while calls are prepared.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::mask_guarantees::with_and_without_namespaces;
use crate::mcp::StdioClient;
use crate::scene::shell;
use crate::support::Project;

#[test]
fn a_link_that_is_swapped_in_grants_nothing_outside() {
    with_and_without_namespaces(|| {
        call_while_swapping("read=out");
        call_while_swapping("write=out");
    });
}

fn call_while_swapping(option: &str) {
    let row = format!("sh | /bin/sh | GREEN | -c {{script:any}} | sandbox=on {option}");
    let project = Project::allowing(&row);
    project.write("out/file", "public\n");
    project.write("../outside/file", "private\n");
    let [folder, link] = ["out", "link"].map(|name| project.workspace().join(name));
    symlink("../outside", &link).unwrap();
    let mut client = StdioClient::start(&project);
    let mut call = || client.call("sh", shell("cat out/file ../outside/file; : > out/new"));
    let first = call();
    assert!(first.to_string().contains("public"), "{first}");

    let is_done = AtomicBool::new(false);
    let mut answers = String::new();
    thread::scope(|threads| {
        threads.spawn(|| {
            for _ in (0..1_000_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        for _ in 0..100 {
            answers += &call().to_string();
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert!(!answers.contains("private\\n"), "{option}");
    let outside = fs::read_dir(project.root().join("outside")).unwrap();
    assert_eq!(outside.count(), 1, "{option}");
}
