//! Draining a flood into the window, beside `tail`, which neither decodes nor cleans it.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Bench;
use super::calls::Client;
use super::measure::{Cost, cost_of, medians, spawn};
use crate::shell::command;

const FLOODS: [(&str, &str, f64); 3] = [
    (
        "ASCII lines",
        "   Compiling serde_derive v1.0.228 (/home/build/vendor/serde_derive)\n",
        1.3,
    ),
    (
        "dense UTF-8",
        "警告：変数は使われていません。Ошибка: файл не найден 🚀 résumé naïve\n",
        2.0,
    ),
    (
        "colour codes",
        "\x1b[1m\x1b[32m   Compiling\x1b[0m serde_derive v1.0.228 (/home/build/vendor/serde_derive)\n",
        2.0,
    ),
];

pub(super) fn beside_tail(bench: &mut Bench) -> Result<()> {
    files_through_the_command(bench)?;
    yes_through_the_server(bench)
}

/// `cat` writes large blocks, so this measures decoding and cleaning.
fn files_through_the_command(bench: &mut Bench) -> Result<()> {
    const FILE_BYTES: usize = 16 << 20;
    let site = bench.site("drain", "cat\t/bin/cat\tGREEN\n")?;
    let file = site.folder.join("flood");
    let copies = vec![&file; (2 << 30) / FILE_BYTES];
    for (name, line, target) in FLOODS {
        let block = line.repeat(1_024);
        let mut writer = File::create(&file)?;
        for _ in 0..FILE_BYTES.div_ceil(block.len()) {
            writer.write_all(block.as_bytes())?;
        }
        let [tail, ours] = medians(3, |contender| {
            let cost = if contender == 0 {
                cost_of_tail(command("cat").args(&copies))?
            } else {
                cost_of(site.command("call cat --json --").args(&copies))?
            };
            ensure!(
                cost.succeeded && cost.stdout.len() >= 50_000,
                "the flood was not drained"
            );
            Ok(cost.cpu)
        })?;
        println!("{name}: tail {tail:.2} s, Toolbound {ours:.2} s");
        bench.report(
            &format!("Draining 2 GiB of {name} / tail"),
            ours / tail,
            target,
        );
    }
    Ok(())
}

/// `yes` and `head` write a few kilobytes at a time, so this measures the cost of being woken.
fn yes_through_the_server(bench: &mut Bench) -> Result<()> {
    const BYTES: u64 = 1 << 30;
    let script = format!("yes | head -c {BYTES}");
    let site = bench.site("drain-yes", "sh\t/bin/sh\tGREEN\t-c {script:text}\n")?;
    let [tail, ours] = medians(5, |contender| {
        if contender == 0 {
            let cost = cost_of_tail(command("sh").args(["-c", &script]))?;
            ensure!(cost.stdout.len() == 50_000, "tail did not drain the flood");
            return Ok(cost.cpu);
        }
        let mut client = Client::connect(&mut site.command("serve"))?;
        let result = client.call("sh", json!({"script": script}))?;
        ensure!(
            result["total_chars"] == BYTES,
            "the server did not drain the flood"
        );
        cpu_seconds(client.server_id())
    })?;
    println!("yes: tail {tail:.2} s, the server {ours:.2} s");
    bench.report("The server draining 1 GiB of yes / tail", ours / tail, 1.2);
    Ok(())
}

fn cost_of_tail(producer: &mut Command) -> Result<Cost> {
    let mut producer = spawn(producer)?;
    let flood = producer.stdout.take().context("no stdout")?;
    let cost = cost_of(command("tail").args(["-c", "50000"]).stdin(flood));
    producer.wait()?;
    cost
}

/// The processor time of all the threads that a process has had, and of none of its children.
fn cpu_seconds(process: u32) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("no name in `stat`")?;
    let mut ticks = 0.0;
    // The time in user mode, and then that in the kernel.
    for field in after_name.split_whitespace().skip(11).take(2) {
        ticks += field.parse::<f64>()?;
    }
    Ok(ticks / TICKS_PER_SECOND)
}
