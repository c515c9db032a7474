//! MCP clients for the real binary. They write the protocol by hand, so they can also break it.
#![allow(dead_code, reason = "each test binary uses its own part of this")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdin, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{PATIENCE, Project, poll};

pub(crate) const STATELESS: &str = "2026-07-28";
pub(crate) const HANDSHAKE: &str = "2025-11-25";

/// A request of the stateless revision. What `params._meta` already holds is kept.
pub(crate) fn request(id: u64, method: &str, mut params: Value) -> Value {
    for (key, usual) in [
        ("protocolVersion", json!(STATELESS)),
        ("clientCapabilities", json!({})),
    ] {
        let entry = &mut params["_meta"][format!("io.modelcontextprotocol/{key}")];
        if entry.is_null() {
            *entry = usual;
        }
    }
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn call_params(tool: &str, arguments: Value) -> Value {
    json!({"name": tool, "arguments": arguments})
}

/// The result object in the answer to a call.
#[track_caller]
pub(crate) fn outcome(answer: &Value) -> Value {
    let outcome = &answer["result"]["structuredContent"];
    assert!(outcome.is_object(), "no result in {answer}");
    assert_eq!(
        answer["result"]["isError"],
        outcome["ok"] == false,
        "{answer}"
    );
    outcome.clone()
}

#[track_caller]
pub(crate) fn tool_names(answer: &Value) -> Vec<String> {
    let tools = answer["result"]["tools"]
        .as_array()
        .unwrap_or_else(|| panic!("no list in {answer}"));
    tools
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().to_owned())
        .collect()
}

/// A server process, killed when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        poll(|| self.0.try_wait().unwrap()).expect("the server did not exit")
    }

    /// The most memory that it has had, in bytes.
    pub(crate) fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// Reads only as far as it is asked to, like a client that is busy with something else.
pub(crate) fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::sync_channel(0);
    thread::spawn(move || {
        BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    lines
}

/// `toolbound serve` and its one client.
pub(crate) struct StdioClient {
    pub(crate) process: Process,
    pub(crate) stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    last_id: u64,
}

impl StdioClient {
    pub(crate) fn start(project: &Project) -> Self {
        Self::spawn(&mut project.command(&["serve"]))
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stdin, lines) = (child.stdin.take(), lines_of(child.stdout.take().unwrap()));
        Self {
            process: Process(child),
            stdin,
            lines,
            last_id: 0,
        }
    }

    pub(crate) fn write(&mut self, line: impl ToString) {
        self.stdin
            .as_mut()
            .unwrap()
            .write_all((line.to_string() + "\n").as_bytes())
            .unwrap();
    }

    #[track_caller]
    pub(crate) fn next(&mut self) -> Value {
        self.next_within(PATIENCE)
    }

    #[track_caller]
    pub(crate) fn next_within(&mut self, time: std::time::Duration) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(time).expect("no message came")).unwrap()
    }

    /// Sends a request and returns its id.
    pub(crate) fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(request(self.last_id, method, params));
        self.last_id
    }

    /// Sends a request whose answer must be the next message.
    #[track_caller]
    pub(crate) fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let answer = self.next();
        assert_eq!(answer["id"], id, "{answer}");
        answer
    }

    /// The result object of a call.
    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        outcome(&self.ask("tools/call", call_params(tool, arguments)))
    }
}

/// `toolbound serve --http` on a free loopback port.
pub(crate) struct HttpServer {
    pub(crate) process: Process,
    pub(crate) address: String,
    pub(crate) stderr: Receiver<String>,
}

impl HttpServer {
    pub(crate) fn start(project: &Project, flags: &[&str]) -> Self {
        Self::spawn(
            project
                .command(&["serve", "--http", "127.0.0.1:0"])
                .args(flags),
        )
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stderr, process) = (lines_of(child.stderr.take().unwrap()), Process(child));
        let line = stderr.recv_timeout(PATIENCE).unwrap();
        let address = line
            .strip_prefix("listening on http://")
            .and_then(|url| url.strip_suffix("/mcp"));
        Self {
            process,
            address: address.expect(&line).to_owned(),
            stderr,
        }
    }

    /// A server that needs no token, and a client of it.
    pub(crate) fn open(project: &Project) -> (Self, HttpClient) {
        let server = Self::start(project, &["--no-auth"]);
        let client = server.anonymous();
        (server, client)
    }

    pub(crate) fn anonymous(&self) -> HttpClient {
        HttpClient::of(&self.address)
    }

    pub(crate) fn holding(&self, token: &str) -> HttpClient {
        self.anonymous()
            .with("authorization", &format!("Bearer {token}"))
    }
}

#[derive(Clone)]
pub(crate) struct HttpClient {
    address: String,
    headers: Vec<(&'static str, String)>,
}

impl HttpClient {
    pub(crate) fn of(address: &str) -> Self {
        let usual = [
            ("host", address),
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        let headers = usual.map(|(name, value)| (name, value.to_owned())).into();
        Self {
            address: address.to_owned(),
            headers,
        }
    }

    pub(crate) fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|&(other, _)| other != name);
        client.headers.push((name, value.to_owned()));
        client
    }

    /// Opens a connection and sends `bytes` as they are.
    pub(crate) fn raw(&self, bytes: &str) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(bytes.as_bytes()).map(|()| stream)
    }

    /// A request's head. HTTP/1.0 has no chunks, which keeps [`Reply`] simple.
    pub(crate) fn head(&self, target: &str, length: usize) -> String {
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        format!("{target} HTTP/1.0\r\n{headers}content-length: {length}\r\n\r\n")
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        Reply::read(self.raw(&self.head(&format!("GET {path}"), 0)).unwrap()).unwrap()
    }

    pub(crate) fn post(&self, body: &str) -> Reply {
        Reply::read(
            self.raw(&(self.head("POST /mcp", body.len()) + body))
                .unwrap(),
        )
        .unwrap()
    }

    /// Sends a request of the stateless revision, without waiting for its answer.
    pub(crate) fn send(&self, method: &str, params: Value) -> io::Result<TcpStream> {
        let mut client = self
            .with("mcp-protocol-version", STATELESS)
            .with("mcp-method", method);
        if let Some(name) = params["name"].as_str().or(params["taskId"].as_str()) {
            client = client.with("mcp-name", name);
        }
        let body = request(1, method, params).to_string();
        self.raw(&(client.head("POST /mcp", body.len()) + &body))
    }

    pub(crate) fn ask(&self, method: &str, params: Value) -> Reply {
        self.send(method, params).and_then(Reply::read).unwrap()
    }

    pub(crate) fn begin(&self, tool: &str, arguments: Value) -> TcpStream {
        self.send("tools/call", call_params(tool, arguments))
            .unwrap()
    }

    /// The result object of a call.
    #[track_caller]
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Value {
        finish(self.begin(tool, arguments))
    }

    /// The figure of one line of `/metrics`, named without the `toolbound_` prefix.
    pub(crate) fn metric(&self, name: &str) -> Option<f64> {
        let (page, prefix) = (self.get("/metrics").text(), format!("toolbound_{name} "));
        page.lines()
            .find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }

    #[track_caller]
    pub(crate) fn await_metric(&self, name: &str, figure: u32) {
        let reached = poll(|| (self.metric(name) == Some(figure.into())).then_some(()));
        assert!(
            reached.is_some(),
            "{name} is {:?}, not {figure}",
            self.metric(name)
        );
    }
}

/// The result object of a call that was [begun](HttpClient::begin).
#[track_caller]
pub(crate) fn finish(call: TcpStream) -> Value {
    outcome(&Reply::read(call).unwrap().json())
}

/// An HTTP response whose head has been read.
pub(crate) struct Reply {
    pub(crate) status: u16,
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

impl Reply {
    pub(crate) fn read(stream: TcpStream) -> io::Result<Self> {
        let mut body = BufReader::new(stream);
        let lines = body
            .by_ref()
            .lines()
            .take_while(|line| !matches!(line.as_deref(), Ok("")));
        let head: Vec<String> = lines.collect::<io::Result<_>>()?;
        let status = head
            .first()
            .and_then(|line| line.split(' ').nth(1)?.parse().ok());
        Ok(Self {
            status: status.ok_or(io::ErrorKind::UnexpectedEof)?,
            head,
            body,
        })
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head
            .iter()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The body, as far as it comes.
    pub(crate) fn text(mut self) -> String {
        let mut text = String::new();
        drop(self.body.read_to_string(&mut text));
        text
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        let text = self.text();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text:?}"))
    }

    /// The next message of an event stream, or nothing at its end.
    #[track_caller]
    pub(crate) fn event(&mut self) -> Option<Value> {
        // Comments keep a stream alive, so the socket's timeout would never end the wait.
        let look = || match self.body.by_ref().lines().next() {
            Some(line) => Some(Some(
                serde_json::from_str(line.unwrap().strip_prefix("data:")?).unwrap(),
            )),
            None => Some(None),
        };
        poll(look).expect("the stream stayed open and silent")
    }
}
