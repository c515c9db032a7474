//! `{x:path}` against real links and files.

use std::fs;

use insta::assert_snapshot;

use crate::support::Site;

#[test]
fn paths_inside_are_passed_relative() {
    let paths = [
        "p=.",
        "p=new/file",
        "p=sub/",
        "p=./sub/../é",
        "p=TOP/ws/sub",
        "p=../ws/a",
        "p=..a",
    ];
    assert_snapshot!(Site::new().calls("{p:path}", &paths), @r#"
    (p=.) ["."]
    (p=new/file) ["new/file"]
    (p=sub/) ["sub/"]
    (p=./sub/../é) ["é"]
    (p=TOP/ws/sub) ["sub"]
    (p=../ws/a) ["a"]
    (p=..a) ["..a"]
    "#);
}

#[test]
fn a_path_cannot_pass_for_anything_else() {
    let paths = [
        "p=-rf",
        "p=sub/../-",
        "p=@args",
        "p=+cmd",
        "p=~/x",
        "p=host:x",
        "p=file:///etc",
        "p=a=b",
    ];
    assert_snapshot!(Site::new().calls("{p:path}", &paths), @r#"
    (p=-rf) ["./-rf"]
    (p=sub/../-) ["./-"]
    (p=@args) ["./@args"]
    (p=+cmd) ["./+cmd"]
    (p=~/x) ["./~/x"]
    (p=host:x) ["./host:x"]
    (p=file:///etc) ["./file:/etc"]
    (p=a=b) ["./a=b"]
    "#);
}

#[test]
fn no_path_leaves_the_workspace() {
    let site = Site::new();
    site.file("secret", 0o600);
    site.link("ws/out", "..");
    site.link("ws/leak", "TOP/secret");
    site.link("ws/dangling", "../not/yet");
    site.link("ws/chain", "dangling");
    site.link("ws/sub/root", "..");
    site.link("loop", "loop");
    site.link("ws/magic", "/proc/self/root/TOP/ws");
    for path in [
        "..",
        "../ws2",
        "/",
        "TOP/secret",
        "out/secret",
        "leak",
        "dangling",
        "dangling/x",
        "chain",
        "absent/../leak",
        "absent/../../x",
        "sub/root/..",
        "../loop",
        "magic",
    ] {
        let outcome = site.calls("{p:path}", &[&format!("p={path}")]);
        assert!(outcome.contains("leads outside the workspace"), "{outcome}");
    }
}

#[test]
fn links_that_stay_inside_are_allowed() {
    let site = Site::new();
    site.link("ws/alias", "sub");
    site.link("ws/loop", "loop");
    site.link("other-name", "ws");
    let paths = [
        "p=alias",
        "p=alias/a",
        "p=TOP/other-name",
        "p=TOP/other-name/a",
        "p=loop",
    ];
    assert_snapshot!(site.calls("{p:path}", &paths), @r#"
    (p=alias) ["alias"]
    (p=alias/a) ["sub/a"]
    (p=TOP/other-name) ["."]
    (p=TOP/other-name/a) ["a"]
    (p=loop) `p` cannot be `loop`, which cannot be followed (too many links); give another path
    "#);
}

#[test]
fn paths_count_from_the_working_folder() {
    let paths = ["", "p=a", "p=../a", "p=TOP/ws", "p=../.."];
    assert_snapshot!(Site::new().calls("{p:path=.}→cwd=sub", &paths), @r#"
    () ["."]
    (p=a) ["a"]
    (p=../a) ["../a"]
    (p=TOP/ws) [".."]
    (p=../..) `p` cannot be `../..`, which leads outside the workspace; give a path inside it
    "#);
}

#[test]
fn the_policy_the_state_and_the_programs_are_out_of_reach() {
    let site = Site::new().with(|workspace, top| {
        (workspace.policy_file(top.join("ws/policy.conf")))
            .policy_file(top.join("ws/absent.toml"))
            .state_folder(top.join("ws/state"))
    });
    site.file("ws/policy.conf", 0o644);
    site.file("ws/bin/real", 0o755);
    site.link("ws/bin/tool", "real");
    site.link("ws/soft", "policy.conf");
    fs::hard_link(site.top.join("ws/policy.conf"), site.top.join("ws/hard")).unwrap();
    fs::hard_link(site.top.join("ws/bin/real"), site.top.join("ws/copy")).unwrap();
    let fields = "{p:path}\nblocked→TOP/ws/bin/tool→RED";
    let paths = [
        "p=policy.conf",
        "p=soft",
        "p=hard",
        "p=absent.toml",
        "p=state/key",
        "p=bin/tool",
        "p=bin/real",
        "p=copy",
        "p=bin",
        "p=state2",
    ];
    assert_snapshot!(site.calls(fields, &paths), @r#"
    (p=policy.conf) `p` cannot be `policy.conf`, which is a policy file; no tool may be given it, so choose another
    (p=soft) `p` cannot be `soft`, which is a policy file; no tool may be given it, so choose another
    (p=hard) `p` cannot be `hard`, which is a policy file; no tool may be given it, so choose another
    (p=absent.toml) `p` cannot be `absent.toml`, which is a policy file; no tool may be given it, so choose another
    (p=state/key) `p` cannot be `state/key`, which is in the state folder; no tool may be given it, so choose another
    (p=bin/tool) `p` cannot be `bin/tool`, which is a vetted program; no tool may be given it, so choose another
    (p=bin/real) `p` cannot be `bin/real`, which is a vetted program; no tool may be given it, so choose another
    (p=copy) `p` cannot be `copy`, which is a vetted program; no tool may be given it, so choose another
    (p=bin) ["bin"]
    (p=state2) ["state2"]
    "#);
}
