//! Scripts that call tools.

use std::time::{Duration, Instant};

use insta::assert_snapshot;
use toolbound_runtime::{Call, Data, Overrides, Status};

use crate::{SHELL, Site, builder};

fn run(site: &Site, source: &str) -> String {
    site.runtime.call(Call::script(source)).to_string()
}

#[test]
fn a_scripts_call_passes_the_same_checks() {
    let site = Site::new(&format!("{SHELL}red | /bin/true | RED"), "");
    let source = r#"
        print(tool_call("sh", {script: "echo out; printf '\\377' >&2; exit 2"}))
        for call in [["red", {}], ["sh", {}], ["run_script", {"source": "1"}], ["sh", {"script": "true", "_async": true}]] {
            print(tool_call(call[0], call[1])["error"]["kind"])
        }"#;
    assert_snapshot!(run(&site, source), @r#"
    {"ok": false, "status": "exited", "exit_code": 2, "stdout": "out\n", "stderr": ff, "error": nil}
    blocked
    invalid_arguments
    not_found
    invalid_arguments
    [completed]
    "#);
}

#[test]
fn a_script_is_told_when_a_secret_was_masked() {
    let row = "sh | /bin/sh | GREEN | -c {script:text} | secret=CARGO_PKG_DESCRIPTION";
    let source = r#"for script in ["echo $CARGO_PKG_DESCRIPTION", "echo plain"] {
        print(has_key(tool_call("sh", {"script": script}), "masked"))
    }"#;
    assert_eq!(run(&Site::new(row, ""), source), "true\nfalse\n[completed]");
}

#[test]
fn eight_half_second_tools_finish_within_a_second() {
    let site = Site::new("nap | /bin/sleep | GREEN | 0.5", "");
    let source = r#"for reply in tool_call_all([["nap", {}]] * 8i) { print(reply["ok"]) }"#;
    // A busy machine can delay any one try; calls made in turn would take four seconds every time.
    let quickest = (0..5)
        .map(|_| site.runtime.call(Call::script(source)))
        .find(|result| result.duration() < Duration::from_secs(1));
    assert_eq!(quickest.unwrap().output(), "true\n".repeat(8));
}

#[test]
fn no_more_tools_run_at_once_than_the_runtime_allows() {
    let site = Site::new(SHELL, "[limits]\nmax_running_tools = 1");
    let source = r#"for reply in tool_call_all([["sh", {"script": "mkdir held && sleep 0.05 && rmdir held"}]] * 6i) { print(reply["ok"]) }"#;
    assert_eq!(
        site.runtime.call(Call::script(source)).output(),
        "true\n".repeat(6)
    );
}

#[test]
fn the_end_of_a_script_ends_its_tools() {
    let site = Site::new(SHELL, "");
    let source = r#"tool_call("sh", {"script": "echo $$ > pid; exec sleep 100"})"#;
    let started = Instant::now();
    let result = site
        .runtime
        .call(Call::script(source).limits(Overrides::new().timeout("1s").unwrap()));
    assert!(started.elapsed() < Duration::from_secs(5));
    assert_eq!(
        (result.status(), result.output()),
        (Status::TimedOut, "[Command timed out after 1s]")
    );
    let pid = std::fs::read_to_string(site.path("work/pid")).unwrap();
    assert!(
        std::fs::metadata(format!("/proc/{}", pid.trim())).is_err(),
        "the tool survived"
    );
}

#[test]
fn a_rows_timeout_ends_the_tool_and_not_the_script() {
    let site = Site::new("nap | /bin/sleep | GREEN | 100 | timeout=100ms", "");
    let result = site
        .runtime
        .call(Call::script(r#"print(tool_call("nap", {})["status"])"#));
    assert_eq!(
        (result.status(), result.output()),
        (Status::Completed, "timed_out\n")
    );
}

#[test]
fn tool_output_counts_as_the_scripts_memory() {
    let site = Site::new(SHELL, "[limits]\nmax_memory = \"32MiB\"");
    let fetch =
        |size| format!(r#"len(tool_call("sh", {{"script": "yes | head -c {size}"}})["stdout"])"#);
    let as_garbage = format!("for i in range(12i) {{ {} }}\nprint(\"done\")", fetch("8M"));
    assert_eq!(
        site.runtime.call(Call::script(as_garbage)).output(),
        "done\n"
    );
    let at_once = site.runtime.call(Call::script(format!(
        "try {{ {} }} catch e {{ print(e) }}",
        fetch("33M")
    )));
    assert_eq!(
        (at_once.output(), at_once.error().unwrap().limit()),
        ("", Some("max_memory"))
    );
}

#[test]
fn an_embedders_function_can_be_called() {
    let site = Site::new("", "");
    let runtime = builder(&site.folder)
        .function("count", |values| Ok(Data::Int(values.len() as i64)))
        .build()
        .unwrap();
    assert_eq!(
        runtime
            .call(Call::script("extern count(a, b)\nprint(count(1i, nil))"))
            .output(),
        "2\n"
    );
}

#[test]
fn one_call_cannot_set_a_limit_that_all_share() {
    let shared = Overrides::new().set("max_total_memory", "1MiB").unwrap();
    let result = Site::new("", "")
        .runtime
        .call(Call::script("").limits(shared));
    assert_eq!(crate::kind(&result), "invalid_limits");
}
