//! The guest is the machine that the other cases count on.

use std::fs;

use crate::support::Project;

pub(crate) const CASES: crate::Cases = cases![a_tool_runs, only_loopback_exists];

fn a_tool_runs() {
    let project = Project::allowing("system | /usr/bin/uname | GREEN");
    assert_eq!(project.run(&["call", "system"]).stdout, "Linux\n");
}

fn only_loopback_exists() {
    let interfaces = fs::read_dir("/sys/class/net").unwrap();
    let names: Vec<_> = interfaces.map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["lo"]);
}
