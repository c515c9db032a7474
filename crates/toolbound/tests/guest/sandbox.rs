//! The command's sandbox on a real old kernel.

use std::fs;

use crate::support::Project;

pub(crate) const CASES: crate::Cases = cases![
    doctor_and_a_list_of_ports_agree_with_the_kernel,
    a_result_notes_a_refused_datagram_socket,
];

fn doctor_and_a_list_of_ports_agree_with_the_kernel() {
    let project = Project::allowing("fetch | /usr/bin/true | GREEN | x | sandbox=on net=443");
    let report = project.run(&["doctor", "--json"]).json();
    assert_eq!(report["sandbox_containment"], "namespace");
    let mut lacking = Vec::new();
    for feature in report["features"].as_array().unwrap() {
        if !feature["lack"].is_null() {
            lacking.push(feature["name"].as_str().unwrap());
        }
    }
    for name in [
        "sandbox",
        "namespaces",
        "signal_shield",
        "file_attributes",
        "own_unix_sockets",
    ] {
        assert!(!lacking.contains(&name), "{report}");
    }

    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let has_ports = !release.starts_with("6.1.");
    assert_eq!(lacking.contains(&"network_ports"), !has_ports, "{report}");
    let result = project.run(&["call", "fetch", "--json"]).json();
    if has_ports {
        assert_eq!(result["ok"], true, "{result}");
    } else {
        assert_eq!(result["error"]["kind"], "sandbox_unavailable", "{result}");
    }
}

fn a_result_notes_a_refused_datagram_socket() {
    let project = Project::allowing("log | /usr/bin/perl | GREEN | log.pl | sandbox=on");
    // These numbers are `AF_UNIX` and `SOCK_DGRAM`.
    project.write("log.pl", "socket(my $log, 1, 2, 0) or die $!");
    let result = project.run(&["call", "log", "--json"]).json();
    assert!(result["notes"].to_string().contains("datagram"), "{result}");
}
