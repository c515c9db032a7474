//! Coroutines, channels and the scheduler, beyond what the corpus shows.

use crate::{check, run_with, transcript};

#[test]
fn a_busy_task_lets_others_run() {
    check(&[(
        "let done = false; spawn(fn() { while (!done) { } }); spawn(fn() { sleep(1); done = true }); run_loop(); print(done)",
        "true",
    )]);
}

#[test]
fn resume_within_a_task_gives_only_what_was_yielded() {
    check(&[
        (
            "let g = coroutine(fn() { for i in range(100000i) { }; yield 7i }); spawn(fn() { print(resume(g)) }); spawn(fn() { print(1i) }); run_loop()",
            "1|7",
        ),
        (
            "let c = channel(); spawn(fn() { print(resume(coroutine(fn() { sleep(1); return recv(c) }))) }); spawn(fn() { send(c, 2i) }); run_loop()",
            "2",
        ),
    ]);
}

#[test]
fn a_coroutine_can_yield_from_deep_within_calls() {
    let source = "fn walk(n) { if (n > 0i) { let mine = [n]; walk(n - 1i); yield mine } }
        let a = coroutine(fn() { walk(300i) }); let b = coroutine(fn() { walk(300i) }); let sum = 0i
        for i in range(300i) { sum += resume(a)[0] + resume(b)[0] }; print(sum)";
    check(&[(source, "90300")]);
}

#[test]
fn waiting_runs_no_more_than_it_must() {
    check(&[
        (
            "let a = spawn(fn() { print(1i) }); spawn(fn() { print(2i) }); wait(a); print(3i)",
            "1|3",
        ),
        (
            "spawn(fn() { spawn(fn() { print(2i) }); print(run_loop()) }); spawn(fn() { print(1i) }); run_loop()",
            "1|2|nil",
        ),
        (
            "spawn_after(20, fn() { print(2i) }); spawn(fn() { sleep_until(0); print(1i) }); run_loop()",
            "1|2",
        ),
        (
            "let t = spawn(fn() { throw 1i }); print(run_loop()); print(run_loop()); wait(t)",
            "[\"1\"]|nil|thrown: 1",
        ),
    ]);
}

#[test]
fn cancel_unwinds_a_task_wherever_it_is() {
    let cancelled = |body: &str| {
        format!(
            "let t = spawn(fn() {{ try {{ {body} }} catch e {{ print(0i) }} finally {{ print(\"f\") }} }}); spawn(fn() {{ print(cancel(t)) }}); run_loop()"
        )
    };
    check(&[
        (&cancelled("sleep(1e9)"), "f|true"),
        (&cancelled("while (true) { }"), "f|true"),
        (&cancelled("yield"), "f|true"),
        (
            &cancelled(
                "resume(coroutine(fn() { try { recv(channel()) } finally { print(\"inner\") } }))",
            ),
            "inner|f|true",
        ),
        (&cancelled("cancel(t); print(0i)"), "f|false"),
        (
            "let t = spawn(fn() { print(0i) }); print([cancel(t), coroutine_status(t), run_loop()])",
            "[true, \"finished\", nil]",
        ),
        (
            "let c = channel(); let t = spawn(fn() { recv(c) }); spawn(fn() { cancel(t); send(c, 1i); print(recv(c)) }); run_loop()",
            "1",
        ),
    ]);
}

#[test]
fn blocked_tasks_are_a_deadlock() {
    check(&[
        (
            "fn idle() { recv(channel()) }; spawn(idle); try { run_loop() } catch e { print(e) }",
            "Deadlock: 1 coroutine(s) blocked on recv() with no possible sender: idle",
        ),
        (
            "fn fill() { let c = channel(1i); send(c, 1i); send(c, 2i) }; wait(spawn(fill))",
            "deadlock: Deadlock: 1 coroutine(s) blocked on send() with no possible receiver: fill",
        ),
        (
            "let c = channel(1i); spawn(fn() { send(c, 1i); send(c, 2i) }); spawn(fn() { close(c); print([recv(c), recv(c), recv(c)]) }); run_loop()",
            "[1, 2, nil]",
        ),
    ]);
}

#[test]
fn failures_that_nobody_waited_for_are_reported_apart_from_the_output() {
    let source = "for i in range(5i) { spawn(fn() { throw i }) }\ntry { wait(spawn(fn() { throw 9i })) } catch e { }\nspawn(fn() { })";
    let outcome = run_with(source, &[("max_task_reports", "2")]);
    assert_eq!(transcript(&outcome), "");
    assert_eq!(
        outcome.warnings(),
        [
            "a task failed: thrown error at <script>:1:35: 0",
            "a task failed: thrown error at <script>:1:35: 1",
            "3 more task(s) failed",
            "1 task(s) did not finish; call `run_loop()` or `wait(task)` after `spawn`",
        ]
    );
}
