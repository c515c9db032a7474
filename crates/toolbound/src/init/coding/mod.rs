//! `toolbound init --profile coding`: a policy under which an agent can do a day's work.
//!
//! Its shells run whatever the agent writes, so all its safety comes from their sandbox. `masks` says
//! what they cannot touch in the project. `toolchains` and `managers` find what they need outside it,
//! and `environment` gives them a home of their own.

mod environment;
mod managers;
mod masks;
mod own_tools;
mod rows;
mod shared_files;
mod toolchains;

use std::fmt::Write as _;
use std::num::NonZero;
use std::path::Path;
use std::thread;

use limits_core::internal::fixed::command::{
    CODING_DISK_PERCENT, CODING_LEAST_DISK_WRITE, CODING_MEMORY_PERCENT,
};
use limits_core::internal::{format_duration, key};
use limits_core::{Lane, Limits};
use serde_json::json;
use toolbound_allowlist::internal::git::Repository;
use toolbound_runtime::internal::{HOSTS_OWN_ARGUMENTS, total_memory};

use super::row::Draft;
use super::{reading, secrets};
use environment::Environment;
pub(super) use own_tools::HOW_TO_SWITCH_OFF;
pub(crate) use toolchains::troubles as toolchain_troubles;

/// Sets up the project's home and its hosts' folders, and returns the policy with a report of that.
pub(super) fn prepare(
    project: &Path,
    repository: Option<&Repository>,
    revealed: &[String],
) -> Result<(Draft, String), String> {
    let mut environment = Environment::new(project)?;
    toolchains::add_to(&mut environment);
    managers::add_to(&mut environment)?;
    shared_files::warn_of(project);
    let mut report = environment.write()?;
    report += &masks::make_host_folders(project)?;
    // Some of these come from the project's files, which an agent can write.
    for host in &environment.hosts {
        let _ = writeln!(report, "Lets  `install` reach {host}");
    }

    let mut sections = vec![reading::files(), rows::editing()];
    sections.push(rows::shells(&environment, repository, revealed)?);
    if let Some(repository) = repository {
        sections.extend(reading::git(project, repository));
        sections.extend(rows::git(project, repository));
    }
    let draft = Draft {
        settings: format!(
            "{}{}\n{}",
            secrets::settings(project),
            masks::settings(),
            behaviour()
        ),
        limits: bounds(project),
        sections,
    };
    Ok((draft, report))
}

fn behaviour() -> String {
    let mut ignored = Vec::from(HOSTS_OWN_ARGUMENTS);
    ignored.push("description");
    format!(
        "# What a call changes can be taken back, by the `undo` tool or by `toolbound undo`.\n\
         undo = \"on\"\n\
         # A failing test is an answer, and not an error of the tool.\n\
         exit_is_error = false\n\
         # Models add `description` to a shell command, since their hosts' own shells take one.\n\
         ignore_arguments = {}\n\
         # A script that runs a long build goes on as a job.\n\
         script_lane = \"auto\"\n\
         # Models know JavaScript better than Nodus. A call can still ask for either.\n\
         script_language = \"javascript\"\n",
        json!(ignored)
    )
}

/// Limits under which one runaway call leaves this machine usable.
fn bounds(project: &Path) -> String {
    let in_mebibytes = |bytes: u64| format!("{}MiB", bytes >> 20);
    let free_space = rustix::fs::statvfs(project).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
    let disk_write = CODING_LEAST_DISK_WRITE.max(free_space / 100 * CODING_DISK_PERCENT);
    let memory = total_memory() / 100 * CODING_MEMORY_PERCENT;
    let mut limits = vec![
        (key::max_tool_memory, in_mebibytes(memory)),
        (key::max_disk_write, in_mebibytes(disk_write)),
    ];
    if let Some(longest_job) = Limits::default().timeout(Lane::Job).limit() {
        let processors = thread::available_parallelism().map_or(1, NonZero::get);
        let cpu_time = longest_job * u32::try_from(processors).unwrap_or(1);
        limits.push((key::max_cpu_time, format_duration(cpu_time)));
        limits.push((key::direct_timeout, format_duration(longest_job)));
    }
    let mut text = String::new();
    for (key, value) in limits {
        let _ = writeln!(text, "{key} = \"{value}\"");
    }
    text
}
