//! The VM beside Lua, LuaJIT's interpreter and CPython.

use std::fs;

use anyhow::{Result, ensure};

use super::Bench;
use super::measure::{cost_of, medians, seconds, spawn};
use crate::shell::{command, source_files};

/// The programs that the targets are set for. The rest show whether the gains carry over.
const HEADLINE: [&str; 8] = [
    "binary-trees",
    "closures",
    "fib",
    "log-report",
    "loop",
    "nbody",
    "sieve",
    "word-count",
];

pub(super) fn programs(bench: &mut Bench) -> Result<()> {
    let site = bench.site("scripts", "")?;
    let (mut headline, mut others) = (Vec::new(), Vec::new());
    println!(
        "{:<14}{:>8}{:>11}{:>9}{:>9}",
        "CPU time", "Lua, s", "Toolbound", "LuaJIT", "CPython"
    );
    for file in source_files("nd")? {
        let Some(stem) = file.strip_suffix(".nd") else {
            continue;
        };
        let Some(name) = stem.strip_prefix("fixtures/bench/") else {
            continue;
        };
        let expected = fs::read_to_string(crate::shell::root().join(format!("{stem}.out")))?;
        let mut contenders = [
            command("lua5.4"),
            site.command("run"),
            command("luajit"),
            command("python3"),
        ];
        contenders[2].arg("-joff");
        for (contender, extension) in contenders.iter_mut().zip(["lua", "nd", "lua", "py"]) {
            contender.arg(format!("{stem}.{extension}"));
        }
        let [lua, ours, luajit, python] = medians(3, |contender| {
            let cost = cost_of(&mut contenders[contender])?;
            ensure!(
                cost.stdout == expected,
                "{:?} printed {:?}",
                contenders[contender],
                cost.stdout
            );
            Ok(cost.cpu)
        })?;
        println!(
            "{name:<14}{lua:>8.2}{:>11.2}{:>9.2}{:>9.2}",
            ours / lua,
            luajit / lua,
            python / lua
        );
        if HEADLINE.contains(&name) {
            &mut headline
        } else {
            &mut others
        }
        .push([ours, luajit, python].map(|time| time / lua));
        if name == "log-report" {
            bench.report("log-report / CPython", ours / python, 1.0);
        }
    }
    let means = |rows: &[[f64; 3]]| {
        [0, 1, 2].map(|column| {
            (rows.iter().map(|row| row[column].ln()).sum::<f64>() / rows.len() as f64).exp()
        })
    };
    for (label, [ours, luajit, python]) in [
        ("mean of the eight", means(&headline)),
        ("mean of the others", means(&others)),
    ] {
        println!("{label:<22}{ours:>11.2}{luajit:>9.2}{python:>9.2}");
    }
    bench.report(
        "Eight programs, geometric mean / Lua 5.4",
        means(&headline)[0],
        1.0,
    );
    bench.report(
        "The slowest of the eight / Lua 5.4",
        headline.iter().map(|row| row[0]).fold(0.0, f64::max),
        1.4,
    );
    Ok(())
}

pub(super) fn start_up(bench: &mut Bench) -> Result<()> {
    let mut contenders = [
        command("lua5.4"),
        bench.site("start", "")?.command("run -e print(1i)"),
    ];
    contenders[0].args(["-e", "print(1)"]);
    let [lua, ours] = medians(501, |contender| {
        seconds(|| {
            ensure!(
                spawn(&mut contenders[contender])?
                    .wait_with_output()?
                    .stdout
                    == b"1\n",
                "it did not print 1"
            );
            Ok(())
        })
    })?;
    println!("Lua {:.0} µs, Toolbound {:.0} µs", lua * 1e6, ours * 1e6);
    bench.report("Printing 1, whole process / Lua 5.4", ours / lua, 2.5);
    Ok(())
}
