//! A caller's private loopback, and the ports on which a person can reach it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::machine::{Machine, assert_note, denied, printed, project};
use crate::mcp::{HttpServer, StdioClient, call_params, outcome};
use crate::scene::{about, issue, shell};
use crate::stand_ins::{LOCAL, Server};
use crate::support::{PATIENCE, Project, poll};

/// A port that is free on the machine, and that the kernel gives to nobody by chance. Each test
/// searches from a start of its own.
fn free_port(start: u16) -> u16 {
    let first = start + (std::process::id() % 500) as u16;
    (first..first + 500)
        .find(|&port| TcpListener::bind((LOCAL, port)).is_ok())
        .unwrap()
}

/// A command that serves the file `page` until it is killed.
fn dev_server(project: &Project, port: u16) -> String {
    project.write("page", "hello\n");
    format!("/usr/bin/python3 -m http.server --bind {LOCAL} {port} 2>/dev/null")
}

fn await_page(port: u16) -> String {
    format!("until curl -fs localhost:{port}/page; do sleep 0.05; done")
}

fn start_job(client: &mut StdioClient, tool: &str, script: &str) -> Value {
    about(&client.call(tool, shell(script)))
}

fn is_open(port: u16) -> bool {
    TcpStream::connect((LOCAL, port)).is_ok()
}

#[test]
fn a_dev_server_answers_its_own_caller_but_not_another_token() {
    let port = free_port(21_000);
    let rows = [
        ("job", "net=private lane=job"),
        ("sh", "net=private"),
        ("named", "net=private,pkg.test"),
    ];
    for machine in [Machine::Root, Machine::User] {
        let project = project(&rows, "");
        let tokens = [(); 2].map(|()| issue(&project, "job,sh,named", "1h"));
        let server =
            HttpServer::spawn(&mut machine.command(&project, &["serve", "--http", "127.0.0.1:0"]));
        let [owner, stranger] = tokens.map(|token| server.holding(&token));
        about(&owner.call("job", shell(&dev_server(&project, port))));

        let result = owner.call("sh", shell(&await_page(port)));
        assert_eq!(result["output"], "hello\n", "{result}");
        assert_eq!(denied(&result), [""; 0]);
        let fetch = shell(&format!("curl -fsS localhost:{port}/page"));
        // 7 is curl's code for a refused connection.
        let result = stranger.call("sh", fetch.clone());
        assert_eq!(result["exit_code"], 7);
        assert!(result["notes"].is_null(), "{result}");
        assert_eq!(owner.call("named", fetch)["exit_code"], 7);
        assert!(!is_open(port));
    }
}

#[test]
fn a_test_starts_its_own_server_and_cannot_reach_the_machines() {
    let machines = Server::saying(LOCAL, "the machine's\n");
    let project = project(&[("private", "net=private"), ("named", "net=pkg.test")], "");
    let mut client = Machine::User.serve(&project);
    let port = machines.port;
    for tool in ["private", "named"] {
        let result = client.call(
            tool,
            shell(&format!(
                "curl -fs absent.test || curl -fs localhost:{port}"
            )),
        );
        let expected = [
            "absent.test net=absent.test".to_owned(),
            format!("{LOCAL}:{port} net=localhost:{port}"),
        ];
        assert_eq!(denied(&result), expected, "{result}");

        let own = format!(
            "{} >/dev/null & {}",
            dev_server(&project, port),
            await_page(port)
        );
        assert_eq!(printed(&mut client, tool, &own), "hello\n");
    }
    assert_eq!(machines.log(), [""; 0]);
}

#[test]
fn a_listen_port_is_open_on_the_machine_only_while_its_own_call_listens() {
    let (listed, of_another_call, unlisted) =
        (free_port(22_000), free_port(23_000), free_port(24_000));
    let options = format!("listen={listed},{of_another_call} lane=job");
    let project = project(
        &[
            ("dev", &options),
            ("job", "net=private lane=job"),
            ("sh", "net=private"),
        ],
        "",
    );
    let mut client = Machine::User.serve(&project);
    let script = format!(
        "await() {{ until [ -e $1 ]; do sleep 0.05; done; }}
         {} & await start; {} & await stop; kill $!; sleep 600",
        dev_server(&project, unlisted),
        dev_server(&project, listed),
    );
    let job = start_job(&mut client, "dev", &script);
    start_job(&mut client, "job", &dev_server(&project, of_another_call));
    for port in [unlisted, of_another_call] {
        printed(&mut client, "sh", &await_page(port));
    }
    assert!(!is_open(listed));

    project.write("start", "");
    let mut socket = poll(|| TcpStream::connect((LOCAL, listed)).ok()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.ends_with("\r\n\r\nhello\n"), "{answer}");
    assert!(!is_open(unlisted) && !is_open(of_another_call));

    project.write("stop", "");
    assert!(poll(|| (!is_open(listed)).then_some(())).is_some());
    assert_eq!(client.call("job_cancel", job)["status"], "cancelled");

    let job = start_job(&mut client, "dev", &dev_server(&project, listed));
    assert!(poll(|| is_open(listed).then_some(())).is_some());
    assert_eq!(client.call("job_cancel", job)["status"], "cancelled");
    assert!(poll(|| (!is_open(listed)).then_some(())).is_some());
}

#[test]
fn a_listen_port_that_is_taken_on_the_machine_gets_a_note() {
    let (taken, free) = (Server::saying(LOCAL, "").port, free_port(25_000));
    let project = project(&[("dev", &format!("listen={taken},{free}"))], "");
    let mut client = Machine::User.serve(&project);
    // The second port opens in the same look as the first fails, or in a later one.
    let script = format!(
        "{} & {}; {} & until [ -e stop ]; do sleep 0.05; done",
        dev_server(&project, taken),
        await_page(taken),
        dev_server(&project, free),
    );
    client.send("tools/call", call_params("dev", shell(&script)));
    assert!(poll(|| is_open(free).then_some(())).is_some());
    project.write("stop", "");
    let result = outcome(&client.next());
    assert_note(
        &result,
        &format!("port {taken} could not be opened on the machine's loopback"),
    );
}

#[test]
fn without_namespaces_a_private_loopback_is_no_network_and_the_result_says_why() {
    let machines = Server::saying(LOCAL, "the machine's\n");
    let project = project(&[("private", "net=private"), ("dev", "listen=3000")], "");
    let mut client = Machine::NoNamespaces.serve(&project);
    for tool in ["private", "dev"] {
        let result = client.call(tool, shell(&format!("curl -fs {LOCAL}:{}", machines.port)));
        assert_eq!(result["ok"], false);
        assert_note(
            &result,
            "give the tool no network, since this machine gives the sandbox no network namespace",
        );
    }
    assert_eq!(machines.log(), [""; 0]);
}
