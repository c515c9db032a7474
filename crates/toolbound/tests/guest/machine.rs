//! The guest is the machine that the other cases count on.

use std::path::PathBuf;
use std::{env, fs};

use crate::support::Project;

pub(crate) const CASES: crate::Cases = cases![a_tool_runs, only_loopback_exists];
pub(crate) const USER_CASES: crate::Cases = cases![the_user_can_bound_a_cgroup_of_its_own];

/// The cgroup that is delegated to this user. The tests run in its child `main`.
pub(crate) fn delegated_cgroup() -> PathBuf {
    env::var_os("TOOLBOUND_GUEST_CGROUP").unwrap().into()
}

fn a_tool_runs() {
    let project = Project::allowing("system | /usr/bin/uname | GREEN");
    assert_eq!(project.run(&["call", "system"]).stdout, "Linux\n");
}

fn only_loopback_exists() {
    let interfaces = fs::read_dir("/sys/class/net").unwrap();
    let names: Vec<_> = interfaces.map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["lo"]);
}

fn the_user_can_bound_a_cgroup_of_its_own() {
    let cgroup = delegated_cgroup().join("trial");
    fs::create_dir(&cgroup).unwrap();
    for bound in ["cpu.max", "memory.max", "pids.max"] {
        fs::write(cgroup.join(bound), "1048576").unwrap();
    }
    fs::remove_dir(cgroup).unwrap();
}
