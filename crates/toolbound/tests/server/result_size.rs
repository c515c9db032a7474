//! `max_result_size` and `max_failure_size`: a result fits whole, and what is cut can be read.

use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params, outcome};
use crate::support::{Project, poll};

const TOOLS: &str = "sh | /bin/sh | GREEN | -c {script:text}
auto | /bin/sh | GREEN | -c {script:text} | lane=auto";

const LIMIT: usize = 6_000;
const FAILURE_LIMIT: usize = 2_048;

/// A client that checks the size of every answer.
struct Host(StdioClient);

impl Host {
    fn start(project: &Project, flags: &[&str]) -> Self {
        let mut serve = project.command(&["serve"]);
        serve.args(["--limit", &format!("max_result_size={LIMIT}")]);
        serve.args(["--limit", &format!("max_failure_size={FAILURE_LIMIT}")]);
        Self(StdioClient::spawn(serve.args(flags)))
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let answer = self.0.ask("tools/call", call_params(tool, arguments));
        let result = outcome(&answer);
        let text = answer["result"]["content"][0]["text"].as_str().unwrap();
        let size = text.len().max(json_size(&result));
        assert!(size <= limit_of(&result), "{size} bytes: {result}");
        result
    }

    /// Follows `next_offset` to the end, and joins the answers.
    fn read_all(&mut self, mut query: Value) -> String {
        let mut text = String::new();
        loop {
            let page = self.call("read_output", query.clone());
            assert!(page["ok"] == true && page["truncated"] == false, "{page}");
            text += page["output"].as_str().unwrap();
            match page.get("next_offset") {
                Some(offset) => query["offset"] = offset.clone(),
                None => return text,
            }
        }
    }

    /// Expects `result` to show all of `stream`, or else its ends and the way to the rest.
    #[track_caller]
    fn assert_nothing_is_lost(&mut self, result: &Value, stream: &str, suffix: &str) {
        assert_window(result, stream, suffix);
        if result["truncated"] == true {
            let stored = self.read_all(json!({"output_id": result["output_id"]}));
            assert!(stored == stream, "the stored output differs");
        }
    }
}

fn json_size(result: &Value) -> usize {
    result.to_string().replace('\u{2028}', r"\u2028").len()
}

fn limit_of(result: &Value) -> usize {
    if result["ok"] == false {
        FAILURE_LIMIT
    } else {
        LIMIT
    }
}

#[track_caller]
fn assert_window(result: &Value, stream: &str, suffix: &str) {
    let output = result["output"].as_str().unwrap();
    let shown = output.strip_suffix(suffix).unwrap();
    let total = stream.chars().count();
    assert_eq!(result["total_chars"], total);
    if result["truncated"] == false {
        return assert_eq!(shown, stream);
    }
    let (head, rest) = shown.split_once("\n\n... [OUTPUT TRUNCATED - ").unwrap();
    let (counts, tail) = rest.split_once(" total] ...\n\n").unwrap();
    assert!(stream.starts_with(head) && stream.ends_with(tail) && !tail.is_empty());
    let omitted = total - head.chars().count() - tail.chars().count();
    assert_eq!(
        counts.replace(',', ""),
        format!("{omitted} chars omitted out of {total}")
    );
    assert!(json_size(result) > limit_of(result) - 200, "room is unused");
}

#[test]
fn any_output_fits_with_exact_counts_and_can_be_read_whole() {
    let project = Project::allowing(TOOLS);
    let mut host = Host::start(&project, &["--max-output", "8000"]);
    let mut random = fastrand::Rng::with_seed(1);
    let alphabets = ["a", "\"\\\n\t", "\x01\x1f\u{2028}", "é漢😀", "a\"\x01😀\n"];
    for alphabet in alphabets {
        let alphabet: Vec<_> = alphabet.chars().collect();
        // Lengths on each side of both sizes, and of `max_output`.
        for length in [0, 300, 1_000, 1_900, 5_900, 8_000, 8_001, 30_000] {
            let text: String = (0..length)
                .map(|_| alphabet[random.usize(..alphabet.len())])
                .collect();
            project.write("log", &text);
            for script in ["cat log", "cat log; exit 1"] {
                let result = host.call("sh", json!({"script": script}));
                host.assert_nothing_is_lost(&result, &text, "");
            }
        }
    }
}

#[test]
fn a_result_of_exactly_the_limit_is_left_whole() {
    let project = Project::allowing(TOOLS);
    let mut host = Host::start(&project, &[]);
    for length in LIMIT - 160..LIMIT - 120 {
        let source = format!("print(\"a\" * {length}i)");
        let mut result = host.call("run_script", json!({"source": source}));
        let was_cut = result["truncated"] == true;
        result["output"] = json!("a".repeat(length) + "\n");
        result["truncated"] = json!(false);
        result.as_object_mut().unwrap().remove("output_id");
        assert_eq!(was_cut, json_size(&result) > LIMIT, "{length}");
    }
}

#[test]
fn a_timeout_keeps_its_suffix() {
    let project = Project::allowing(TOOLS);
    let mut host = Host::start(&project, &[]);
    for length in [3_000, 90_000] {
        let text = "\"".repeat(length);
        project.write("log", &text);
        let call = json!({"script": "cat log; sleep 60", "_limits": {"timeout": "2s"}});
        let result = host.call("sh", call);
        host.assert_nothing_is_lost(&result, &text, "\n[Command timed out after 2s]");
    }
}

#[test]
fn a_script_fits_with_its_error_and_notes_and_its_tools_are_not_cut() {
    let project = Project::allowing(TOOLS);
    let mut host = Host::start(&project, &[]);
    let text = "\x01".repeat(9_000);
    project.write("log", &text);
    let source = r#"let log = tool_call("sh", {"script": "cat log"})["stdout"]
        print(log)
        for i in range(9i) { spawn(fn() { throw log }) }
        run_loop()
        fn descend(n) { if (n == 0i) { throw "cause: " + log }; return descend(n - 1i) }
        descend(50i)"#;
    let result = host.call("run_script", json!({"source": source}));
    host.assert_nothing_is_lost(&result, &(text + "\n"), "");
    let error = &result["error"];
    assert!(error["message"].as_str().unwrap().starts_with("cause: "));
    assert!(error["kind"] == "thrown" && error["line"] == 5, "{result}");
    assert!(result["notes"].to_string().contains("were shortened"));
}

#[test]
fn a_job_fits_when_it_is_announced_while_it_runs_and_at_its_end() {
    let project = Project::allowing(TOOLS);
    let mut host = Host::start(&project, &["--limit", "edge_window=4s"]);
    let text = "漢\"".repeat(9_000);
    project.write("log", &text);
    let script = "cat log; until [ -e go ]; do sleep 0.05; done; exit 1";
    let announced = host.call("auto", json!({"script": script}));
    assert_eq!(announced["status"], "running");
    assert_window(&announced, &text, "");

    let question = json!({"job_id": announced["job_id"]});
    assert_window(&host.call("job_status", question.clone()), &text, "");
    project.write("go", "");
    let ended = poll(|| {
        let job = host.call("job_status", question.clone());
        if job["ok"].is_null() { None } else { Some(job) }
    });
    let ended = ended.unwrap();
    host.assert_nothing_is_lost(&ended, &text, "");
    assert_eq!(host.call("job_status", question), ended);
}

#[test]
fn a_job_of_a_server_without_the_limit_fits_too() {
    let project = Project::allowing(TOOLS);
    let text = "\"".repeat(9_000);
    project.write("log", &text);
    let mut other = StdioClient::start(&project);
    let job = other.call("sh", json!({"script": "cat log", "_async": true}));
    let question = json!({"job_id": job["job_id"], "wait": 14});
    assert_eq!(other.call("job_status", question.clone())["output"], text);

    let mut host = Host::start(&project, &[]);
    let result = host.call("job_status", question);
    host.assert_nothing_is_lost(&result, &text, "");
}

#[test]
fn a_search_gives_every_match_in_answers_that_fit() {
    let project = Project::allowing(TOOLS);
    let mut host = Host::start(&project, &[]);
    let lines = (0..300).map(|number| format!("hit {number} {}\n", "\x01".repeat(380)));
    project.write("log", lines.collect::<String>());
    let result = host.call("sh", json!({"script": "cat log"}));
    let found = host.read_all(json!({"output_id": result["output_id"], "pattern": "hit"}));
    for number in 0..300 {
        assert_eq!(found.matches(&format!(":hit {number} ")).count(), 1);
    }
}

#[test]
fn the_flags_of_serve_win_over_the_settings_and_refuse_a_bad_value() {
    let project = Project::allowing(TOOLS);
    project.configure("[limits]\nmax_output = 300\nmax_result_size = '1MiB'");
    let mut host = Host::start(&project, &["--max-output", "500"]);
    let result = host.call("sh", json!({"script": "seq 999"}));
    assert_eq!(result["output"].as_str().unwrap().len(), 500);

    let refused = project.run(&["serve", "--limit", "max_result_size=100"]);
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.contains("give 2KiB or more"), "{refused:?}");
}
