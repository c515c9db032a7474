//! Draining a flood into the window, beside `tail`, which neither decodes nor cleans it.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::measure::{cost_of, medians, spawn};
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
    const FILE_BYTES: usize = 16 << 20;
    let site = bench.site("drain", "cat\t/bin/cat\tGREEN\n")?;
    let file = site.folder.join("flood");
    let copies = vec![&file; (2 << 30) / FILE_BYTES];
    for (name, line, target) in FLOODS {
        let (mut writer, block) = (File::create(&file)?, line.repeat(1_024));
        (0..FILE_BYTES.div_ceil(block.len()))
            .try_for_each(|_| writer.write_all(block.as_bytes()))?;
        let [tail, ours] = medians(3, |contender| {
            let cost = if contender == 0 {
                let mut cat = spawn(command("cat").args(&copies))?;
                let cost = cost_of(
                    command("tail")
                        .args(["-c", "50000"])
                        .stdin(cat.stdout.take().context("no stdout")?),
                );
                cat.wait()?;
                cost?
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
