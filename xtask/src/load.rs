//! `cargo xtask load`: many HTTP clients at once. Each request must get its own answer, once.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::server::{self, Setup};
use crate::shell::root;

/// One token may hold only a share of the server, so the clients are spread over a few.
const TOKENS: usize = 4;

/// Well past the edge window, within which the server promises an answer.
const PATIENCE: Duration = Duration::from_secs(60);

/// How far the peak may rise after the warm-up. The allocator settles by a few percent; over a
/// minute at a thousand calls a second, a leak of 200 bytes a call is well past this.
const MEMORY_SLACK_PERCENT: u64 = 10;

/// Each has new connections. The first half of them warm the server up.
const ROUNDS: u32 = 8;

struct Plan<'a> {
    clients: usize,
    seconds: u64,
    profile: &'a str,
}

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let mut plan = Plan {
        clients: 256,
        seconds: 60,
        profile: "release",
    };
    for pair in arguments.chunks(2) {
        let number = pair
            .get(1)
            .and_then(|text| text.parse::<u16>().ok())
            .filter(|&number| number > 0);
        match (pair[0].as_str(), number) {
            ("--clients", Some(clients)) => plan.clients = clients.into(),
            ("--seconds", Some(seconds)) => plan.seconds = seconds.into(),
            ("--profile", _) if pair.len() == 2 => plan.profile = &pair[1],
            _ => bail!(
                "cannot use {:?}; give `--clients N` or `--seconds N` with N above 0, or `--profile NAME`",
                pair.join(" ")
            ),
        }
    }
    measure(&plan)
}

/// For CI, which has no release build.
pub(crate) fn short() -> Result<()> {
    measure(&Plan {
        clients: 256,
        seconds: 12,
        profile: "dev",
    })
}

fn measure(plan: &Plan<'_>) -> Result<()> {
    let setup = Setup::new(
        "load",
        &server::build(plan.profile)?,
        &root().join("fixtures/clients"),
    )?;
    let tokens = (0..TOKENS)
        .map(|_| setup.token("true"))
        .collect::<Result<Vec<_>>>()?;
    let server = setup.serve(&[])?;
    let address = server.address();

    let (began, mut tallies) = (Instant::now(), Vec::new());
    let round = |_| {
        let end = Instant::now() + Duration::from_secs(plan.seconds) / ROUNDS;
        thread::scope(|scope| {
            let start = |token| scope.spawn(move || call_until(end, address, token));
            let tokens = tokens.iter().map(String::as_str).cycle().take(plan.clients);
            for client in tokens.map(start).collect::<Vec<_>>() {
                tallies.push(client.join().map_err(|_| anyhow!("a client panicked"))??);
            }
            server::memory_kib(&server.process, "VmHWM")
        })
    };
    let peaks = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    let took = began.elapsed();

    let busy: usize = tallies.iter().map(|tally| tally.busy).sum();
    let mut waits: Vec<_> = tallies.into_iter().flat_map(|tally| tally.waits).collect();
    ensure!(!waits.is_empty(), "no call ran");
    waits.sort_unstable();
    let percentile = |percent: usize| waits[(waits.len() - 1) * percent / 100];
    println!(
        "{} clients for {}s, {} build",
        plan.clients, plan.seconds, plan.profile
    );
    println!("answers      {} ran, {busy} busy", waits.len());
    println!(
        "calls/s      {:.0}",
        waits.len() as f64 / took.as_secs_f64()
    );
    println!(
        "latency      p50 {:.2?}, p99 {:.2?}",
        percentile(50),
        percentile(99)
    );
    println!("peak memory  {peaks:?} KiB, after each round");

    let (counted, answered) = (calls_counted(address, &tokens[0])?, waits.len() + busy);
    ensure!(
        counted == answered,
        "the server counted {counted} calls, and the clients {answered}"
    );
    ensure!(!keeps_growing(&peaks), "the server's memory kept growing");
    Ok(())
}

/// A leak raises the peak in every round. A burst that needs more threads raises it once, and on a
/// busy machine that can come late, so the largest rise is left out.
fn keeps_growing(peaks: &[u64]) -> bool {
    let warm = &peaks[peaks.len() / 2 - 1..];
    let mut rises: Vec<u64> = warm
        .windows(2)
        .map(|pair| pair[1].saturating_sub(pair[0]))
        .collect();
    rises.sort_unstable();
    rises.pop();
    rises.iter().sum::<u64>() > warm[0] * MEMORY_SLACK_PERCENT / 100
}

#[derive(Default)]
struct Tally {
    waits: Vec<Duration>,
    busy: usize,
}

/// Calls `true` again and again on one connection.
fn call_until(end: Instant, address: &str, token: &str) -> Result<Tally> {
    let (mut connection, mut tally) = (Connection::open(address, token)?, Tally::default());
    while Instant::now() < end {
        let sent = Instant::now();
        let outcome = connection.call("true", json!({}))?;
        match outcome["status"].as_str() {
            _ if outcome["ok"] == true => tally.waits.push(sent.elapsed()),
            Some("busy") => tally.busy += 1,
            _ => bail!("a call failed: {outcome}"),
        }
    }
    Ok(tally)
}

fn calls_counted(address: &str, token: &str) -> Result<usize> {
    let page = Connection::open(address, token)?.exchange("GET /metrics", "", "")?;
    let totals = page
        .lines()
        .filter(|line| line.starts_with("toolbound_calls_total{"));
    totals
        .map(|line| {
            Ok(line
                .rsplit(' ')
                .next()
                .unwrap_or_default()
                .parse::<usize>()?)
        })
        .sum()
}

pub(crate) struct Connection<'a> {
    calls: u64,
    stream: BufReader<TcpStream>,
    token: &'a str,
}

impl<'a> Connection<'a> {
    pub(crate) fn open(address: &str, token: &'a str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            calls: 0,
            stream: BufReader::new(stream),
            token,
        })
    }

    /// The result of a call. A second answer to an earlier one would show as a wrong id.
    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        const VERSION: &str = "2026-07-28";
        let headers = format!(
            "content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: {VERSION}\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n"
        );
        let meta = json!({"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}});
        self.calls += 1;
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let request =
            json!({"jsonrpc": "2.0", "id": self.calls, "method": "tools/call", "params": params});
        let answer = self.exchange("POST /mcp", &headers, &request.to_string())?;
        let mut answer: Value = serde_json::from_str(&answer)?;
        let result = answer["result"]["structuredContent"].take();
        ensure!(
            answer["id"] == self.calls && result.is_object(),
            "{request} got {answer}"
        );
        Ok(result)
    }

    /// The body of the response, which must be a 200 of known length.
    fn exchange(&mut self, target: &str, headers: &str, body: &str) -> Result<String> {
        let (token, length) = (self.token, body.len());
        let request = format!(
            "{target} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\
             {headers}content-length: {length}\r\n\r\n{body}"
        );
        self.stream.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(
                self.stream.read_line(&mut head)? > 0,
                "a request got no answer"
            );
        }
        ensure!(head.starts_with("HTTP/1.1 200"), "a request got {head}");
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut answer = vec![0; length.context("an answer has no length")?.parse()?];
        self.stream.read_exact(&mut answer)?;
        Ok(String::from_utf8(answer)?)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_late_rise_is_no_leak() {
        assert!(!super::keeps_growing(&[
            90, 99, 100, 100, 115, 116, 117, 117
        ]));
        assert!(super::keeps_growing(&[88, 92, 96, 100, 104, 108, 112, 116]));
    }
}
