//! The bounds on a call's connections, and that the relay loses nothing within them.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use crate::machine::{BOTH_WAYS, Machine, assert_note, printed, project};
use crate::scene::shell;
use crate::stand_ins::{LOCAL, Server};
use crate::support::{Project, poll};

/// Opens a connection to the echoing server, and checks that it answers.
const OPEN: &str = "open() { exec {fd}<>/dev/tcp/127.0.0.1/$PORT && echo hi >&$fd && read -u$fd; }";

fn reaching(server: &Server, limits: &str) -> Project {
    let options = format!("net=localhost:{0} env=PORT={0}", server.port);
    project(&[("sh", &options)], limits)
}

#[test]
fn one_connection_too_many_is_reset() {
    let server = Server::echoing(LOCAL);
    for key in ["max_tool_connections", "max_total_tool_connections"] {
        let project = reaching(&server, &format!("{key} = 3"));
        let script = format!("{OPEN}; for n in 1 2 3 4; do open 2>/dev/null && echo $n; done");
        let result = Machine::User.serve(&project).call("sh", shell(&script));
        assert_eq!(result["output"], "1\n2\n3\n", "{result}");
        assert_note(&result, &format!("raise `{key}`"));
    }
}

#[test]
fn an_idle_connection_is_reset() {
    let server = Server::echoing(LOCAL);
    let project = reaching(&server, "tool_connection_idle_timeout = \"200ms\"");
    let script = "cat < /dev/tcp/127.0.0.1/$PORT";
    let result = Machine::User.serve(&project).call("sh", shell(script));
    assert_eq!(result["ok"], false, "{result}");
    assert_note(&result, "raise `tool_connection_idle_timeout`");
}

#[test]
fn a_connection_ends_with_its_call() {
    // It goes on writing after the program's end of input, until its socket is closed.
    let server = Server::start(LOCAL, |mut socket, log| {
        socket.write_all(b"hi\n")?;
        io::copy(&mut socket, &mut io::sink()).ok();
        if poll(|| socket.write_all(b".").err()).is_some() {
            log.add("closed");
        }
        Ok(())
    });
    let project = reaching(&server, "");
    for (count, machine) in (1..).zip(BOTH_WAYS) {
        let mut client = machine.serve(&project);
        printed(&mut client, "sh", &format!("{OPEN}; open; sleep 600 &"));
        assert!(poll(|| (server.log().len() == count).then_some(())).is_some());
    }
}

#[test]
fn what_a_program_sent_before_it_exited_reaches_a_slow_host() {
    let server = Server::start(LOCAL, |mut socket, log| {
        rustix::net::sockopt::set_socket_recv_buffer_size(socket, 1 << 16)?;
        thread::sleep(Duration::from_secs(2));
        log.add(io::copy(&mut socket, &mut io::sink())?.to_string());
        Ok(())
    });
    // It sends as much as the sockets on the way can hold, and exits at once.
    let script = "/usr/bin/python3 -c 'import os, socket
peer = socket.create_connection((\"127.0.0.1\", int(os.environ[\"PORT\"]))); peer.settimeout(0.2)
sent = 0
try:
    for _ in range(1024): sent += peer.send(bytes(1 << 16))
finally: print(sent, flush=True); os._exit(0)'";
    let project = reaching(&server, "");
    let sent = printed(&mut Machine::User.serve(&project), "sh", script);
    assert_eq!(poll(|| server.log().pop()).unwrap(), sent.trim());

    let project = reaching(&server, "tool_connection_flush_timeout = \"100ms\"");
    let result = Machine::User.serve(&project).call("sh", shell(script));
    assert_note(&result, "raise `tool_connection_flush_timeout`");
}

#[test]
fn a_long_stream_arrives_whole_both_ways_and_after_one_side_has_ended() {
    let server = Server::echoing(LOCAL);
    let project = reaching(&server, "tool_connection_buffer = \"8KiB\"");
    project.write(
        "both_ways.py",
        r#"
import os, random, socket, threading

sent = random.Random(1).randbytes(12 << 20)
peer = socket.create_connection(("127.0.0.1", int(os.environ["PORT"])))

def send() -> None:
    peer.sendall(sent)
    peer.shutdown(socket.SHUT_WR)

threading.Thread(target=send).start()
print(peer.makefile("rb").read() == sent)
"#,
    );
    for machine in BOTH_WAYS {
        let mut client = machine.serve(&project);
        assert_eq!(
            printed(&mut client, "sh", "/usr/bin/python3 both_ways.py"),
            "True\n"
        );
    }
}
