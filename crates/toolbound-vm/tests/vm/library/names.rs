//! Errors name a function as the manual does.

use std::collections::HashSet;

use toolbound_vm::internal::library_functions;

use crate::run_with;

/// Global builtins with an underscore that the manual teaches.
const DOCUMENTED: &[&str] = &[
    "has_key",
    "index_of",
    "tool_call",
    "tool_call_all",
    "run_loop",
];

#[test]
fn no_error_of_a_module_names_the_builtin_behind_it() {
    let functions = library_functions();
    let mut hidden = HashSet::from(["budget_limits"]);
    for function in &functions {
        let name = &*function.name;
        if function.module.is_none() && name.contains('_') && !DOCUMENTED.contains(&name) {
            hidden.insert(name);
        }
    }
    // `sys.memory_get` shares its name with a builtin.
    for function in &functions {
        if function.module.is_some() {
            hidden.remove(&*function.name);
        }
    }
    let mut attempts = vec![
        "\"a\".split(1i)".to_owned(),
        "\"a\".trim()".to_owned(),
        "\"a\" - 1i".to_owned(),
        "parseInt(\"1\")".to_owned(),
        "for c in \"a\" { }".to_owned(),
        "workflow w { step a { action agent \"x\" with { } } }; throw run_workflow(w)[\"error\"]"
            .to_owned(),
        "workflow w { step a { checkpoint \"c\" } }
        goal g over w { until reached(\"c\") budget { limits: {a: 1i} } }; run_goal(g)"
            .to_owned(),
    ];
    let mut imports = String::new();
    for function in &functions {
        let Some(module) = function.module else {
            continue;
        };
        let import = format!("import \"std:{module}\" as {module}\n");
        if !imports.contains(&import) {
            imports += &import;
        }
        for argument in ["nil", "\"a\"", "[true]"] {
            let arguments = vec![argument; function.arity].join(", ");
            attempts.push(format!("return {module}.{}({arguments})", function.name));
        }
    }
    let mut source = imports
        + r#"fn show(attempt) {
            let result = nil
            try { result = attempt() } catch e { result = e }
            if (type(result) == "error") { print("\(result.message) \(result.hint)") }
        }"#;
    for attempt in attempts {
        source += &format!("\nshow(fn() {{ {attempt} }})");
    }

    let outcome = run_with(&source, &[("max_output", "1000000")]);
    assert_eq!(outcome.error(), None);
    let printed = outcome.output().into_text();
    assert!(printed.lines().count() > 500);
    let words = printed.split(|c: char| !c.is_alphanumeric() && c != '_');
    let shown: HashSet<&str> = words.filter(|word| hidden.contains(word)).collect();
    assert!(shown.is_empty(), "{shown:?}");
}
