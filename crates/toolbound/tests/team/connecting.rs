//! The URL, passwords, TLS and the schema.

use std::fs;
use std::net::TcpListener;

use crate::mcp::HttpServer;
use crate::postgres::Postgres;
use crate::scene::project;
use crate::support::Project;
use crate::team::{Team, await_readiness};

#[test]
fn processes_that_start_together_make_one_schema_and_a_newer_one_is_refused() {
    let mut database = Postgres::new(&["fsync=off"]).unwrap();
    database.start().unwrap();
    let (project, url) = (project(""), database.url());
    let start = |_| {
        project
            .command(&["call", "echo", "--store", &url])
            .spawn()
            .unwrap()
    };
    for child in Vec::from_iter((0..6).map(start)) {
        assert_eq!(project.finish(child).transcript(), "\n[exit 0]");
    }
    assert_eq!(
        database
            .sql("SELECT count(*) FROM toolbound_audit")
            .unwrap(),
        "6"
    );
    assert!(!project.state().exists());

    database
        .sql("INSERT INTO toolbound_schema VALUES (2)")
        .unwrap();
    for words in [&["serve", "--http", "0"][..], &["jobs"]] {
        let refused = project.run(&[words, &["--store", &url]].concat());
        assert!(
            refused.code == Some(1) && refused.stderr.contains("newer"),
            "{refused:?}"
        );
    }
}

#[test]
fn a_replica_that_starts_before_its_database_waits_for_it() {
    let mut team = Team::on_postgres("");
    team.database().stop();
    let (_server, client) = team.serve();
    assert_eq!(client.get("/readyz").status, 503);
    team.database().start().unwrap();
    await_readiness(&client, 200);
}

#[test]
fn a_bad_url_is_named_and_its_password_is_not() {
    let project = project("");
    let with_password = project.run(&["jobs", "--store", "postgres://ada:hunter2@localhost/x"]);
    assert!(with_password.code == Some(2) && with_password.stderr.contains("PGPASSWORD"));
    let mut mistyped = project.command(&["jobs"]);
    mistyped.env("TOOLBOUND_STORE", "postgre://ada:hunter2@localhost/x");
    let mistyped = project.feed(&mut mistyped, b"");
    assert!(mistyped.code == Some(1) && mistyped.stderr.contains("postgres://USER@HOST"));
    assert!(!(with_password.stderr + &mistyped.stderr).contains("hunter2"));
}

/// A new self-signed certificate for `localhost`, which is also written to `name`, and its key.
fn certificate(project: &Project, name: &str) -> [Vec<u8>; 2] {
    let mut openssl = project.program("openssl");
    openssl.args("req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -keyout key".split(' '));
    openssl.args(["-addext", "subjectAltName=DNS:localhost", "-out", name]);
    assert_eq!(project.feed(&mut openssl, b"").code, Some(0));
    [name, "key"].map(|file| fs::read(project.workspace().join(file)).unwrap())
}

#[test]
fn tls_and_a_password_are_checked() {
    let project = project("");
    certificate(&project, "other.pem");
    let [own, key] = certificate(&project, "own.pem");
    // Another test may take the port before the server has it.
    let start = |_| {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let settings = [
            "ssl=on",
            "listen_addresses=127.0.0.1",
            &format!("port={port}"),
        ];
        let mut database = Postgres::new(&settings).unwrap();
        let rules = b"local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
        for (name, content) in [
            ("server.crt", &own[..]),
            ("server.key", &key),
            ("pg_hba.conf", rules),
        ] {
            database.write(name, content).unwrap();
        }
        database.start().ok().map(|()| (database, port))
    };
    let (database, port) = (0..3).find_map(start).unwrap();
    database
        .sql("CREATE ROLE ada LOGIN PASSWORD 'p@ss/word'; GRANT CREATE ON SCHEMA public TO ada")
        .unwrap();

    let attempt = |host: &str, query: &str, password: &str| {
        let url = format!("postgres://ada@{host}:{port}/postgres?{query}");
        let mut command = project.command(&["audit", "--store", &url]);
        project.feed(command.env("PGPASSWORD", password), b"")
    };
    for query in [
        "",
        "sslmode=require",
        "sslmode=verify-full&sslrootcert=own.pem",
    ] {
        let accepted = attempt("localhost", query, "p@ss/word");
        assert_eq!(accepted.code, Some(0), "{query}: {accepted:?}");
    }
    for (host, query, password, cause) in [
        ("localhost", "", "wrong", "password"),
        ("localhost", "sslmode=disable", "p@ss/word", "no encryption"),
        (
            "localhost",
            "sslmode=verify-full&sslrootcert=other.pem",
            "p@ss/word",
            "certificate",
        ),
        (
            "localhost",
            "sslmode=verify-full",
            "p@ss/word",
            "certificate",
        ),
        (
            "127.0.0.1",
            "sslmode=verify-full&sslrootcert=own.pem",
            "p@ss/word",
            "certificate",
        ),
    ] {
        let refused = attempt(host, query, password);
        assert!(
            refused.code == Some(1) && refused.stderr.contains(cause),
            "{query}: {refused:?}"
        );
    }

    // A tool does not inherit the password.
    let url = format!("postgres://ada:p%40ss%2Fword@localhost:{port}/postgres");
    let mut serve = project.command(&["serve", "--http", "0", "--no-auth"]);
    let server = HttpServer::spawn(serve.env("TOOLBOUND_STORE", url).env("PGPASSWORD", "word"));
    let variables = server.anonymous().call("sh", crate::scene::shell("env"));
    assert_eq!(variables["ok"], true);
    assert!(!variables.to_string().contains("word"));
}
