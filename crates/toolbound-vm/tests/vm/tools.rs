//! Tool calls, against a host that answers the newest call first.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use limits_core::Budget;
use limits_core::internal::Allowance;
use serde_json::Value;
use toolbound_vm::internal::{with_allowance, with_eager_collection, with_reservation};
use toolbound_vm::{CallId, Data, Ending, Host, Outcome, Script, ToolReply};

use crate::{limits, transcript};

struct Workshop {
    memory: Allowance,
    running: RefCell<Vec<(CallId, String, Value)>>,
    started: Cell<usize>,
    most_at_once: Cell<usize>,
    cancelled: Cell<usize>,
    printed: RefCell<String>,
    extension: Cell<Option<Budget<Instant>>>,
}

impl Host for Workshop {
    fn start_tool(&self, call: CallId, name: &str, arguments: Data) {
        let mut running = self.running.borrow_mut();
        running.push((
            call,
            name.to_owned(),
            serde_json::to_value(arguments).expect("data is JSON"),
        ));
        self.started.set(self.started.get() + 1);
        self.most_at_once
            .set(self.most_at_once.get().max(running.len()));
    }

    /// Answers only when the script has nothing else to do.
    fn wait(&self, until: Option<Instant>) -> Option<(CallId, ToolReply)> {
        if until.is_some_and(|until| until <= Instant::now()) {
            return None;
        }
        let (call, name, arguments) = self.running.borrow_mut().pop()?;
        let exited = |stdout| {
            ToolReply::new(true, "exited")
                .exit_code(0)
                .output(stdout, Vec::new())
        };
        let size = arguments["size"].as_u64().unwrap_or(0) as usize;
        let reply = match name.as_str() {
            "echo" => exited(arguments.to_string().into_bytes()),
            "binary" => exited(vec![0xFF, 0]),
            "fill" => match self.memory.reserve(size) {
                Some(reservation) => with_reservation(exited(vec![b'x'; size]), reservation),
                None => ToolReply::out_of_memory(size),
            },
            _ => ToolReply::new(false, "refused").error("not_found", name),
        };
        Some((call, reply))
    }

    fn cancel_tool(&self, _: CallId) {
        self.cancelled.set(self.cancelled.get() + 1);
    }

    fn printed(&self, text: &str) {
        self.printed.borrow_mut().push_str(text);
    }

    fn extend_deadline(&self) -> Option<Budget<Instant>> {
        self.extension.take()
    }
}

impl Workshop {
    fn new() -> Self {
        Self {
            memory: Allowance::new(16 << 20),
            running: RefCell::default(),
            started: Cell::new(0),
            most_at_once: Cell::new(0),
            cancelled: Cell::new(0),
            printed: RefCell::default(),
            extension: Cell::new(None),
        }
    }

    fn run(&self, source: &str, settings: &[(&str, &str)]) -> Outcome {
        let limits = limits(&[settings, &[("max_memory", "16MiB")]].concat());
        with_allowance(
            Script::new(source).limits(&limits).host(self),
            self.memory.clone(),
        )
        .run()
    }
}

#[test]
fn a_call_gives_a_map() {
    for (source, expected) in [
        (
            r#"print(tool_call("echo"))"#,
            r#"{"ok": true, "status": "exited", "exit_code": 0, "stdout": "{}", "stderr": "", "error": nil}"#,
        ),
        (
            r#"print(tool_call("echo", {n: 1i, xs: ["a", 2]})["stdout"])"#,
            r#"{"n":1,"xs":["a",2.0]}"#,
        ),
        (
            r#"let r = tool_call("nope", {}); print([r["ok"], r["exit_code"], r["error"]])"#,
            r#"[false, nil, {"kind": "not_found", "message": "nope"}]"#,
        ),
        (
            r#"let out = tool_call("binary")["stdout"]; print([type(out), out, len(out)])"#,
            r#"["bytes", ff00, 2]"#,
        ),
        (
            r#"for r in tool_call_all([["echo", {n: 1i}], ["echo"]]) { print(r["stdout"]) }; print(tool_call_all([]))"#,
            "{\"n\":1}\n{}\n[]",
        ),
        (
            r#"tool_call("echo", ["-l"])"#,
            "type: tool_call(name, args) expects a map or record of arguments",
        ),
        (
            r#"tool_call("echo", {n: 1e308 * 10})"#,
            "type: Cannot pass inf out of the script",
        ),
    ] {
        let host = Workshop::new();
        assert_eq!(
            transcript(&with_eager_collection(Script::new(source).host(&host)).run()),
            expected,
            "{source}"
        );
    }
    assert_eq!(
        crate::run(r#"print(tool_call("echo")["status"])"#),
        "refused"
    );
}

#[test]
fn calls_overlap_up_to_the_limit_and_results_keep_their_order() {
    for body in [
        "let calls = []; for n in range(10i) { push(calls, [\"echo\", {n: n}]) }; let results = tool_call_all(calls)",
        "let results = [nil] * 10i; for n in range(10i) { spawn(fn() { results[n] = tool_call(\"echo\", {n: n}) }) }; run_loop()",
    ] {
        let host = Workshop::new();
        let source = format!(
            "{body}; let seen = \"\"; for r in results {{ seen += r[\"stdout\"][5] }}; print(seen)"
        );
        assert_eq!(
            transcript(&host.run(&source, &[("max_parallel_tools", "4")])),
            "0123456789"
        );
        assert_eq!(host.most_at_once.get(), 4);
    }
}

#[test]
fn no_tool_starts_from_a_batch_that_is_malformed_or_too_large() {
    let host = Workshop::new();
    assert!(transcript(&host.run(r#"tool_call_all([["echo"], 5i])"#, &[])).starts_with("type: "));
    let outcome = host.run(
        r#"tool_call_all([["echo"]] * 3i)"#,
        &[("max_tool_calls", "2")],
    );
    assert_eq!(
        (
            outcome.error().and_then(|error| error.limit()),
            host.started.get()
        ),
        (Some("max_tool_calls"), 0)
    );
    assert_eq!(
        host.run(
            r#"tool_call_all([["echo"]] * 2i)"#,
            &[("max_tool_calls", "2")]
        )
        .ending(),
        Ending::Completed
    );
}

#[test]
fn cancelling_a_task_stops_its_tools_and_drops_the_rest() {
    let host = Workshop::new();
    let source = r#"let t = spawn(fn() { tool_call_all([["echo"]] * 5i); print(0i) }); spawn(fn() { cancel(t) }); run_loop(); print(tool_call("echo")["ok"])"#;
    assert_eq!(
        transcript(&host.run(source, &[("max_parallel_tools", "2")])),
        "true"
    );
    assert_eq!((host.started.get(), host.cancelled.get()), (3, 2));
}

#[test]
fn output_counts_once_and_garbage_makes_way_for_it() {
    let host = Workshop::new();
    let source = r#"for i in range(4i) { let r = tool_call("fill", {size: 14000000i}); print(len(r["stdout"])) }"#;
    assert_eq!(
        transcript(&host.run(source, &[])),
        ["14000000"; 4].join("\n")
    );
    let outcome = host.run(r#"tool_call_all([["fill", {size: 9000000i}]] * 2i)"#, &[]);
    assert_eq!(
        outcome.error().map(|error| (error.limit(), error.line())),
        Some((Some("max_memory"), Some(1)))
    );
    assert_eq!(host.memory.used(), 0);
}

#[test]
fn the_host_sees_all_output_and_may_extend_the_deadline() {
    let host = Workshop::new();
    let source = "print(\"x\" * 300i); wait(spawn(fn() { sleep(30) }))";
    host.extension.set(Some(Budget::Limited(
        Instant::now() + Duration::from_secs(600),
    )));
    let settings = [("direct_timeout", "5ms"), ("max_output", "200")];
    assert_eq!(host.run(source, &settings).ending(), Ending::Completed);
    assert_eq!(host.printed.take(), "x".repeat(300) + "\n");
    assert_eq!(host.run(source, &settings).ending(), Ending::TimedOut);
}
