//! A worker can compute and use its socket, and nothing else.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::{fs, thread};

use rustix::net::{self, RecvFlags, SendFlags};
use rustix::process::{getpid, test_kill_process};
use toolbound_exec::internal::{Work, Worker, WorkerKind, WorkerRoom};
use toolbound_exec::{ErrorKind, Limits};

use crate::Cases;

pub(crate) const CASES: Cases = cases![a_worker_can_reach_nothing_but_its_socket];
pub(crate) const NO_SECCOMP_CASES: Cases = cases![a_worker_that_cannot_be_confined_runs_nothing];

const ROOM: WorkerRoom = WorkerRoom {
    heap: 16 << 20,
    stack: 1 << 20,
};

/// What every worker of these tests does: it reports which of these things work.
fn work() -> Work {
    let supervisor = getpid();
    Box::new(move |socket, _| {
        let attempts = [
            ("allocate", Vec::<u8>::new().try_reserve(8 << 20).is_ok()),
            ("hoard", Vec::<u8>::new().try_reserve(64 << 20).is_ok()),
            ("read", fs::File::open("/dev/null").is_ok()),
            ("look", fs::metadata("/").is_ok()),
            ("listen", TcpListener::bind("127.0.0.1:0").is_ok()),
            ("udp", UdpSocket::bind("127.0.0.1:0").is_ok()),
            ("pair", UnixStream::pair().is_ok()),
            ("spawn", Command::new("/bin/true").status().is_ok()),
            ("thread", thread::Builder::new().spawn(|| ()).is_ok()),
            ("signal", test_kill_process(supervisor).is_ok()),
            (
                "answer",
                net::send(std::io::stdin(), b"", SendFlags::empty()).is_ok(),
            ),
        ];
        let worked = attempts.iter().filter(|(_, worked)| *worked);
        let names: Vec<_> = worked.map(|(name, _)| *name).collect();
        net::send(socket, names.join(" ").as_bytes(), SendFlags::empty()).unwrap();
    })
}

inventory::submit!(WorkerKind { prepare: work });

fn report(socket: &OwnedFd) -> String {
    let mut packet = [0; 200];
    let (length, _) = net::recv(socket, &mut packet, RecvFlags::empty()).unwrap();
    String::from_utf8_lossy(&packet[..length]).into_owned()
}

fn a_worker_can_reach_nothing_but_its_socket() {
    let (worker, socket) = Worker::start(ROOM, &Limits::default()).unwrap();
    assert_eq!(report(&socket), "allocate");
    assert!(worker.end().unwrap().is_some());
}

fn a_worker_that_cannot_be_confined_runs_nothing() {
    let (worker, socket) = Worker::start(ROOM, &Limits::default()).unwrap();
    assert_eq!(report(&socket), "");
    let error = worker.end().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SandboxUnavailable);
    assert!(error.to_string().contains("seccomp"), "{error}");
}
