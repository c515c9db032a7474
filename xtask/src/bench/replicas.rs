//! What the PostgreSQL store costs a call and the database, and what a second replica gains.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use super::measure::{medians, seconds};
use crate::load::Connection;
use crate::postgres::Postgres;
use crate::server::{Server, Setup};

const ROWS: &str =
    "true\t/usr/bin/true\tGREEN\nsleep\t/usr/bin/sleep\tGREEN\t{seconds:text}\tlane=job\n";
const CLIENTS: usize = 16;
const ROUND: Duration = Duration::from_secs(3);
const JOBS: usize = 48;

struct Service {
    site: Setup,
    token: String,
    /// With its default settings, so each commit waits for the disk.
    database: Postgres,
}

pub(super) fn beside_the_state_folder(bench: &mut Bench) -> Result<()> {
    let site = bench.site("replicas", ROWS)?;
    fs::write(
        site.folder.join("toolbound.toml"),
        "[limits]\ntoken_share = 100\n",
    )?;
    let mut service = Service {
        token: site.token("true,sleep")?,
        site,
        database: Postgres::new(&[])?,
    };
    service.database.start()?;
    let servers = [service.site.serve(&[])?, service.replica()?];
    let [local, shared] = medians(7, |contender| {
        Ok(service.call_for_a_round(&servers[contender])? / ROUND.as_secs_f64())
    })?;
    println!("{local:.0} calls/s on the state folder, and {shared:.0} on PostgreSQL");
    bench.report(
        "Sync calls' rate, state folder / PostgreSQL",
        local / shared,
        1.0 / 0.8,
    );

    let [_, first] = servers;
    service.print_cost("a call, with 16 clients", || {
        service.call_for_a_round(&first)
    })?;
    service.print_cost("a call by itself", || {
        service.repeat(500, &first, |client| client.call("true", json!({})))
    })?;
    service.print_cost("a queued job, with one job_status", || {
        service.run_jobs(&first, "0.1").map(|_| JOBS as f64)
    })?;
    service.print_cost("an idle replica's second", || {
        thread::sleep(Duration::from_secs(10));
        Ok(10.0)
    })?;

    let alone = service.run_jobs(&first, "0.5")?;
    let second = service.replica()?;
    let together = service.run_jobs(&first, "0.5")?;
    println!("{JOBS} jobs take {alone:.2} s on one replica, and {together:.2} s on two");
    bench.report(
        "A queue of jobs, two replicas / one",
        together / alone,
        1.0 / 1.8,
    );
    bench.report(
        "The slowest cancel through another replica / 0.5 s",
        service.slowest_cancel(&first, &second)? / 0.5,
        1.0,
    );
    Ok(())
}

impl Service {
    fn replica(&self) -> Result<Server> {
        self.site.serve(&["--store", &self.database.url()])
    }

    fn connect(&self, server: &Server) -> Result<Connection<'_>> {
        Connection::open(server.address(), &self.token)
    }

    /// How many calls the clients have made.
    fn call_for_a_round(&self, server: &Server) -> Result<f64> {
        let end = Instant::now() + ROUND;
        let call_until_end = || {
            let (mut client, mut calls) = (self.connect(server)?, 0.0);
            while Instant::now() < end {
                ensure!(
                    client.call("true", json!({}))?["ok"] == true,
                    "a call failed"
                );
                calls += 1.0;
            }
            Ok(calls)
        };
        thread::scope(|scope| {
            let clients = [(); CLIENTS].map(|()| scope.spawn(call_until_end));
            clients
                .into_iter()
                .map(|client| client.join().ok().context("a client panicked")?)
                .sum()
        })
    }

    fn repeat(
        &self,
        times: u32,
        server: &Server,
        work: impl Fn(&mut Connection<'_>) -> Result<Value>,
    ) -> Result<f64> {
        let mut client = self.connect(server)?;
        (0..times).try_for_each(|_| work(&mut client).map(drop))?;
        Ok(times.into())
    }

    /// The seconds until a queue of jobs that each sleep for `time` has ended.
    fn run_jobs(&self, server: &Server, time: &str) -> Result<f64> {
        let mut client = self.connect(server)?;
        seconds(|| {
            let mut jobs = Vec::new();
            for _ in 0..JOBS {
                jobs.push(client.call("sleep", json!({"seconds": time}))?["job_id"].take());
            }
            for id in jobs {
                let ended = client.call("job_status", json!({"job_id": id, "wait": true}))?;
                ensure!(ended["ok"] == true, "a job failed: {ended}");
            }
            Ok(())
        })
    }

    fn slowest_cancel(&self, holder: &Server, other: &Server) -> Result<f64> {
        let (mut holder, mut other) = (self.connect(holder)?, self.connect(other)?);
        let mut slowest = 0.0_f64;
        for _ in 0..20 {
            let job = json!({"job_id": holder.call("sleep", json!({"seconds": "60"}))?["job_id"]});
            thread::sleep(Duration::from_millis(100));
            slowest = slowest.max(seconds(|| {
                let ended = other.call("job_cancel", job)?;
                ensure!(ended["status"] == "cancelled", "the job is {ended}");
                Ok(())
            })?);
        }
        Ok(slowest)
    }

    /// `work` returns how many of `what` it has done.
    fn print_cost(&self, what: &str, work: impl FnOnce() -> Result<f64>) -> Result<()> {
        let log_position = || -> Result<[f64; 2]> {
            let row = self
                .database
                .sql("SELECT txid_current(), pg_current_wal_insert_lsn() - '0/0'")?;
            let (commits, bytes) = row.split_once('|').context("psql printed no row")?;
            Ok([commits.parse()?, bytes.parse()?])
        };
        let (log_before, time_before) = (log_position()?, self.database_time()?);
        let count = work()?;
        let (time, log) = (self.database_time()? - time_before, log_position()?);
        println!(
            "{what} costs the database {:.3} ms of processor time, {:.2} commits and {:.0} bytes of log",
            time * 1e3 / count,
            (log[0] - log_before[0] - 1.0) / count,
            (log[1] - log_before[1]) / count
        );
        Ok(())
    }

    /// The processor time of the database's living processes, in seconds.
    fn database_time(&self) -> Result<f64> {
        let id = self
            .database
            .process_id()
            .context("the database has stopped")?;
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        let ids = children.split_whitespace().flat_map(str::parse).chain([id]);
        Ok(ids.flat_map(super::measure::cpu_seconds).sum())
    }
}
