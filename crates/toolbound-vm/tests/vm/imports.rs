//! Modules from a loader.

use std::cell::RefCell;

use toolbound_vm::internal::with_eager_collection;
use toolbound_vm::{Outcome, Script};

use crate::transcript;

const FILES: &[(&str, &str)] = &[
    (
        "counter.nd",
        "print(\"loading\"); export let n = 0i; let secret = 1i; export fn bump(by) { if (by == nil) { by = 1i }; n += by }",
    ),
    (
        "lib/index.nd",
        "import \"./deep\"; export { bump } from \"../counter\"; export fn answer() { return base + 2i }",
    ),
    (
        "lib/deep.nd",
        "let base = 40i\nfn broken() { return [][0] }\nfn main() { print(\"not called\") }",
    ),
    ("ping.nd", "import \"./pong\""),
    ("pong.nd", "import \"./ping\""),
    ("mine.nd", "fn sum(xs) { return \"mine\" }"),
    ("bad.nd", "\nlet = 1"),
];

/// The outcome, and the paths that the loader was asked for.
fn run(source: &str) -> (Outcome, Vec<String>) {
    let asked = RefCell::new(Vec::new());
    let load = |path: &str| {
        asked.borrow_mut().push(path.to_owned());
        match FILES.iter().find(|(name, _)| *name == path) {
            None if path == "locked.nd" => Err("permission denied".to_owned()),
            file => Ok(file.map(|(_, text)| text.as_bytes().to_vec())),
        }
    };
    let outcome = with_eager_collection(Script::new(source).loader(load)).run();
    (outcome, asked.take())
}

#[test]
fn each_module_runs_once_and_its_variables_are_live() {
    for (source, expected) in [
        (
            "print(0i); import { n } from \"./counter\"; import \"./lib\" as lib; lib.bump(); lib.bump(2i); print([n, lib.answer()])",
            "loading\n0\n[3, 42]",
        ),
        (
            "import \"./counter.nd\" as c; fn use(m) { m.bump(); let f = m.bump; f(); return m.n }; print(use(c))",
            "loading\n2",
        ),
        (
            "import \"./counter\"; bump = fn() { return 5i }; print(bump())",
            "loading\n5",
        ),
        (
            "import \"./counter\" as c; c.secret",
            "loading\nkey: Missing module export: secret",
        ),
        (
            "import { secret } from \"./counter\"",
            "import: Import failed: counter.nd does not export secret",
        ),
        ("import \"./ping\"", "import: Circular import: ./ping"),
        (
            "import \"std:_tasks\"",
            "import: Import not found: std:_tasks",
        ),
        (
            "import \"./mine\"; import \"std:memory\"; import \"std:collections\"; put(\"k\", 1i); print([sum([]), get(\"k\")])",
            "[\"mine\", 1]",
        ),
        (
            "import \"./counter\" as c; c.n = 5i; c.bump(); print(c.n)",
            "loading\n6",
        ),
        ("import \"./none\"", "import: Import not found: ./none"),
        ("import \"./locked\"", "import: Import failed: ./locked"),
    ] {
        assert_eq!(transcript(&run(source).0), expected, "{source}");
    }
}

#[test]
fn a_path_that_leaves_the_folder_never_reaches_the_loader() {
    for path in ["../x", "./lib/../../x", "/x", "a\\\\b", "a\\0"] {
        let (outcome, asked) = run(&format!("import \"{path}\""));
        assert!(
            transcript(&outcome).starts_with("import: Import leaves the script's folder")
                && asked.is_empty(),
            "{path}"
        );
    }
}

#[test]
fn errors_name_the_module_at_fault() {
    for (source, file) in [
        ("import \"./bad\"", "bad.nd"),
        ("import \"./lib/deep\"; broken()", "lib/deep.nd"),
    ] {
        let (outcome, _) = run(source);
        assert_eq!(
            outcome.error().map(|error| (error.file(), error.line())),
            Some((Some(file), Some(2)))
        );
    }
}

#[test]
fn an_endless_chain_of_imports_ends_at_a_limit() {
    let load = |path: &str| {
        Ok(Some(
            format!(
                "import \"./{}\"",
                path.trim_end_matches(".nd").parse().unwrap_or(0) + 1
            )
            .into_bytes(),
        ))
    };
    let limits = crate::limits(&[("max_memory", "8MiB")]);
    let error = Script::new("import \"./0\"")
        .limits(&limits)
        .loader(load)
        .check();
    assert_eq!(
        error.map_err(|error| error.limit()),
        Err(Some("max_memory"))
    );
}

#[test]
fn an_import_lasts_until_a_let_takes_its_name() {
    crate::check(&[
        (
            r#"import "std:path" as path; let path = path.join(["a", "b"]); print(path)"#,
            "a/b",
        ),
        (
            r#"import "std:math"; let max = max(1i, 2i); print(max)"#,
            "2",
        ),
        (
            r#"import { max } from "std:math"; let a = max(1i, 2i); let max = 5i; print([a, max])"#,
            "[2, 5]",
        ),
    ]);
}

#[test]
fn an_added_export_does_not_turn_a_local_into_a_global() {
    crate::check(&[(
        r#"import "std:collections"
        fn total(n) { if (n == 0i) { return 0i }; sum = n; let rest = total(n - 1i); return sum + rest }
        print(total(3i))"#,
        "6",
    )]);
}

#[test]
fn a_function_that_assigns_an_imported_name_gets_a_local() {
    crate::check(&[
        (
            r#"import "std:math"; fn f(a) { min = a; return min }; print([f(1i), min(3i, 4i)])"#,
            "[1, 3]",
        ),
        (
            r#"import "std:path" as path; fn f() { path = path.join(["a", "b"]); return path }; print([f(), f()])"#,
            r#"["a/b", "a/b"]"#,
        ),
        (
            r#"import "std:math"; fn f() { max = 2i }; max = 1i; f(); print(max)"#,
            "2",
        ),
    ]);
}
