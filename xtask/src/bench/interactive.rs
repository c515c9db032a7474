//! What it costs to talk to a running program, and to leave some alone.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use super::calls::Client;
use super::measure::{cpu_seconds, spawn_and_call_medians};

const IDLE_JOBS: usize = 16;
const IDLE_TIME: Duration = Duration::from_secs(10);

pub(super) fn a_line_and_idle_jobs(bench: &mut Bench) -> Result<()> {
    let row = "/usr/bin/python3\tGREEN\t-qi\tinteractive";
    let rows = format!("pipe\t{row}=on\nterminal\t{row}=pty\n");
    let mut client = Client::connect(&mut bench.site("interactive", &rows)?.command("serve"))?;
    let mut jobs = Vec::new();
    for tool in ["pipe", "terminal"].into_iter().cycle().take(IDLE_JOBS) {
        let job = client.call(tool, json!({}))?["job_id"].take();
        say(&mut client, &job, "")?;
        jobs.push(job);
    }

    let [spawn, pipe, terminal] = spawn_and_call_medians(|number| {
        let answer = say(&mut client, &jobs[number], "6 * 7\n")?;
        ensure!(answer == "42\n>>> ", "the answer was {answer:?}");
        Ok(())
    })?;
    println!("a line takes {:.2} ms on pipes", pipe * 1e3);
    println!("a line takes {:.2} ms on a terminal", terminal * 1e3);
    let work = "A line to a REPL and its answer / a bare spawn";
    bench.report(work, pipe.max(terminal) / spawn, 5.0);

    let mut processes = vec![client.server_id()];
    for job in &jobs {
        let answer = say(&mut client, job, "import os; os.getppid()\n")?;
        processes.push(answer.lines().next().context("no answer")?.parse()?);
    }
    thread::sleep(Duration::from_secs(2));
    let before = time_of_all_threads(&processes)?;
    thread::sleep(IDLE_TIME);
    let share = (time_of_all_threads(&processes)? - before) / IDLE_TIME.as_secs_f64();
    println!("{IDLE_JOBS} idle jobs: {:.2}% of a core", share * 100.0);
    bench.report(
        "The server and 16 idle jobs' supervisors / one core",
        share,
        0.005,
    );
    Ok(())
}

/// Sends `text`, and returns the output up to the next prompt.
fn say(client: &mut Client, job: &Value, text: &str) -> Result<String> {
    let input = json!({"job_id": job, "text": text, "until": ">>> "});
    let result = client.call("toolbound_input", input)?;
    Ok(result["output"].as_str().context("no output")?.to_owned())
}

fn time_of_all_threads(processes: &[u32]) -> Result<f64> {
    let mut seconds = 0.0;
    for process in processes {
        for thread in fs::read_dir(format!("/proc/{process}/task"))? {
            seconds += cpu_seconds(thread?.file_name().to_string_lossy().parse()?)?;
        }
    }
    Ok(seconds)
}
