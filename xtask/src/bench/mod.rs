//! `cargo xtask bench`: Toolbound beside its peers, measured in turn in one run and shown as ratios.

mod bounds;
mod calls;
mod chart;
mod coding;
mod drain;
mod files;
mod growth;
mod interactive;
mod javascript;
mod measure;
mod network;
mod replicas;
mod scripts;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::load;
use crate::server::{self, Setup};
use crate::shell::root;

type Part = (&'static str, fn(&mut Bench) -> Result<()>);

const PARTS: &[Part] = &[
    ("scripts", scripts::programs),
    ("start", scripts::start_up),
    ("javascript", javascript::costs_and_runaways),
    ("calls", calls::beside_a_spawn),
    ("bounds", bounds::cost_and_overshoot),
    ("network", network::calls_and_a_download),
    ("files", files::on_a_large_tree),
    ("interactive", interactive::a_line_and_idle_jobs),
    ("build", coding::a_build_through_shell),
    ("cold", coding::a_cold_call),
    ("drain", drain::beside_tail),
    ("server", calls::beside_a_python_server),
    ("http", |_| {
        ["1", "16", "256"].into_iter().try_for_each(|clients| {
            load::run(&["--clients", clients, "--seconds", "10"].map(str::to_owned))
        })
    }),
    ("replicas", replicas::beside_the_state_folder),
    ("growth", growth::at_ten_times_the_size),
];

/// A release build with its default limits, containment and audit log, and the ratios so far.
struct Bench {
    binary: PathBuf,
    ratios: Vec<Ratio>,
}

/// Our cost as a multiple of a peer's.
struct Ratio {
    work: String,
    measured: f64,
    target: f64,
}

/// Runs the parts in `names`, or all. `--chart` also redraws the one in the manual. It fails if
/// a target is missed.
pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let (flags, names): (Vec<_>, Vec<_>) = arguments
        .iter()
        .map(String::as_str)
        .partition(|word| *word == "--chart");
    let known: Vec<_> = PARTS.iter().map(|&(name, _)| name).collect();
    ensure!(
        names.iter().all(|name| known.contains(name)),
        "the parts are {}",
        known.join(", ")
    );
    let mut bench = Bench {
        binary: server::build("release")?,
        ratios: Vec::new(),
    };
    for (name, part) in PARTS
        .iter()
        .filter(|(name, _)| names.is_empty() || names.contains(name))
    {
        println!("\n== {name}");
        part(&mut bench)?;
    }
    println!("\n{:<56}{:>9}{:>9}", "== ratios", "measured", "target");
    for Ratio {
        work,
        measured,
        target,
    } in &bench.ratios
    {
        println!(
            "{work:<56}{measured:>9.3}{target:>9.3}{}",
            if measured > target { "  missed" } else { "" }
        );
    }
    if !flags.is_empty() {
        fs::write(
            root().join("docs/performance.svg"),
            chart::draw(&bench.ratios),
        )?;
    }
    let is_missed = |ratio: &&Ratio| ratio.measured > ratio.target;
    let missed = bench.ratios.iter().filter(is_missed).count();
    ensure!(missed == 0, "{missed} of the targets were missed");
    Ok(())
}

impl Bench {
    /// A fresh workspace whose allowlist is `rows`, with its state folder outside it.
    fn site(&self, name: &str, rows: &str) -> Result<Setup> {
        let setup = Setup::new(
            &format!("bench-{name}"),
            &self.binary,
            &root().join("fixtures/bench"),
        )?;
        let workspace = setup.folder.join("workspace");
        fs::create_dir(&workspace)?;
        fs::write(setup.folder.join("tool_allowlist.conf"), rows)?;
        Ok(setup.in_workspace(&workspace))
    }

    fn report(&mut self, work: &str, measured: f64, target: f64) {
        self.ratios.push(Ratio {
            work: work.to_owned(),
            measured,
            target,
        });
    }
}
