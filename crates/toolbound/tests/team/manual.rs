//! The commands of `docs/team.md`, run as they are written, with a real nginx.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::Receiver;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::mcp::{HttpClient, lines_of};
use crate::scene::{await_end, shell};
use crate::support::{PATIENCE, poll};
use crate::team::Team;

const PAGE: &str = include_str!("../../../../docs/team.md");

/// One shell for all the commands. Dropping it ends what they have started.
struct Operator {
    shell: Child,
    output: Receiver<String>,
    ports: [u16; 3],
}

impl Operator {
    /// The first block in `language` under `heading`, with free ports in place of the page's.
    fn block(&self, heading: &str, language: &str) -> String {
        let (_, section) = PAGE.split_once(&format!("## {heading}\n")).unwrap();
        let (_, rest) = section.split_once(&format!("```{language}\n")).unwrap();
        let mut block = rest.split_once("```").unwrap().0.to_owned();
        for index in 0..self.ports.len() {
            block = block.replace(&format!("808{index}"), &format!("<{index}>"));
        }
        for (index, port) in self.ports.iter().enumerate() {
            block = block.replace(&format!("<{index}>"), &port.to_string());
        }
        block
    }

    #[track_caller]
    fn run(&mut self, commands: &str) -> String {
        writeln!(
            self.shell.stdin.as_mut().unwrap(),
            "{commands}\necho; echo finished"
        )
        .unwrap();
        let mut printed = String::new();
        loop {
            match self.output.recv_timeout(PATIENCE) {
                Ok(line) if line == "finished" => return printed.trim().to_owned(),
                Ok(line) => printed += &(line + "\n"),
                Err(error) => panic!("{commands}: {error}, after {printed}"),
            }
        }
    }

    #[track_caller]
    fn follow(&mut self, heading: &str) -> String {
        self.run(&self.block(heading, "sh"))
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.shell), Signal::KILL);
        let _ = self.shell.wait();
    }
}

#[test]
#[ignore = "`cargo xtask ci team` runs it, and installs nginx"]
fn two_replicas_behind_nginx_are_upgraded_and_lose_no_job() {
    let mut team = Team::on_postgres("");
    team.project.allow("shell | /bin/sh | GREEN | -c {script:any} | sandbox=on lane=job\nread | builtin:read | GREEN\n");
    fs::create_dir(team.project.workspace().join("ada")).unwrap();
    let binary_folder = Path::new(env!("CARGO_BIN_EXE_toolbound")).parent().unwrap();
    let mut bash = team.project.program("bash");
    bash.arg("-e").stderr(Stdio::inherit()).process_group(0);
    bash.env(
        "PATH",
        format!(
            "{}:{}:/usr/sbin",
            binary_folder.display(),
            env::var("PATH").unwrap()
        ),
    );
    let mut child = bash
        .env("TOOLBOUND_STORE", team.database().url())
        .spawn()
        .unwrap();
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let mut operator = Operator {
        output: lines_of(child.stdout.take().unwrap()),
        shell: child,
        ports: listeners.map(|listener| listener.local_addr().unwrap().port()),
    };

    team.project.configure(&operator.block("Upgrading", "toml"));
    operator.follow("Tokens");
    operator.follow("Two replicas behind nginx");
    team.project.write(
        "nginx.conf",
        operator.block("Two replicas behind nginx", "nginx"),
    );
    operator.run(
        PAGE.lines()
            .find(|line| line.starts_with("nginx -p"))
            .unwrap(),
    );
    let token = operator.run("echo $TOKEN");
    let address = format!("127.0.0.1:{}", operator.ports[0]);
    let client = HttpClient::of(&address).with("authorization", &format!("Bearer {token}"));
    let client = client.with("host", "tools.example.com");
    poll(|| client.raw("").ok()).unwrap();

    let mut jobs = Vec::from_iter((0..8).map(|_| client.call("shell", shell("sleep 2"))));
    thread::scope(|scope| {
        let upgrade = scope.spawn(|| operator.follow("Upgrading"));
        while !upgrade.is_finished() && jobs.len() < 24 {
            let answer = client.ask(
                "tools/call",
                json!({"name": "shell", "arguments": shell("sleep 0.2")}),
            );
            // A request that reaches a replica just as it stops listening is refused, and may be sent again.
            if answer.status == 200 {
                jobs.push(crate::mcp::outcome(&answer.json()));
            }
            thread::sleep(std::time::Duration::from_millis(200));
        }
    });
    for job in &jobs {
        assert_eq!(await_end(&client, job)["status"], "exited");
    }

    assert!(
        operator
            .follow("What to watch")
            .contains("toolbound_shared_queue_jobs")
    );
    let job = client.call("shell", shell("sleep 600"));
    operator.run(&format!("JOB_ID={}", job["job_id"]));
    let shown = operator.follow("Staying in control");
    assert!(
        shown.contains("cancelled job_") && shown.contains("revoked tok_"),
        "{shown}"
    );
    assert_eq!(client.ask("tools/list", json!({})).status, 401);
}
