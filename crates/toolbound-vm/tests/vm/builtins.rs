//! Drives every function in the library's registry with awkward arguments.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use toolbound_vm::internal::{LibraryFunction, library_functions, with_eager_collection};
use toolbound_vm::{Budget, CallId, Data, Host, Limits, Script, ToolReply};

use crate::{child, limits, transcript};

/// Statements that leave an awkward value in `v`.
const AWKWARD: &[&str] = &[
    r#"let v = "a, \"b\" 1\n" * 30000i"#,
    r#"let v = "é" * 150000i"#,
    r#"let v = "7" * 100000i"#,
    r#"let v = "[(" * 50000i"#,
    r#"let v = ["ab" * 100000i] * 20000i"#,
    "let v = [1i] * 50000i",
    "let v = []; for i in range(10000i) { v = [v] }",
    r#"let v = {}; for i in range(5000i) { v = {"k": {f: v}} }"#,
    "let v = [0i]; for i in range(60i) { v = [v, v] }",
    "let v = []; push(v, v); push(v, [v])",
    r#"let v = {}; v["a"] = v; v["b"] = {f: v}"#,
    "let v = {f: nil}; v.f = v",
    "let v = 9223372036854775807i",
    "let v = -9223372036854775807i - 1i",
    "let v = 3i; for i in range(14i) { v = v * v }",
    "let v = 1e308 * 10",
    "let v = 1e308 * 10 - 1e308 * 10",
    "let v = 1e18",
];

const HUGE: &[&str] = &[
    r#"let v = "aé, \"b\" 1\n" * 1200000i"#,
    r#"let v = "a" * 12000000i"#,
    r#"let v = [2i, 1i] * 400000i"#,
];

/// What stands in the other places while one argument is awkward.
const COMPANIONS: &[&str] = &["v", r#""a""#, "2i", "[1i, 2i]", "fn(x) { return x }"];

const ORDINARY: &[&str] = &[
    r#""b a,c\n""#,
    r#""a""#,
    "2i",
    r#"["b" * 30i, "a"]"#,
    r#"{"a": ["b"]}"#,
    "fn(x) { return [x] }",
];

const TICK: Duration = Duration::from_millis(5);

/// After this many, a call has shown that it can be stopped, and is.
const TICKS_PER_CALL: u32 = 3;

/// One function for each piece of code: a member that is also a builtin goes by the builtin.
fn functions_of(group: &str) -> Vec<LibraryFunction> {
    static ALL: LazyLock<Vec<LibraryFunction>> = LazyLock::new(library_functions);
    let all = &*ALL;
    let is_alias = |function: &LibraryFunction| {
        let builtin = function
            .module
            .map(|module| format!("{module}_{}", function.name));
        all.iter().any(|other| {
            other.module.is_none()
                && Some(&other.name) == builtin.as_ref()
                && other.arity == function.arity
        })
    };
    let is_wanted = |function: &&LibraryFunction| {
        function.left_out.is_none() && function.module.unwrap_or("builtins") == group
    };
    all.iter()
        .filter(is_wanted)
        .filter(|function| !is_alias(function))
        .cloned()
        .collect()
}

/// The import that `function` needs, and a call of it.
fn call_of(function: &LibraryFunction, arguments: &[&str]) -> (String, String) {
    let call = format!("{}({})", function.name, arguments.join(", "));
    match function.module {
        Some(module) => (
            format!("import \"std:{module}\" as m\n"),
            format!("m.{call}"),
        ),
        None => (String::new(), call),
    }
}

/// Calls with `special` in each place in turn, and each of `others` in the rest.
fn argument_lists<'a>(
    arity: usize,
    special: &'a str,
    others: &[&'a str],
) -> BTreeSet<Vec<&'a str>> {
    let list = |place, other| {
        (0..arity)
            .map(|position| if position == place { special } else { other })
            .collect()
    };
    (0..arity.max(1))
        .flat_map(|place| others.iter().map(move |&other| list(place, other)))
        .collect()
}

/// A host that is asked for more time at every tick, and so sees how often the clock is read.
#[derive(Default)]
struct Stopwatch {
    /// `None` until the first call starts.
    ticks_left: Cell<Option<u32>>,
    unanswered: RefCell<Vec<CallId>>,
    last_read: Cell<Option<Duration>>,
    longest_gap: Cell<Duration>,
}

impl Host for Stopwatch {
    fn start_tool(&self, call: CallId, _: &str, _: Data) {
        self.unanswered.borrow_mut().push(call);
    }

    fn wait(&self, _: Option<Instant>) -> Option<(CallId, ToolReply)> {
        Some((
            self.unanswered.borrow_mut().pop()?,
            ToolReply::new(false, "refused"),
        ))
    }

    fn extend_deadline(&self) -> Option<Budget<Instant>> {
        self.read_clock();
        if let Some(left) = self.ticks_left.get() {
            self.ticks_left.set(Some(left.checked_sub(1)?));
        }
        Some(Budget::Limited(Instant::now() + TICK))
    }
}

impl Stopwatch {
    fn read_clock(&self) {
        let now = child::processor_time();
        let gap = self.last_read.replace(Some(now)).map(|last| now - last);
        self.longest_gap
            .set(self.longest_gap.get().max(gap.unwrap_or_default()));
    }
}

/// Runs the calls in as few scripts as their limits let them, since making `v` is most of the work.
fn drive(import: &str, setup: &str, mut calls: &[String], limits: &Limits) {
    let mut stalls = 0;
    while !calls.is_empty() {
        let attempts: String = calls
            .iter()
            .map(|call| format!("\nstarted(); try {{ {call} }} catch e {{ }}"))
            .collect();
        let (source, started, host) = (
            format!("{import}{setup}{attempts}"),
            Cell::new(0),
            Stopwatch::default(),
        );
        let start_call = |_| {
            started.set(started.get() + 1);
            host.ticks_left.set(Some(TICKS_PER_CALL));
            Ok(Data::Nil)
        };
        host.read_clock();
        let outcome = Script::new(&source)
            .limits(limits)
            .timeout(Budget::Limited(TICK))
            .host(&host)
            .function("started", start_call)
            .run();
        host.read_clock();
        assert!(started.get() > 0, "{setup}: {:?}", outcome.error());
        let (place, (gap, memory)) = (
            format!("{setup}; up to {}", calls[started.get() - 1]),
            (host.longest_gap.get(), child::peak_memory()),
        );
        assert!(
            outcome
                .error()
                .is_none_or(|error| error.kind() == "sandbox"),
            "{place}: {:?}",
            outcome.error()
        );
        // A virtual machine's stalls count as processor time, but they do not repeat.
        if gap > Duration::from_millis(250) {
            stalls += 1;
            assert!(stalls < 3, "{place}: no look at the clock for {gap:?}");
            continue;
        }
        assert!(
            memory < 2 * limits.max_memory() as u64 + (24 << 20),
            "{place}: {memory} bytes"
        );
        calls = &calls[started.get()..];
    }
}

/// Gives each value to every function, with a process for each module.
fn drive_all(values: &[&str], companions: &[&str], settings: &[(&str, &str)]) {
    let groups: BTreeSet<String> = library_functions()
        .iter()
        .map(|function| function.module.unwrap_or("builtins").to_owned())
        .collect();
    let groups: Vec<String> = groups
        .into_iter()
        .filter(|group| !functions_of(group).is_empty())
        .collect();
    child::for_each(&groups, Duration::from_secs(600), |group| {
        let (mut import, mut calls) = (String::new(), Vec::new());
        for function in functions_of(group) {
            for arguments in argument_lists(function.arity, "v", companions) {
                let call;
                (import, call) = call_of(&function, &arguments);
                calls.push(call);
            }
        }
        for setup in values {
            calls
                .chunks(40)
                .for_each(|calls| drive(&import, setup, calls, &limits(settings)));
        }
    });
}

#[test]
fn deep_shared_cyclic_and_extreme_arguments_stay_within_the_limits() {
    drive_all(
        AWKWARD,
        COMPANIONS,
        &[("max_memory", "8MiB"), ("max_steps", "400000")],
    );
}

#[test]
fn huge_arguments_do_not_keep_a_builtin_from_the_clock() {
    drive_all(HUGE, &COMPANIONS[..2], &[("max_memory", "64MiB")]);
}

#[test]
fn no_builtin_loses_a_value_to_the_collector() {
    let limits = limits(&[("direct_timeout", "10s")]);
    for function in library_functions()
        .iter()
        .filter(|function| function.left_out.is_none())
    {
        let lists = ORDINARY
            .iter()
            .flat_map(|first| argument_lists(function.arity.min(2), first, ORDINARY))
            .collect::<BTreeSet<_>>();
        let (mut import, mut attempts) = (String::new(), String::new());
        for mut arguments in lists {
            arguments.resize(
                function.arity,
                arguments.last().copied().unwrap_or_default(),
            );
            let call;
            (import, call) = call_of(function, &arguments);
            attempts += &format!("try {{ print({call}) }} catch e {{ print(e) }}\n");
        }
        let source = import + &attempts;
        let usual = || transcript(&Script::new(&source).limits(&limits).run());
        let (first, eager) = (
            usual(),
            transcript(&with_eager_collection(Script::new(&source).limits(&limits)).run()),
        );
        // Clocks and random numbers differ from run to run anyway.
        let varies = || {
            (0..5).any(|_| {
                std::thread::sleep(Duration::from_millis(2));
                usual() != first
            })
        };
        assert!(
            eager == first || varies(),
            "{function:?}:\n{first}\n---\n{eager}"
        );
    }
}

#[test]
fn what_is_left_out_says_so_and_points_to_tool_call() {
    let left_out: Vec<_> = library_functions()
        .into_iter()
        .filter_map(|function| Some((function.left_out?, function)))
        .collect();
    assert!(
        left_out
            .iter()
            .any(|(_, function)| function.name == "subprocess_run")
    );
    for (feature, function) in left_out {
        let (import, call) = call_of(&function, &["1i", "2i"]);
        let said = crate::run(&format!("{import}try {{ {call} }} catch e {{ print(e) }}"));
        assert!(
            said.contains(feature) && said.contains("tool_call"),
            "{call}: {said}"
        );
    }
}

#[test]
fn no_two_functions_share_a_name() {
    let mut seen = BTreeSet::new();
    for function in library_functions() {
        assert!(
            seen.insert((function.module, function.name.clone())),
            "{function:?}"
        );
    }
}
