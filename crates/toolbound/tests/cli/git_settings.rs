//! Git in a sandbox, against the same user's git outside it.

use std::fs;

use crate::starter::{follow_advice, keep_policy, output_of, released_git_rows, result_of, shell};
use crate::support::Project;

/// The first release's rows, a git that can commit, and a shell.
fn project() -> Project {
    // In `/tmp`, a sandbox with namespaces would find the home folder missing and not forbidden.
    let project = Project::empty_in("/var/tmp");
    let own = "git | /usr/bin/git | GREEN | {words:any...} | write=.\n\
               sh | /bin/sh | GREEN | -c {script:text}\n";
    keep_policy(&project, ".", &(released_git_rows() + own));
    shell(&project, "git init -qb main");
    project
}

fn write_home(project: &Project, file: &str, text: impl AsRef<[u8]>) {
    project.write(&format!("../home/{file}"), text);
}

/// What `script` prints, which must be the same in a sandbox as outside.
#[track_caller]
fn agreed(project: &Project, script: &str) -> String {
    let outside = shell(project, &format!("{{ {script}; }} 2>&1"));
    let inside = output_of(project, &["sh", &format!("script={script}")]);
    assert_eq!(inside, outside, "{script}");
    inside
}

const IDENTITY: &str = "[user]\nname = Ada\nemail = ada@example.com\n";
const AUTHOR: &str = "git var GIT_AUTHOR_IDENT | cut -d'>' -f1";

#[test]
fn line_endings_ignores_attributes_and_identity_are_the_users() {
    let project = project();
    write_home(
        &project,
        ".gitconfig",
        format!("{IDENTITY}[core]\nautocrlf = true\n"),
    );
    write_home(&project, ".config/git/ignore", "*.local\n");
    write_home(&project, ".config/git/attributes", "*.dat -diff\n");
    shell(
        &project,
        "printf 'word\\r\\n' > crlf; echo word > a.local; git add .; git commit -qm first
         touch -d '1 hour ago' crlf",
    );
    assert_eq!(output_of(&project, &["git_status"]), "## main\n");
    assert_eq!(output_of(&project, &["git_diff"]), "");
    assert_eq!(
        output_of(&project, &["search", "pattern=word"]),
        "crlf:1:word\n"
    );
    assert_eq!(
        agreed(&project, "git check-attr diff a.dat"),
        "a.dat: diff: unset\n"
    );

    project.write("new", "text\r\n");
    output_of(&project, &["git", "words=add", "words=."]);
    output_of(&project, &["git", "words=commit", "words=-msecond"]);
    let last = shell(&project, "git show --name-only --format='%an <%ae>'");
    assert_eq!(last, "Ada <ada@example.com>\n\nnew\n");

    // The repository's own setting still wins, and an edit takes effect on the next call.
    shell(
        &project,
        "git config core.autocrlf false; touch -d '2 hours ago' crlf",
    );
    assert_eq!(agreed(&project, "git status -s crlf"), " M crlf\n");
    write_home(&project, "my ignores", "*.other\n");
    shell(
        &project,
        "git config --global core.excludesFile '~/my ignores'; touch a.other",
    );
    assert_eq!(agreed(&project, "git status -s 'a.*'"), "?? a.local\n");
}

#[test]
fn includes_apply_where_git_says_that_they_do() {
    let project = project();
    shell(&project, "git remote add origin https://example.com/team/x");
    write_home(&project, "parts/work", "[include]\npath = deeper\n");
    write_home(
        &project,
        "parts/deeper",
        "[user]\nemail = work@example.com\n",
    );
    let workspace = project.workspace().display().to_string();
    for (heading, applies) in [
        ("include".to_owned(), true),
        (format!("includeIf \"gitdir:{workspace}/\""), true),
        ("includeIf \"gitdir/i:PROJECT/\"".to_owned(), true),
        ("includeIf \"gitdir:~/elsewhere/\"".to_owned(), false),
        ("includeIf \"onbranch:main\"".to_owned(), true),
        ("includeIf \"onbranch:other\"".to_owned(), false),
        (
            "includeIf \"hasconfig:remote.*.url:https://example.com/team/**\"".to_owned(),
            true,
        ),
    ] {
        write_home(
            &project,
            ".gitconfig",
            format!("{IDENTITY}[{heading}]\npath = ~/parts/work\n"),
        );
        assert_eq!(
            agreed(&project, AUTHOR).contains("work@"),
            applies,
            "{heading}"
        );
    }

    // This condition counts from the folder of the file that holds it.
    project.write(
        "../shared",
        "[includeIf \"gitdir:./project/\"]\npath = home/parts/work\n",
    );
    write_home(
        &project,
        ".gitconfig",
        format!("{IDENTITY}[include]\npath = ../shared\npath = missing\n"),
    );
    assert_eq!(agreed(&project, AUTHOR), "Ada <work@example.com\n");
    write_home(
        &project,
        "parts/deeper",
        "[user]\nemail = next@example.com\n",
    );
    assert_eq!(agreed(&project, AUTHOR), "Ada <next@example.com\n");
}

#[test]
fn the_settings_are_found_where_the_users_variables_put_them() {
    let project = project();
    write_home(&project, "moved/git/config", IDENTITY);
    write_home(&project, "single", "[user]\nname = Lin\n");
    let allowlist = project.run(&["doctor", "--json"]).json()["allowlist"].clone();
    for (variable, place, name) in [
        ("XDG_CONFIG_HOME", "moved", "Ada\n"),
        ("GIT_CONFIG_GLOBAL", "single", "Lin\n"),
    ] {
        let call = ["call", "sh", "script=git config --global user.name"];
        let mut command = project.command(&call);
        command.args(["--allowlist", allowlist.as_str().unwrap()]);
        command.env(variable, project.home().join(place));
        assert_eq!(project.feed(&mut command, b"").stdout, name);
    }
}

#[test]
fn no_credential_helper_or_rewrite_reaches_the_sandbox() {
    let project = project();
    let private = "[credential]\nhelper = !echo PRIVATE\n[credential \"https://example.com\"]\nusername = PRIVATE\n\
                   [url \"https://PRIVATE@example.com/\"]\ninsteadOf = https://example.com/\n\
                   [http]\nextraHeader = Authorization: PRIVATE\n[github]\ntoken = PRIVATE\n\
                   [user]\nsigningKey = PRIVATE\npassword = PRIVATE # PRIVATE\n[alias]\nst = !echo PRIVATE\n\
                   [core]\nsshCommand = PRIVATE\nhooksPath = PRIVATE\n[lfs]\nurl = https://PRIVATE@example.com\n\
                   [filter \"lfs\"]\nclean = env TOKEN=PRIVATE git-lfs clean\n";
    let includes = "[include]\npath = plain\n[includeIf \"onbranch:main\"]\npath = conditional\n";
    write_home(
        &project,
        ".gitconfig",
        format!("{IDENTITY}{private}{includes}"),
    );
    for file in [
        "plain",
        "conditional",
        ".config/git/config",
        ".config/git/credentials",
    ] {
        write_home(&project, file, format!("{IDENTITY}{private}"));
    }
    let script = "script=git config --list; env; cat \"${GIT_CONFIG_GLOBAL%/*}\"/* ~/.gitconfig ~/plain ~/.config/git/*; \
                  echo >> \"$GIT_CONFIG_GLOBAL\" || echo unchanged; ls \"${GIT_CONFIG_GLOBAL%/*}/..\" || echo unlisted";
    let seen = output_of(&project, &["sh", script]);
    assert!(
        seen.contains("user.name=Ada") && !seen.contains("PRIVATE"),
        "{seen}"
    );
    assert!(
        seen.contains("unchanged\n") && seen.ends_with("unlisted\n"),
        "{seen}"
    );
}

#[test]
fn settings_that_a_tool_could_change_open_no_file() {
    for setup in [
        "printf '[core]\\nexcludesFile = ~/key' > shared; git config --global include.path \"$PWD/shared\"",
        "ln -s ~/key ignore; mkdir ~/.config/git; ln -s \"$PWD/ignore\" ~/.config/git/ignore",
        "git config core.excludesFile '~/key'",
        "git config --global core.excludesFile '~'",
    ] {
        let project = project();
        write_home(&project, "key", "PRIVATE\n");
        shell(&project, setup);
        let result = result_of(&project, &["sh", "script=cat ~/key"]);
        assert!(
            result["output"].as_str().unwrap().contains("denied"),
            "{setup}: {result}"
        );
    }
}

#[test]
fn check_names_a_file_that_the_repositorys_own_settings_include() {
    let project = Project::empty();
    write_home(&project, "work", IDENTITY);
    shell(
        &project,
        "git init -qb main; git config include.path '~/work'",
    );
    let allowlist = keep_policy(&project, ".", &released_git_rows());
    follow_advice(&project, ".", &allowlist);
    output_of(&project, &["git_status"]);
}

#[test]
fn a_row_that_is_given_the_real_settings_keeps_them() {
    let project = Project::empty();
    write_home(&project, ".gitconfig", "[alias]\nhello = !echo hello\n");
    write_home(&project, ".config/git/ignore", "*.local\n");
    keep_policy(
        &project,
        ".",
        "hello | /usr/bin/git | GREEN | hello | read=~/.gitconfig",
    );
    assert!(output_of(&project, &["hello"]).ends_with("hello\n"));
}

#[test]
fn a_repository_is_trusted_if_the_user_trusts_it() {
    let project = project();
    // Git's own switch for tests, since only root could give the folder to another user.
    let status = "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status -sb 2>&1 | cut -c1-24";
    assert!(agreed(&project, status).contains("dubious"));
    shell(&project, "git config --global safe.directory \"$PWD\"");
    assert!(agreed(&project, status).starts_with("## "));
    shell(&project, "git config --global --add safe.directory ''");
    assert!(agreed(&project, status).contains("dubious"));
}

#[test]
fn lfs_files_compare_and_commit_as_they_do_for_the_user() {
    for install in ["git lfs install --skip-repo", "git lfs install --local"] {
        let project = project();
        write_home(&project, ".gitconfig", IDENTITY);
        shell(
            &project,
            &format!(
                "{install}; git lfs track '*.bin'; echo one > a.bin; git add .; git commit -qm first
                 touch -d '1 hour ago' a.bin"
            ),
        );
        assert_eq!(
            output_of(&project, &["git_status"]),
            "## main\n",
            "{install}"
        );
        project.write("a.bin", "three\n");
        let diff = output_of(&project, &["git_diff"]);
        assert!(
            diff.contains("+oid sha256:") && diff.contains("+size 6"),
            "{diff}"
        );
        if !install.ends_with("--local") {
            assert_eq!(
                agreed(&project, "git cat-file --filters HEAD:a.bin"),
                "one\n"
            );
        }

        output_of(&project, &["git", "words=add", "words=a.bin"]);
        assert_eq!(
            shell(&project, "rm a.bin; git checkout -q a.bin; cat a.bin"),
            "three\n"
        );
    }
}

#[test]
fn a_released_search_works_where_it_cannot_read_the_repository() {
    let project = Project::empty();
    write_home(&project, ".gitconfig", IDENTITY);
    shell(
        &project,
        "git init -q main; git -C main commit -qm first --allow-empty; git -C main worktree add -q ../linked
         mkdir linked/sub; echo word | tee linked/file linked/sub/file linked/.env",
    );
    for (folder, found) in [
        ("linked", "file:1:word\nsub/file:1:word\n"),
        ("linked/sub", "file:1:word\n"),
    ] {
        keep_policy(&project, folder, &released_git_rows());
        assert_eq!(
            output_of(&project, &["-C", folder, "search", "pattern=word"]),
            found
        );
    }
}

#[test]
fn a_result_says_when_settings_are_missing() {
    let project = project();
    let notes = || result_of(&project, &["git_status"])["notes"].to_string();
    write_home(&project, ".gitconfig", format!("{IDENTITY}[core\n"));
    assert!(
        notes().contains(".gitconfig` has a fault on line 4"),
        "{}",
        notes()
    );

    write_home(
        &project,
        ".gitconfig",
        "[include]\npath = .gitconfig\npath = .gitconfig\n",
    );
    assert!(notes().contains("other files"), "{}", notes());

    write_home(&project, ".gitconfig", IDENTITY);
    fs::remove_dir_all(project.state().join("git")).unwrap();
    fs::write(project.state().join("git"), "").unwrap();
    assert!(notes().contains("cannot be written"), "{}", notes());
}

#[test]
fn the_users_git_files_leave_a_sandbox_its_private_settings_folder() {
    let project = project();
    write_home(&project, ".config/git/ignore", "*.local\n");
    write_home(&project, ".config/git/attributes", "*.dat -diff\n");
    let script =
        r#"script=mkdir "${XDG_CONFIG_HOME:-$HOME/.config}/t" && git check-ignore a.local"#;
    assert_eq!(output_of(&project, &["sh", script]), "a.local\n");

    // A row that asks for something in the real folder is not steered away from it.
    write_home(&project, ".config/app/settings", "");
    for grant in ["app", "git/ignore"] {
        let row = format!("sh | /bin/sh | GREEN | -c {{script:text}} | read=~/.config/{grant}\n");
        keep_policy(&project, ".", &row);
        let script = "script=echo ${XDG_CONFIG_HOME:-unset}";
        assert_eq!(output_of(&project, &["sh", script]), "unset\n", "{grant}");
    }
}

#[test]
fn search_follows_a_link_that_it_is_given() {
    let project = project();
    shell(
        &project,
        "mkdir 'd[1]' d1; echo word | tee 'd[1]/file' 'd[1]/.env' d1/file
         ln -s 'd[1]' folder; ln -s folder/file 'file*'; ln -s . here",
    );
    let search = |path| {
        output_of(
            &project,
            &["search", "pattern=word", &format!("path={path}")],
        )
    };
    for path in ["folder", "folder/", "folder/file", "file*"] {
        assert_eq!(search(path), "d[1]/file:1:word\n", "{path}");
    }
    assert_eq!(search("here"), search("."));
}
