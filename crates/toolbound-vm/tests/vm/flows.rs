//! Workflows and goals, and `std:async`, `memory`, `runtime`, `tool` and `tools`.

use std::cell::RefCell;
use std::time::Instant;

use toolbound_vm::{CallId, Data, Host, Script, ToolReply};

use crate::{check, failure, limits, read, run, run_with, scripts_in, transcript};

/// Each `.out` file is what the reference implementation printed.
#[test]
fn programs_match_the_reference() {
    let mut programs = scripts_in("nodus/corpus");
    let is_ours = |name: &str| {
        ["flow_", "std_memory_", "std_runtime_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    programs.retain(|(name, _)| is_ours(name));
    assert_eq!(programs.len(), 11);
    let more = scripts_in("nodus-flows");
    assert!(!more.is_empty());
    for (name, path) in programs.into_iter().chain(more) {
        assert_eq!(
            run(&read(&path)),
            read(&path.with_extension("out")).trim_end(),
            "{name}"
        );
    }
}

#[test]
fn the_manuals_examples_print_what_it_says() {
    let manual = include_str!("../../../../docs/workflows.md");
    let blocks: Vec<&str> = manual.split("```").skip(1).step_by(2).collect();
    assert!(!blocks.is_empty());
    for pair in blocks.chunks(2) {
        let source = pair[0].strip_prefix("nodus\n").expect("an example");
        let printed = pair[1].strip_prefix("text\n").expect("its output");
        assert_eq!(
            transcript(&Script::new(source).host(&Echo::default()).run()),
            printed.trim_end()
        );
    }
}

#[test]
fn a_level_of_a_plan_is_in_the_declared_order() {
    check(&[(
        "workflow w { step z {} step m {} step a {} step y after a {} step k after z {} step b after m, z {} }
        print(plan_workflow(w)[\"levels\"])",
        r#"[["z", "m", "a"], ["y", "k", "b"]]"#,
    )]);
}

/// The reference refuses these, mostly because it must write every run to disk.
#[test]
fn a_flow_in_memory_can_hold_any_value() {
    check(&[
        (
            "workflow w(p) { state r = {n: p} state c = channel()
                step a { r.n += 1i; send(c, fn() { return r.n }) }
                step b after a { return recv(c)() } }
            print(run_workflow(w, {p: 4i})[\"steps\"])",
            r#"{"a": nil, "b": 5}"#,
        ),
        (
            "workflow w { state n = 0i step a { n = 1i } step b after a { throw 1i } step u compensates a { n -= 5i } }
            print(run_workflow(w)[\"state\"])",
            r#"{"n": -4}"#,
        ),
        (
            "fn make(k) { workflow w { step a { return k } }; return w }
            print(wait(spawn(fn() { return run_workflow(make(2i))[\"steps\"] })))",
            r#"{"a": 2}"#,
        ),
    ]);
}

#[test]
fn a_union_refuses_records_which_are_never_equal() {
    let outcome = |item: &str| {
        run(&format!(
            "let cyclic = []; push(cyclic, cyclic)
            workflow w {{ state seen = [] with {{ merge: \"union\" }}
                step a {{ seen += [{item}] }} step b {{ seen += [{item}] }} }}
            let r = run_workflow(w); print([r[\"failed\"], len(r[\"state\"][\"seen\"])])"
        ))
    };
    for item in [
        "{id: 1i}",
        "[{\"k\": {id: 1i}}]",
        "cyclic, fn() { }, {id: 1i}",
    ] {
        assert_eq!(outcome(item), r#"[["a", "b"], 0]"#, "{item}");
    }
    for item in [
        "{\"id\": [1i]}",
        "time_seconds(1i)",
        "[time_from_epoch_ms(0i)]",
    ] {
        assert_eq!(outcome(item), "[[], 1]", "{item}");
    }
}

#[test]
fn only_its_workflow_can_run_a_step() {
    for call in [
        "body(nil)",
        "body({input: fn(self, name) { return 1i }})",
        "c.map([nil], body)",
        "workflow v { step s { body(nil) } }; throw run_workflow(v)[\"error\"]",
        "w[\"steps\"][0i][\"fn\"] = fn(frame) { body(frame) }; throw run_workflow(w)[\"error\"]",
    ] {
        let printed = run(&format!(
            "import \"std:collections\" as c
            workflow w {{ step a {{ }} step b after a {{ print(\"ran\") }} }}
            let body = w[\"steps\"][1i][\"fn\"]
            try {{ {call} }} catch e {{ print(e.message) }}"
        ));
        assert!(
            printed.starts_with("Workflow step 'w.b' cannot be called directly"),
            "{call}: {printed}"
        );
    }
}

#[test]
fn only_memory_bounds_a_fan_out() {
    let source =
        "workflow w { step xs { return range(5000i) } step y each x in xs { return len(xs) - x } }
        print(run_workflow(w)[\"steps\"][\"y\"][4999i])";
    assert_eq!(transcript(&run_with(source, &[])), "1");
}

#[test]
fn only_what_fails_the_run_is_a_warning_and_it_has_its_line() {
    let source = "workflow w { step a with { allow_failure: true } { throw 1i }
        step b with { retries: 2i } { pritn(1i) } }
        run_workflow(w)";
    let outcome = run_with(source, &[]);
    let [warning] = outcome.warnings() else {
        panic!("{:?}", outcome.warnings())
    };
    assert!(
        warning.contains(":2:") && warning.contains("Undefined function: pritn"),
        "{warning}"
    );
}

#[test]
fn a_flow_declared_in_a_step_sees_both_flows_cells() {
    check(&[(
        "workflow outer { state a = 1i
            step s { let k = 10i
                workflow inner { state b = a + k step t { b += 1i; a = b } }
                return run_workflow(inner)[\"state\"] } }
        let r = run_workflow(outer); print([r[\"steps\"], r[\"state\"]])",
        r#"[{"s": {"b": 12}}, {"a": 12}]"#,
    )]);
}

#[test]
fn a_step_can_wait_for_more_steps_than_a_function_has_registers() {
    let names: Vec<String> = (0..600).map(|n| format!("s{n}")).collect();
    let steps: String = names
        .iter()
        .map(|name| format!("step {name} {{ return 1i }}\n"))
        .collect();
    let source = format!(
        "workflow w {{ {steps} step last after {} {{ return s0 + s599 }} }}\nprint(run_workflow(w)[\"steps\"][\"last\"])",
        names.join(", ")
    );
    assert_eq!(transcript(&run_with(&source, &[])), "2");
}

#[test]
fn a_timeout_ends_the_attempt_however_it_resists() {
    for (body, printed) in [
        ("while (true) {}", ""),
        (
            "try { sleep(1e9) } catch e { print(\"caught\") } finally { print(\"finally\") }",
            "finally\nfinally\n",
        ),
        ("try { sleep(1e9) } finally { return \"swallowed\" }", ""),
        (
            "workflow inner { step a { try { sleep(1e9) } finally { print(\"inner\") } } }; run_workflow(inner)",
            "inner\ninner\n",
        ),
    ] {
        let source = format!(
            "workflow w {{ step a with {{ timeout_ms: 100i, retries: 1i }} {{ {body} }} step b after a {{}} }}
            let r = run_workflow(w); print([r[\"error\"], values(r[\"statuses\"]), values(r[\"attempts\"])])"
        );
        let outcome = run_with(&source, &[("max_steps", "unlimited")]);
        assert_eq!(
            transcript(&outcome),
            format!(r#"{printed}["Task timed out", ["failed", "upstream_failed"], [2.0]]"#),
            "{body}"
        );
        assert!(
            matches!(outcome.warnings(), [only] if only.contains("timed out")),
            "{body}: {:?}",
            outcome.warnings()
        );
    }
}

#[test]
fn a_timeout_that_is_not_needed_holds_nothing_up() {
    check(&[(
        "workflow inner { step a with { timeout_ms: 1e9 } { return 1i } }
        workflow w { step a with { timeout_ms: 1e9 } { return run_workflow(inner)[\"steps\"] } }
        print(run_workflow(w)[\"steps\"])",
        r#"{"a": {"a": 1}}"#,
    )]);
}

#[test]
fn a_blocked_step_is_a_deadlock_but_a_blocked_bystander_is_not() {
    check(&[
        (
            "workflow w { step a { recv(channel()) } }
            try { run_workflow(w) } catch e { print(e.kind) }
            workflow v { step a { return 1i } }
            print(run_workflow(v)[\"steps\"])",
            r#"deadlock|{"a": 1}"#,
        ),
        (
            "let c = channel(); spawn(fn() { print(recv(c)) })
            workflow w { step a {} }
            run_workflow(w); send(c, 1i); run_loop()",
            "1",
        ),
    ]);
}

#[test]
fn a_spent_limit_is_never_caught_retried_or_compensated() {
    for (body, limit, value) in [
        ("while (true) {}", "max_steps", "200000"),
        ("fn f() { f() }; f()", "max_frames", "100"),
        (
            "let s = \"x\"; while (true) { s += s }",
            "max_memory",
            "8MiB",
        ),
        (
            "while (true) { action tool \"echo\" with {} }",
            "max_tool_calls",
            "3",
        ),
        ("sleep(1e9)", "direct_timeout", "1s"),
    ] {
        let source = format!(
            "workflow w {{
                step first {{}}
                step a after first with {{ retries: 3i, allow_failure: true }} {{ print(\"once\"); {body} }}
                step b after a with {{ on: [\"failed\"] }} {{ print(\"handled\") }}
                step undo compensates first {{ print(\"undone\") }} }}
            try {{ run_workflow(w) }} catch e {{ print(\"caught\") }} finally {{ print(\"finally\") }}"
        );
        let outcome = run_with(&source, &[(limit, value)]);
        let error = outcome.error().expect("the limit ends the run");
        assert_eq!(
            (outcome.output().text(), error.kind()),
            ("once\n", "sandbox"),
            "{limit}"
        );
    }
}

#[test]
fn the_engines_own_loops_are_bounded_by_the_runs_limits() {
    let nesting = "workflow w { step a { return run_workflow(w) } }; run_workflow(w)";
    let fan_out =
        "workflow w { step a { return range(30000i) } step b each x in a {} }; run_workflow(w)";
    let ends_by = |source: &str, limit, value| {
        assert_eq!(
            failure(source, &[(limit, value)]).limit(),
            Some(limit),
            "{source}"
        );
    };
    for source in [
        nesting,
        fan_out,
        "workflow w { step a with { retries: 1e18 } { throw 1i } }; run_workflow(w)",
        "workflow w { step a { checkpoint \"x\" } }
        goal g over w { until !reached(\"x\") budget { max_iterations: 1e18 } }; run_goal(g)",
        "import \"std:async\" as async; async.worker_pool(fn(x) {}, 1e18)",
    ] {
        ends_by(source, "max_steps", "300000");
    }
    let hoarding = "for i in range(100i) { memory_put(str(i), range(10000i)) }";
    for source in [nesting, fan_out, hoarding] {
        ends_by(source, "max_memory", "3MiB");
    }
}

#[test]
fn reading_one_item_of_a_cell_does_not_copy_the_rest() {
    let steps = |size: usize| {
        let source = format!(
            "workflow w {{ state xs = range({size}i) step a {{ for i in range(len(xs)) {{ xs[i] = xs[i] + 1i }} }} }}; run_workflow(w)"
        );
        run_with(&source, &[]).steps()
    };
    assert!(steps(10_000) < 11 * steps(1_000));
}

#[test]
fn mistakes_in_a_flow_are_named() {
    for (flow, kind, said) in [
        (
            "state n = 0i with { merge: \"sum\" } step a { n = 1i }",
            "syntax",
            "only `+=` can write it",
        ),
        (
            "state n = [] with { merge: \"append\" } step a { n[0i] = 1i }",
            "syntax",
            "only `+=` can write it",
        ),
        (
            "state n = 0i with { merge: str(1i) } step a {}",
            "syntax",
            "must be a literal",
        ),
        (
            "state n = 0i with { merge: \"max\" } step a {}",
            "type",
            "unknown policy 'max'",
        ),
        (
            "state n = \"\" with { merge: \"sum\" } step a {}",
            "type",
            "its first value must be a number",
        ),
        (
            "state n = 0i with { merge: \"sum\" } step a { n += 1i } step b { print(n) }",
            "workflow_error",
            "does not run after step 'a'",
        ),
        (
            "step a {} step b {} step u compensates a after b {}",
            "syntax",
            "cannot declare `after`",
        ),
        (
            "step a with { worker: \"gpu\" } {}",
            "sandbox",
            "leaves out remote workers",
        ),
    ] {
        let error = failure(&format!("workflow w {{ {flow} }}\nrun_workflow(w)"), &[]);
        assert!(
            error.kind() == kind && error.message().contains(said),
            "{flow}: {error}"
        );
    }
    for (flow, budget, said) in [
        (
            "v { step a { checkpoint \"x\" } }",
            "max_iterations: 1i",
            "not declared in this file",
        ),
        (
            "w { step a { if (true) { checkpoint \"x\" } } }",
            "max_iterations: 1i",
            "every checkpoint in 'w' is conditional",
        ),
        (
            "w { step a when !reached(\"x\") { checkpoint \"x\" } }",
            "max_iterations: 1i",
            "is conditional",
        ),
        (
            "w(p) { step a { checkpoint \"x\" } }",
            "max_iterations: 1i",
            "declares parameter(s) 'p'",
        ),
        (
            "w { step a { checkpoint \"x\" } }",
            "limits: {tokens: 1i}",
            "leaves out a goal's metered `limits`",
        ),
    ] {
        let source = format!(
            "workflow {flow}\ngoal g over w {{ until reached(\"x\") budget {{ {budget} }} }}\nrun_goal(g)"
        );
        let error = failure(&source, &[]);
        assert!(error.message().contains(said), "{flow}: {error}");
    }
}

#[test]
fn an_action_that_is_left_out_fails_its_step_by_name() {
    for (action, feature) in [("agent", "agents"), ("emit", "the event bus")] {
        let source = format!(
            "workflow w {{ step a {{ action {action} \"x\" with {{}} }} }}; print(run_workflow(w)[\"error\"])"
        );
        assert!(
            run(&source).contains(&format!("leaves out {feature}")),
            "{action}"
        );
    }
}

#[test]
fn a_goal_stops_at_its_deadline_or_when_it_has_nowhere_to_resume() {
    for (body, budget, category) in [
        (
            "checkpoint \"x\"; sleep(5i); throw 1i",
            "deadline_ms: 20i",
            "budget_exhausted",
        ),
        (
            "checkpoint \"x\" } step b after a { throw 1i } step u compensates a {",
            "max_iterations: 2i",
            "resume_failed",
        ),
        (
            "throw 1i; checkpoint \"x\"",
            "max_iterations: 2i",
            "no_checkpoint_reached",
        ),
    ] {
        let source = format!(
            "workflow w {{ step a {{ {body} }} }}
            goal g over w {{ until reached(\"x\") budget {{ {budget} }} }}
            print(run_goal(g).payload[\"category\"])"
        );
        assert_eq!(run(&source), category);
    }
}

#[test]
fn each_run_has_its_own_memory_and_registry() {
    let source = "print([memory_keys(), tool_list()]); memory_put(\"k\", 1i)
        tool_register({name: \"a.b\", description: \"d\", handler: fn(args) {}})";
    assert_eq!([run(source), run(source)], ["[[], []]"; 2]);
}

/// Has one tool, `echo`, which prints its `text`. It answers only once the script is idle.
#[derive(Default)]
struct Echo {
    running: RefCell<Vec<(CallId, ToolReply)>>,
    /// How many calls were running as each one started.
    overlaps: RefCell<Vec<usize>>,
}

impl Host for Echo {
    fn start_tool(&self, call: CallId, name: &str, arguments: Data) {
        let arguments = serde_json::to_value(arguments).expect("data is JSON");
        let reply = match (name, arguments["text"].as_str()) {
            ("echo", Some(text)) => ToolReply::new(true, "exited")
                .exit_code(0)
                .output(text.into(), Vec::new()),
            _ => ToolReply::new(false, "refused").error("not_found", name),
        };
        self.overlaps.borrow_mut().push(self.running.borrow().len());
        self.running.borrow_mut().push((call, reply));
    }

    fn wait(&self, until: Option<Instant>) -> Option<(CallId, ToolReply)> {
        let is_idle = until.is_none_or(|until| until > Instant::now());
        is_idle.then(|| self.running.borrow_mut().pop()).flatten()
    }
}

#[test]
fn the_tools_of_independent_steps_run_together() {
    let source = "fn tool_call(name, args) { throw \"an action does not use the script's names\" }
        workflow w {
            step words { return [\"a\", \"b\", \"c\"] }
            step said each word in words { return (action tool \"echo\" with { text: word })[\"stdout\"] }
        }
        print(run_workflow(w)[\"steps\"][\"said\"])";
    let host = Echo::default();
    assert_eq!(
        transcript(&Script::new(source).host(&host).run()),
        r#"["a", "b", "c"]"#
    );
    assert_eq!(*host.overlaps.borrow(), [0, 1, 2]);
}

#[test]
fn the_tool_modules_reach_the_host_within_the_limit_on_calls() {
    let source = "import \"std:tool\" as tool; import \"std:tools\" as tools
        print(tools.execute(\"echo\", {text: \"a\"})[\"stdout\"])
        print(tool.invoke(\"echo\", {text: \"b\"})[\"stdout\"])
        print(tool.invoke(\"absent\").payload[\"category\"])
        tool.invoke(\"echo\", {text: \"one too many\"})";
    let outcome = Script::new(source)
        .limits(&limits(&[("max_tool_calls", "3")]))
        .host(&Echo::default())
        .run();
    assert_eq!(outcome.output().text(), "a\nb\ntool_not_found\n");
    assert_eq!(
        outcome.error().and_then(|error| error.limit()),
        Some("max_tool_calls")
    );
}
