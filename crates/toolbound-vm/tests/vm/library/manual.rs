//! The examples in `docs/scripts.md` and in the primer.

use std::path::Path;

use toolbound_vm::PRIMER;
use toolbound_vm::internal::library_functions;

use super::run_on;
use crate::read;

const FOUND: &str = "README.md:3:TODO: a\nsrc/main.rs:1:// TODO: b\nsrc/main.rs:9:// TODO: c\n";

fn manual() -> String {
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/scripts.md"))
}

/// The fenced blocks of one language.
fn blocks<'t>(text: &'t str, language: &str) -> Vec<&'t str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn the_manuals_examples_print_what_it_shows() {
    let manual = manual();
    let (examples, outputs) = (blocks(&manual, "nodus"), blocks(&manual, "text"));
    assert!(!examples.is_empty() && examples.len() == outputs.len());
    for (example, output) in examples.into_iter().zip(outputs) {
        assert_eq!(run_on(FOUND, example).0, output.trim_end(), "{example}");
    }
}

#[test]
fn the_primer_is_short_and_its_example_runs() {
    assert!(PRIMER.chars().count() < 2_900);
    let [example] = blocks(PRIMER, "nodus")[..] else {
        panic!("the primer has one example");
    };
    assert_eq!(run_on(FOUND, example).0, "2 src/main.rs\n1 README.md");
}

#[test]
fn every_function_that_the_primer_lists_exists() {
    let functions = library_functions();
    for module in ["strings", "collections", "math"] {
        let (_, rest) = PRIMER.split_once(&format!("\n- {module}: ")).expect(module);
        let listed = rest.split(['.', '\n']).next().unwrap_or_default();
        for name in listed
            .split(' ')
            .filter_map(|entry| entry.split('(').next())
        {
            assert!(
                functions
                    .iter()
                    .any(|function| function.module == Some(module) && function.name == name),
                "{module}.{name}"
            );
        }
    }
}
