//! What a row's sandbox may never expose, and `toolbound doctor`.

use std::fs;

use crate::support::Project;

/// A project whose policy lies outside its workspace.
fn guarded(rows: &str) -> Project {
    let project = Project::empty();
    fs::create_dir(project.root().join("policy")).unwrap();
    fs::write(
        project.root().join("policy/tools.conf"),
        rows.replace(" | ", "\t"),
    )
    .unwrap();
    project
}

const PLACES: [&str; 4] = ["--allowlist", "../policy/tools.conf", "--workspace", "."];

#[test]
fn a_row_that_would_expose_the_policy_a_program_or_the_state_is_a_fault() {
    for (options, exposed) in [
        ("write=../policy", "write the policy"),
        ("write=~/.config", "write the policy"),
        ("write=.", "replace the vetted program"),
        ("read=~", "read the state folder"),
        (
            "read=~/.local/state/toolbound/output",
            "read the state folder",
        ),
        ("write=~/.local", "write the state folder"),
    ] {
        let project = guarded("");
        let other = project.write_program("bin/tool", "#!/bin/sh\n");
        let rows = format!(
            "probe\t/bin/true\tGREEN\tx\tsandbox=on {options}\nother\t{}\tRED\n",
            other.display()
        );
        fs::write(project.root().join("policy/tools.conf"), rows).unwrap();

        let error = &project
            .run(&[&["call", "probe", "--json"], &PLACES[..]].concat())
            .json()["error"];
        assert_eq!(error["kind"], "blocked", "{options}");
        assert!(
            error["message"].as_str().unwrap().contains(exposed),
            "{options}: {error}"
        );
        let checked = project.run(&[&["check"], &PLACES[..]].concat());
        assert!(
            checked.code == Some(1) && checked.stdout.contains(exposed),
            "{options}: {checked:?}"
        );
    }
}

#[test]
fn a_sandbox_holds_at_the_level_that_doctor_reports_or_the_row_is_refused() {
    let project = guarded("sh | /bin/sh | GREEN | -c {script:text} | sandbox=on write=build");
    fs::write(project.home().join("secret"), "private").unwrap();
    project.write("source", "public");
    let script = "script=cat source ~/secret; echo > source; echo made > build/out";
    let result = project
        .run(&[&["call", "sh", script, "--json"], &PLACES[..]].concat())
        .json();
    let level = &project.run(&["doctor", "--json"]).json()["sandbox_containment"];
    if level.is_null() {
        assert!(
            std::env::var_os("TOOLBOUND_REQUIRE_SANDBOX").is_none(),
            "this machine has no sandbox; see `toolbound doctor`"
        );
        assert_eq!(
            [&result["error"]["kind"], &result["output"]],
            ["sandbox_unavailable", ""]
        );
        return;
    }
    assert_eq!(&result["containment"], level);
    let output = result["output"].as_str().unwrap();
    assert!(
        output.starts_with("public") && !output.contains("private"),
        "{output}"
    );
    let read = |name| fs::read_to_string(project.workspace().join(name)).unwrap();
    assert_eq!([read("source"), read("build/out")], ["public", "made\n"]);
}

#[test]
fn check_warns_of_a_grant_that_is_taken_for_a_folders_name() {
    let project = guarded("");
    project.write("present.json", "");
    project.write("app/[id]/page.tsx", "");
    let report = |options: &str| {
        let row = format!("probe\t/bin/true\tGREEN\tx\tsandbox=on {options}\n");
        fs::write(project.root().join("policy/tools.conf"), row).unwrap();
        project.run(&[&["check"], &PLACES[..]].concat()).stdout
    };
    for (options, warning) in [
        ("write=out.json", "`out.json` looks like a file"),
        ("write=logs/today.log", "looks like a file"),
        ("write=.coverage", "looks like a file"),
        (
            "write=src,!src/secret",
            "`!src/secret` looks like an exclusion",
        ),
        ("write=src,-src/secret", "looks like an exclusion"),
        ("read=~/notes,!~/notes/private", "looks like an exclusion"),
        ("write=*.o", "looks like a pattern"),
        ("read=~/notes/**", "looks like a pattern"),
        ("write=out/$TARGET", "looks like a variable"),
        ("write=src:dist", "looks like a list"),
    ] {
        // The call makes the folder, which must not end the warning.
        for _ in 0..2 {
            let report = report(options);
            assert!(report.contains(warning), "{options}: {report}");
            project.run(&[&["call", "probe"], &PLACES[..]].concat());
        }
    }
    let plain =
        "write=present.json,app/[id],build,.cache,conf.d,v1.2,site.new/ read=~/missing.toml";
    assert_eq!(report(plain), "no faults, no warnings\n");
}

#[test]
fn a_grant_may_name_one_file() {
    let options = "sandbox=on read=~/shown write=log";
    let project = guarded(&format!(
        "sh | /bin/sh | GREEN | -c {{script:text}} | {options}"
    ));
    project.write("../home/shown", "shown\n");
    project.write("../home/private", "private\n");
    let log = project.write("log", "");
    let script = "script=cat ~/shown ~/private >> log";
    project.run(&[&["call", "sh", script], &PLACES[..]].concat());
    assert_eq!(fs::read_to_string(log).unwrap(), "shown\n");
}
