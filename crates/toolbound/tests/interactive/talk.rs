//! A project with a shell for each kind of interactive row, and a way to talk to one.

use serde_json::{Value, json};

use crate::mcp::StdioClient;
use crate::scene::{ROWS, about, shell};
use crate::support::Project;

const INTERACTIVE_ROWS: &str = "\
pipe | /bin/bash | GREEN | -c {script:any} | interactive=on
pty | /bin/bash | GREEN | -c {script:any} | interactive=pty
boxed_pipe | /bin/bash | GREEN | -c {script:any} | interactive=on sandbox=on
boxed_pty | /bin/bash | GREEN | -c {script:any} | interactive=pty sandbox=on
";

pub(crate) const EVERY_KIND: [&str; 4] = ["pipe", "pty", "boxed_pipe", "boxed_pty"];

/// No wait of these tests ends at the sync budget, however busy the machine is.
pub(crate) fn project(more_rows: &str, limits: &str) -> Project {
    let project = crate::machine::project(&[], limits);
    project.allow(&format!("{ROWS}{INTERACTIVE_ROWS}{more_rows}"));
    project
}

pub(crate) struct Talk<'a> {
    pub(crate) client: &'a mut StdioClient,
    pub(crate) job: Value,
}

impl<'a> Talk<'a> {
    #[track_caller]
    pub(crate) fn start(client: &'a mut StdioClient, tool: &str, script: &str) -> Self {
        let job = about(&client.call(tool, shell(script)));
        Self { client, job }
    }

    #[track_caller]
    pub(crate) fn call(&mut self, tool: &str, mut arguments: Value) -> Value {
        arguments["job_id"] = self.job["job_id"].clone();
        self.client.call(tool, arguments)
    }

    #[track_caller]
    pub(crate) fn input(&mut self, arguments: Value) -> Value {
        self.call("toolbound_input", arguments)
    }

    /// Sends `text`, and returns the new output once that matches `until`.
    #[track_caller]
    pub(crate) fn say(&mut self, text: &str, until: &str) -> String {
        let result = self.input(json!({"text": text, "until": until}));
        assert!(result["notes"].is_null(), "{result}");
        result["output"].as_str().unwrap().to_owned()
    }

    /// Sends `arguments`, and waits for the job's end.
    #[track_caller]
    pub(crate) fn end_with(&mut self, mut arguments: Value) -> Value {
        arguments["wait"] = true.into();
        let result = self.input(arguments);
        assert!(!result["ok"].is_null(), "{result}");
        result
    }
}
