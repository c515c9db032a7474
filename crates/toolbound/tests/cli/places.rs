//! How the command finds its files.

use std::fs;

use crate::support::Project;

const ROW: &str = "pwd\t/bin/pwd\tGREEN\n";

#[test]
fn a_tilde_is_the_home_folder_in_every_path() {
    let project = Project::empty();
    let home = project.home();
    fs::create_dir(home.join("work")).unwrap();
    fs::write(home.join("tools.conf"), ROW).unwrap();
    fs::write(home.join("script.nd"), "print(1i)").unwrap();

    let places = [
        "--allowlist",
        "~/tools.conf",
        "--workspace=~/work",
        "--state-dir",
        "~/state",
    ];
    let ran = project.run(&[&places[..], &["call", "pwd"]].concat());
    assert_eq!(ran.stdout, "[root]/home/work\n");
    assert!(home.join("state/audit.jsonl").exists());
    assert_eq!(project.run(&["-C", "~", "run", "script.nd"]).stdout, "1\n");
    assert_eq!(project.run(&["run", "~/script.nd"]).stdout, "1\n");
    assert_eq!(project.run(&["check", "~/script.nd"]).code, Some(0));
    assert_eq!(fs::read_dir(project.workspace()).unwrap().count(), 0);
}

#[test]
fn a_path_that_needs_a_shell_makes_no_folder() {
    let project = Project::allowing(ROW);
    for path in ["$HOME/state", "${HOME}/state", "~someone/state"] {
        let refused = project.run(&["--state-dir", path, "call", "pwd"]);
        assert!(
            refused.code == Some(2) && refused.stderr.contains("`~/`"),
            "{refused:?}"
        );
    }
    assert_eq!(fs::read_dir(project.workspace()).unwrap().count(), 1);
    assert_eq!(
        project
            .run(&["--state-dir", "./$state", "call", "pwd"])
            .code,
        Some(0)
    );
}

#[test]
fn a_subfolder_uses_the_nearest_policy_that_init_made() {
    let project = Project::empty();
    project.write("notes.txt", "outer\n");
    project.write("inner/notes.txt", "inner\n");
    project.write("inner/deep/.keep", "");
    let read_from = |folder| project.run(&["-C", folder, "call", "read", "file=notes.txt"]);

    assert_eq!(project.run(&["init"]).code, Some(0));
    assert_eq!(read_from("inner/deep").stdout, "outer\n");
    assert_eq!(project.run(&["-C", "inner", "init"]).code, Some(0));
    assert_eq!(read_from("inner/deep").stdout, "inner\n");

    project.write("inner/deep/tool_allowlist.conf", ROW);
    let own = project.run(&["-C", "inner/deep", "call", "pwd"]);
    assert_eq!(own.stdout, "[root]/project/inner/deep\n");
}
