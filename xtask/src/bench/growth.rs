//! Ten times the work should cost about ten times the time, and at most ten times the memory.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Bench;
use super::calls::Client;
use super::measure::{cost_of, medians, seconds};

type Workload = (&'static str, usize, fn(usize) -> String);

const WORKLOADS: &[Workload] = &[
    ("script source", 2_000, |n| {
        (0..n)
            .map(|i| format!("fn f{i}(x) {{ return x + {i}i }}\nf{i}(1i)\n"))
            .collect()
    }),
    ("JSON", 20_000, |n| {
        format!(
            r#"import "std:json" as json
            let rows = []
            for i in range({n}i) {{ push(rows, {{"id": i, "name": "row \(i)", "tags": [1.5, nil]}}) }}
            print(len(json.decode(json.stringify(rows))))"#
        )
    }),
    ("string building by +", 400_000, |n| {
        format!(
            r#"let s = ""; for (let i = 0i; i < {n}i; i += 1i) {{ s = s + "piece" }}; print(len(s))"#
        )
    }),
    ("indexing a non-ASCII string", 300_000, |n| {
        format!(
            r#"let s = "é日" * {n}i; let k = 0i; for (let i = 0i; i < len(s); i += 1i) {{ if (s[i] == "é") {{ k += 1i }} }}; print(k)"#
        )
    }),
    ("map size", 80_000, |n| {
        format!(
            r#"let m = {{}}; for (let i = 0i; i < {n}i; i += 1i) {{ m["key \(i)"] = i }}; print(len(m))"#
        )
    }),
    ("output", 200_000, |n| {
        format!(r#"for (let i = 0i; i < {n}i; i += 1i) {{ print("line \(i)") }}"#)
    }),
    ("a 3 MB log, line by line", 3_000_000, |n| {
        format!(
            r#"import "std:strings" as strings
            import "std:collections" as collections
            let slowest = {{}}
            for line in strings.lines(tool_call("log", {{"bytes": {n}i}})["stdout"]) {{
                let words = strings.words(line)
                if (len(words) == 5i) {{ slowest[words[2i]] = math_max(collections.get(slowest, words[2i], 0i), math_parse_int(words[4i])) }}
            }}
            print(collections.slice(collections.sort_by(keys(slowest), fn(path) {{ return -slowest[path] }}), 0i, 10i))"#
        )
    }),
];

const LOG_TOOL: &str = r#"log	/usr/bin/awk	GREEN	-v n={bytes:int} 'BEGIN { for (i = 0; i < n / 45; i++) print "2026-01-01T00:00:00Z GET /api/" i % 97 " 200 " i * 7 % 9973 }'	args=quoted"#;

pub(super) fn at_ten_times_the_size(bench: &mut Bench) -> Result<()> {
    let site = bench.site("growth", LOG_TOOL)?;
    let file = site.folder.join("script.nd");
    println!("{:<30}{:>8}{:>8}", "ten times the size", "time", "memory");
    for (name, size, source) in WORKLOADS {
        let mut memory = [0.0; 2];
        let time = medians(5, |larger| {
            fs::write(&file, source(size * [1, 10][larger]))?;
            let cost = cost_of(site.command("run --json").arg(&file))?;
            ensure!(cost.succeeded, "{name} failed: {}", cost.stdout);
            memory[larger] = cost.peak_bytes;
            Ok(cost.cpu)
        })?;
        show(name, time, memory);
    }

    let mut memory = [0.0; 2];
    let time = medians(1, |larger| {
        let mut client = Client::connect(
            &mut bench
                .site("jobs", "true\t/usr/bin/true\tGREEN")?
                .command("serve"),
        )?;
        let run_job = |_| {
            let job = client.call("true", json!({"_async": true}))?;
            client
                .call("job_status", json!({"job_id": job["job_id"], "wait": true}))
                .map(drop)
        };
        let time = seconds(|| (0..[200, 2_000][larger]).try_for_each(run_job))?;
        memory[larger] = client.kib("VmHWM")?;
        Ok(time)
    })?;
    show("stored jobs", time, memory);
    Ok(())
}

fn show(name: &str, time: [f64; 2], memory: [f64; 2]) {
    println!(
        "{name:<30}{:>8.1}{:>8.1}",
        time[1] / time[0],
        memory[1] / memory[0]
    );
}
