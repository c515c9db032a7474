//! What it costs to hold a tool to its bounds, and how closely they hold.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Bench;
use super::calls::Client;
use super::measure::{cpu_seconds, seconds};

const BOUND_MIB: f64 = 512.0;
const ALLOWED_OVERSHOOT_MIB: f64 = 256.0;

/// `dd` fills its buffer as fast as the kernel gives it pages, and wants no more than 2 GiB.
const ALLOCATOR: &str = "sleep 0.5; exec dd if=/dev/zero of=/dev/null bs=2000M count=1";

pub(super) fn cost_and_overshoot(bench: &mut Bench) -> Result<()> {
    let row = "/bin/sh\tGREEN\t-c {script:text}";
    let rows = format!("sh\t{row}\nbounded\t{row}\tmax_tool_memory={BOUND_MIB}MiB\n");
    let mut client = Client::connect(&mut bench.site("bounds", &rows)?.command("serve"))?;

    // The server reuses its one supervisor, which is each shell's parent.
    let parent = client.call("sh", json!({"script": "printf $PPID"}))?;
    let supervisor: u32 = parent["output"].as_str().context("no output")?.parse()?;
    let mut worst_share: f64 = 0.0;
    for sleepers in [1, 100] {
        let script = format!("{} wait", "sleep 10 & ".repeat(sleepers));
        let before = cpu_seconds(supervisor)?;
        let time = seconds(|| client.call("sh", json!({"script": script})).map(drop))?;
        let share = (cpu_seconds(supervisor)? - before) / time;
        println!("{sleepers} running: {:.2}% of a core", share * 100.0);
        worst_share = worst_share.max(share);
    }
    bench.report("A running tool's supervisor / one core", worst_share, 0.01);

    let mut worst_peak: f64 = 0.0;
    for _ in 0..9 {
        let result = client.call_to_any_end("bounded", json!({"script": ALLOCATOR}))?;
        ensure!(result["status"] == "over_limit", "not ended: {result}");
        let peak = result["usage"]["peak_memory"].as_f64();
        worst_peak = worst_peak.max(peak.context("no usage")? / f64::from(1 << 20));
    }
    let overshoot = worst_peak - BOUND_MIB;
    println!("the worst overshoot was {overshoot:.0} MiB");
    let work = "A fast allocator's overshoot / 256 MiB";
    bench.report(work, overshoot / ALLOWED_OVERSHOOT_MIB, 1.0);
    Ok(())
}
