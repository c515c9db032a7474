//! What a JavaScript script's process and limits cost, and how closely the limits hold.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Bench;
use super::calls::Client;
use super::measure::{cost_of, medians, seconds, spawn_and_call_medians};
use crate::shell::{Run, cargo, command, root};

const ROWS: &str = "sleep\t/usr/bin/sleep\tGREEN\t0.2\nsh\t/bin/sh\tGREEN\t-c {script:any}\n";

const PROGRAMS: [(&str, &str); 4] = [
    (
        "calls",
        "const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2); return fib(35)",
    ),
    (
        "arrays",
        "const marks = new Uint8Array(1e7); let primes = 0;
         for (let n = 2; n < marks.length; n++) {
             if (!marks[n]) { primes++; for (let m = n * n; m < marks.length; m += n) marks[m] = 1 }
         }
         return primes",
    ),
    (
        "objects",
        "const tree = depth => depth ? {left: tree(depth - 1), right: tree(depth - 1)} : null;
         const size = node => node ? 1 + size(node.left) + size(node.right) : 0;
         let total = 0; for (let n = 0; n < 20; n++) total += size(tree(17)); return total",
    ),
    (
        "text",
        "const text = Array.from({length: 3e5}, (_, n) => `GET /items/${n * 7919 % 5003} ${n % 97}ms`).join('\\n');
         const times = new Map();
         for (const line of text.split('\\n')) {
             const [, path, ms] = line.match(/(\\S+) (\\d+)ms/);
             times.set(path, (times.get(path) ?? 0) + Number(ms));
         }
         return [...times].sort((a, b) => b[1] - a[1])[0].join()",
    ),
];

pub(super) fn costs_and_runaways(bench: &mut Bench) -> Result<()> {
    through_a_server(bench)?;
    beside_unmetered_quickjs(bench)?;
    runaways(bench)
}

fn through_a_server(bench: &mut Bench) -> Result<()> {
    let mut client = Client::connect(&mut bench.site("javascript", ROWS)?.command("serve"))?;
    let mut run = |source: &str| {
        let script = json!({"source": source, "language": "javascript"});
        client.call("run_script", script).map(drop)
    };
    let [spawn, empty] = spawn_and_call_medians(|_| run(""))?;
    println!("an empty script takes {:.2} ms", empty * 1e3);
    let [one, sixteen] = medians(7, |contender| {
        let count = [1, 16][contender];
        let calls = format!("Array.from({{length: {count}}}, () => tools.sleep())");
        seconds(|| run(&format!("await Promise.all({calls})")))
    })?;
    bench.report(
        "An empty JavaScript script / a bare spawn",
        empty / spawn,
        4.0,
    );
    bench.report(
        "16 calls of `sleep 0.2` from JavaScript / one",
        sixteen / one,
        1.3,
    );
    Ok(())
}

fn beside_unmetered_quickjs(bench: &mut Bench) -> Result<()> {
    cargo("build --locked --release --example unmetered").run()?;
    let unmetered = bench.binary.with_file_name("examples").join("unmetered");
    let site = bench.site("javascript", ROWS)?;
    let mut slowest = 0.0_f64;
    for (name, source) in PROGRAMS {
        let mut contenders = [command(&unmetered), site.command("run")];
        contenders[0].arg(source);
        contenders[1].args(["--language", "javascript", "-e", source]);
        let expected = contenders[0].read()?;
        let [theirs, ours] = medians(5, |contender| {
            seconds(|| {
                let printed = contenders[contender].read()?;
                ensure!(printed == expected, "{name} printed {printed:?}");
                Ok(())
            })
        })?;
        println!("{name}: {:.2} times {theirs:.2} s", ours / theirs);
        slowest = slowest.max(ours / theirs);
    }
    bench.report(
        "The slowest of four scripts / unmetered QuickJS",
        slowest,
        1.15,
    );
    Ok(())
}

fn runaways(bench: &mut Bench) -> Result<()> {
    let site = bench.site("javascript", ROWS)?;
    let list = fs::read_to_string(root().join("fixtures/javascript/runaways.tsv"))?;
    let (mut longest, mut largest) = (0.0_f64, 0.0_f64);
    for line in list.lines().filter(|line| !line.starts_with('#')) {
        let (_, source) = line.split_once('\t').context("a line has no tab")?;
        let mut run = site.command("run");
        run.args(["--json", "--timeout", "1s", "--max-memory", "64MiB"]);
        run.args(["--language", "javascript", "-e", source]);
        longest = longest.max(seconds(|| {
            let cost = cost_of(&mut run)?;
            ensure!(!cost.succeeded, "nothing ended {source}");
            largest = largest.max(cost.peak_bytes);
            Ok(())
        })?);
    }
    bench.report("The longest JavaScript runaway / its time", longest, 1.25);
    let limit = f64::from(64 << 20);
    bench.report(
        "The largest JavaScript runaway / its memory",
        largest / limit,
        2.0,
    );
    Ok(())
}
