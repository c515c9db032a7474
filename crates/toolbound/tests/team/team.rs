//! A project whose servers and commands all use one store.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::mcp::{HttpClient, HttpServer};
use crate::postgres::Postgres;
use crate::scene::{ROWS, await_job, shell};
use crate::support::{Finished, Project, poll};

const MORE_ROWS: &str = "\
ask | /bin/sh | GREEN | -c {script:any} | approve=user
cat | /bin/cat | GREEN | - | interactive=on
write | builtin:write | GREEN |  | write=files
undo | builtin:undo | GREEN |  | write=files
";

pub(crate) struct Team {
    pub(crate) project: Project,
    /// `None` if the store is the state folder.
    pub(crate) database: Option<Postgres>,
    pub(crate) token: String,
    servers: AtomicUsize,
}

impl Team {
    pub(crate) fn on_state_folder(limits: &str) -> Self {
        Self::new(None, limits)
    }

    pub(crate) fn on_postgres(limits: &str) -> Self {
        let mut database = Postgres::new(&["fsync=off"]).unwrap();
        database.start().unwrap();
        Self::new(Some(database), limits)
    }

    fn new(database: Option<Postgres>, limits: &str) -> Self {
        let project = Project::allowing(&format!("{ROWS}{MORE_ROWS}"));
        project.configure(&format!("[limits]\n{limits}\n"));
        fs::create_dir(project.workspace().join("files")).unwrap();
        let mut team = Self {
            project,
            database,
            token: String::new(),
            servers: AtomicUsize::new(0),
        };
        team.token = team.issue("Ada");
        team
    }

    pub(crate) fn database(&mut self) -> &mut Postgres {
        self.database.as_mut().unwrap()
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.project.command(args);
        command.envs(
            self.database
                .iter()
                .map(|database| ("TOOLBOUND_STORE", database.url())),
        );
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Finished {
        self.project.feed(&mut self.command(args), b"")
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub(crate) fn succeed(&self, args: &[&str]) -> String {
        let finished = self.run(args);
        assert_eq!(finished.code, Some(0), "{finished:?}");
        finished.stdout.trim().to_owned()
    }

    #[track_caller]
    pub(crate) fn list(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_str(&self.succeed(&[args, &["--json"]].concat())).unwrap()
    }

    pub(crate) fn issue(&self, name: &str) -> String {
        let tools = "echo,sh,sh_auto,sh_job,ask,cat,write,undo,run_script";
        self.succeed(&["token", "issue", "--tools", tools, "--name", name])
    }

    /// A server, and a client of it with the first token. A replica has a state folder of its own,
    /// which holds only the key.
    pub(crate) fn serve(&self) -> (HttpServer, HttpClient) {
        let mut command = self.command(&["serve", "--http", "127.0.0.1:0"]);
        if self.database.is_some() {
            let number = self.servers.fetch_add(1, Ordering::Relaxed);
            let state = self.project.root().join(format!("state-{number}"));
            fs::create_dir(&state).unwrap();
            fs::copy(self.project.state().join("cap.key"), state.join("cap.key")).unwrap();
            command.arg("--state-dir").arg(state);
        }
        let server = HttpServer::spawn(&mut command);
        let client = server.holding(&self.token);
        (server, client)
    }

    /// The lines that jobs have added to the file `name`.
    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.project.workspace().join(name));
        text.unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// The status of each record that ends `job`.
    pub(crate) fn endings(&self, job: &Value) -> Vec<String> {
        let mut records = self.list(&["audit"]);
        records.retain(|record| {
            record["job_id"] == job["job_id"] && record["lane"] == "job" && !record["ok"].is_null()
        });
        records
            .iter()
            .map(|record| record["status"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// A job of `client`'s server that has printed `began`, and then runs `script`.
#[track_caller]
pub(crate) fn running_job(client: &HttpClient, script: &str) -> Value {
    let job = client.call("sh_job", shell(&format!("echo began; {script}")));
    await_job(client, &job, |job| job["output"] == "began\n");
    job
}

#[track_caller]
pub(crate) fn await_readiness(client: &HttpClient, status: u16) {
    poll(|| (client.get("/readyz").status == status).then_some(()))
        .expect("readiness did not change");
}

pub(crate) fn with_id(job: &Value, mut arguments: Value) -> Value {
    arguments["job_id"] = json!(job["job_id"]);
    arguments
}
