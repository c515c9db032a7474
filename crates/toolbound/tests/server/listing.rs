//! Listing many rows, or a large pinned program, delays nobody else.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::mcp::{HttpServer, Process, tool_names};
use crate::scene::*;
use crate::support::Project;

/// Each row's description holds `word`.
fn project_with_rows(count: usize, word: &str) -> Project {
    let mut rows = String::new();
    for number in 0..count {
        rows += &format!("tool_{number} | /bin/echo | GREEN | {word} | lane=job\n");
    }
    let project = project("body_timeout = '10m'\nmax_allowlist_size = '16MiB'");
    project.allow(&rows);
    project
}

/// The first figure on the line of `file`, in the server's folder of `/proc`, that starts with `label`.
fn figure(server: &Process, file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{}/{file}", server.0.id())).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(label));
    let mut figures = line.unwrap().split_whitespace();
    figures.next().unwrap().parse().unwrap()
}

/// The processor time of the main thread, which answers `/healthz`.
fn reactor_time(server: &Process) -> Duration {
    Duration::from_nanos(figure(server, "schedstat", ""))
}

#[test]
fn ten_clients_list_many_rows_while_the_health_check_stays_prompt() {
    let project = project_with_rows(20_000, "word");
    let (server, client) = HttpServer::open(&project);
    let list = || client.ask("tools/list", json!({}));
    thread::scope(|scope| {
        let listers: Vec<_> = (0..10).map(|_| scope.spawn(|| list().text())).collect();
        while !listers.iter().all(|lister| lister.is_finished()) {
            let asked = Instant::now();
            assert_eq!(client.get("/healthz").status, 200);
            assert!(asked.elapsed() < Duration::from_secs(2));
            thread::sleep(Duration::from_millis(50));
        }
    });

    // Unlike the wait, the reactor's own work does not depend on the machine's load.
    let before = reactor_time(&server.process);
    let listed = list().json();
    let spent = reactor_time(&server.process) - before;
    assert_eq!(tool_names(&listed).len(), 20_004);
    assert!(
        spent > Duration::ZERO && spent < Duration::from_millis(50),
        "{spent:?}"
    );
}

#[test]
fn unread_lists_are_held_once_and_counted() {
    // The list is longer than the 4 MiB that the kernel's buffers take.
    let project = project_with_rows(1000, &"x".repeat(6000));
    let (server, client) = HttpServer::open(&project);
    let size = client.ask("tools/list", json!({})).text().len();
    let before = server.process.peak_memory();
    let unread: Vec<_> = (0..20)
        .map(|_| client.ask("tools/list", json!({})))
        .collect();
    assert!(server.process.peak_memory() < before + 6 * size);
    let counted = client.metric("request_memory_bytes").unwrap() as usize;
    assert_eq!((counted + size / 2) / size, 1, "{counted} for {size}");
    drop(unread);
    client.await_metric("request_memory_bytes", 0);
}

#[test]
fn a_pinned_program_is_not_hashed_anew_for_each_listing() {
    let project = project("");
    let mut rows = String::new();
    // One can be hashed in the time, and is found to have changed. The other cannot.
    for (name, size) in [("small", 200_000), ("large", 1_u64 << 34)] {
        let path = project.root().join(name);
        let program = File::create(&path).unwrap();
        program.set_len(size).unwrap();
        program
            .set_permissions(Permissions::from_mode(0o755))
            .unwrap();
        let digest = "0".repeat(64);
        rows += &format!(
            "{name} | {} | GREEN | -x | sha256={digest}\n",
            path.display()
        );
    }
    project.allow(&rows);
    project.configure("[limits]\nlisting_hash_time = '1s'\nmax_hashed_program_size = '16GiB'\n");
    // What is learnt of a file is kept only once its time stamp is sure to change with it.
    thread::sleep(Duration::from_millis(2100));

    let (server, client) = HttpServer::open(&project);
    let list = || tool_names(&client.ask("tools/list", json!({})).json());
    assert_eq!(list()[..2], ["large", "run_script"]);
    list();
    let before = figure(&server.process, "io", "rchar:");
    for _ in 0..3 {
        assert_eq!(list()[..2], ["large", "run_script"]);
    }
    let read = figure(&server.process, "io", "rchar:") - before;
    assert!(read < 100_000, "it read {read} bytes");
}
