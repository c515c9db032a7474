//! `toolbound.toml` as people really save it.

use std::fs;

use insta::assert_snapshot;
use toolbound_runtime::Call;

use crate::{Site, builder};

/// `max_frames` under a config of these bytes, or what is wrong with them.
fn load(bytes: impl AsRef<[u8]>) -> String {
    let site = Site::new("", "");
    fs::write(site.path("work/toolbound.toml"), bytes).unwrap();
    match builder(&site.folder).build() {
        Ok(runtime) => runtime.limits().max_frames().to_string(),
        Err(error) => error
            .to_string()
            .replace(site.path("work/").to_str().unwrap(), ""),
    }
}

#[test]
fn harmless_differences_give_the_clean_result() {
    for config in [
        "\u{feff}[limits]\r\nmax_frames = 77  \r\n",
        "limits.max_frames = \"77\"",
        "limits = { max_frames = 0x4D }",
        "[limits]\n\tmax_frames\t=\t7_7 # é",
        "[limits]\nmax_frames = 7.7e1",
    ] {
        assert_eq!(load(config), "77", "{config:?}");
    }
}

#[test]
fn anything_else_names_its_cause() {
    assert_snapshot!(load("sandbox = “on”"), @r#"
    error: this is not valid TOML: string values must be quoted, expected literal string
      --> toolbound.toml:1:11
     1 | sandbox = “on”
       |           ^^^^
       = help: this line has curly quotes; type straight ones (")
    "#);
    assert_snapshot!(load("sandbox\u{a0}= \"on\""), @r#"
    error: this is not valid TOML: invalid unquoted key, expected letters, numbers, `-`, `_`
      --> toolbound.toml:1:8
     1 | sandbox\u{a0}= "on"
       |        ^^^^^^
       = help: this line has a non-breaking or other special space; type a plain one
    "#);
    assert_snapshot!(load("[limits]\ndirect_timeout = 30s"), @"
    error: this is not valid TOML: string values must be quoted, expected literal string
      --> toolbound.toml:2:18
     2 | direct_timeout = 30s
       |                  ^^^
       = help: write `key = value`, with text, durations and sizes in double quotes
    ");
    assert_snapshot!(load("sandbox = \"yes\"\nmax_frames = 5"), @r#"
    error: its key does not take this string
      --> toolbound.toml:1:11
     1 | sandbox = "yes"
       |           ^^^^^
       = help: write "off" or "on"

    error: unknown key `max_frames`
      --> toolbound.toml:2:1
     2 | max_frames = 5
       | ^^^^^^^^^^
       = help: limits go under `[limits]`
    "#);
    assert_snapshot!(load(b"\xff\xfes\0"), @"
    error: the file is UTF-16
      --> toolbound.toml
       = help: save it as UTF-8
    ");
    assert_snapshot!(load(b"# caf\xe9\n"), @"
    error: this is not UTF-8
      --> toolbound.toml:1:6
     1 | # caf�
       |      ^
       = help: save the file as UTF-8
    ");
    assert!(load("sandbox = \"on\"\r[limits]\r").contains("CR alone"));
    assert!(load("workspace = \"absent\"").contains("cannot use this folder as the workspace"));
}

#[test]
fn the_caret_stays_under_its_place_after_wide_text() {
    assert_snapshot!(load("tools.\"検索\".titel = \"a\""), @r#"
    error: unknown key `titel`
      --> toolbound.toml:1:12
     1 | tools."検索".titel = "a"
       |              ^^^^^
       = help: did you mean `title`?
    "#);
}

#[test]
fn oversized_or_deeply_nested_input_is_refused() {
    assert!(load("#".repeat((1 << 20) + 1)).contains("max_config_size"));
    assert_eq!(load("#".repeat(1 << 20)), "10000");
    for nested in [
        format!("a = {}", "[".repeat(500_000)),
        format!("{}a = 1", "a.".repeat(400_000)),
    ] {
        let fault = load(nested);
        assert!(
            fault.starts_with("error: ") && fault.len() < 2_000,
            "{} bytes",
            fault.len()
        );
    }
}

#[test]
fn the_workspace_key_counts_from_the_file_and_the_builder_wins() {
    let site = Site::new("pwd | /bin/pwd | GREEN", "");
    fs::create_dir(site.path("other")).unwrap();
    fs::write(site.path("work/toolbound.toml"), "workspace = \"../other\"").unwrap();
    let folder_of = |builder: toolbound_runtime::Builder| {
        builder
            .build()
            .unwrap()
            .call(Call::tool("pwd"))
            .output()
            .to_owned()
    };
    assert!(folder_of(builder(&site.folder)).ends_with("/other\n"));
    assert!(folder_of(builder(&site.folder).workspace(site.path("work"))).ends_with("/work\n"));
}

#[test]
fn no_tool_runs_under_settings_that_have_been_tightened_or_were_never_read() {
    let site = Site::new("pwd | /bin/pwd | GREEN", "");
    let early = builder(&site.folder)
        .allowlist(site.path("later/tools.conf"))
        .build()
        .unwrap();
    fs::create_dir(site.path("later")).unwrap();
    fs::copy(
        site.path("work/tool_allowlist.conf"),
        site.path("later/tools.conf"),
    )
    .unwrap();
    fs::write(site.path("work/toolbound.toml"), "sandbox = \"on\"").unwrap();
    for runtime in [&early, &site.runtime] {
        assert!(
            runtime
                .call(Call::tool("pwd"))
                .to_string()
                .contains("must restart the server")
        );
    }
}
