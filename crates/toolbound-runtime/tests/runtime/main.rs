//! The embedding API, with real processes and files.
#![allow(clippy::unwrap_used)]

mod approval;
mod audit;
mod calls;
mod config;
#[cfg(feature = "sqlite")]
mod job_store;
#[cfg(feature = "sqlite")]
mod jobs;
mod output;
mod remote;
mod scripts;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;
use toolbound_runtime::{Builder, Call, CallResult, Runtime};

const SHELL: &str = "sh | /bin/sh | GREEN | -c {script:text}\n";

/// A runtime over a throwaway workspace and state folder.
struct Site {
    folder: TempDir,
    runtime: Runtime,
}

impl Site {
    /// `rows` has ` | ` for each tab.
    fn new(rows: &str, config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("work")).unwrap();
        fs::write(folder.path().join("work/toolbound.toml"), config).unwrap();
        let site = Self {
            runtime: builder(&folder).build().unwrap(),
            folder,
        };
        site.allow(rows);
        site
    }

    fn allow(&self, rows: &str) {
        fs::write(
            self.path("work/tool_allowlist.conf"),
            rows.replace(" | ", "\t"),
        )
        .unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn sh(&self, script: &str) -> CallResult {
        self.runtime.call(Call::tool("sh").arg("script", script))
    }

    fn audit(&self) -> Vec<Value> {
        let mut records = Vec::new();
        let operator = toolbound_runtime::internal::Operator::of(&self.runtime);
        operator
            .audit(|line| records.push(serde_json::from_slice(line).unwrap()))
            .unwrap();
        records
    }
}

fn builder(folder: &TempDir) -> Builder {
    Runtime::builder()
        .allowlist(folder.path().join("work/tool_allowlist.conf"))
        .state_dir(folder.path().join("state"))
}

fn kind(result: &CallResult) -> &str {
    result.error().map_or("", |error| error.kind())
}

/// Waits for what another thread or process is about to do.
#[track_caller]
fn until(mut holds: impl FnMut() -> bool) {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(5));
    assert!(
        (0..6_000).any(|_| holds() || {
            pause();
            false
        }),
        "it never came to pass"
    );
}
