//! Lists the library's functions, for the tests and pages that must cover them all.

use limits_core::Limits;
use toolbound_syntax::internal::{StmtKind, statements};

use crate::library::{self, StdModule};
use crate::machine::Run;

/// A builtin, or a function that a `std:` module exports.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LibraryFunction {
    /// What follows `std:` in its import; `None` for a global builtin.
    pub module: Option<&'static str>,
    /// What a script calls it.
    pub name: String,
    /// Its parameters, optional ones included.
    pub arity: usize,
    /// The feature that it stands for, if that is left out.
    pub left_out: Option<&'static str>,
}

/// Every function that a script can call without defining it, under each of its names.
pub fn library_functions() -> Vec<LibraryFunction> {
    let mut functions = Vec::new();
    for module in library::modules() {
        let mut add = |name: &str, is_global: bool, arity, left_out| {
            if is_global || !module.is_internal() {
                let module = if is_global { None } else { Some(module.name) };
                functions.push(LibraryFunction {
                    module,
                    name: name.to_owned(),
                    arity,
                    left_out,
                });
            }
        };
        for native in module.natives {
            let left_out = if let Run::LeftOut(feature) = native.run() {
                Some(feature)
            } else {
                None
            };
            if let Some(name) = native.global_name()
                && name != library::STEP_GUARD
            {
                add(name, true, native.arity(), left_out);
            }
            if let Some(name) = native.member_name()
                && native.is_exported()
            {
                add(name, false, native.arity(), left_out);
            }
        }
        for (name, arity, is_exported) in written_functions(module) {
            if is_exported {
                add(&name, false, arity, None);
            }
            if module.globals.contains(&&*name) {
                add(&name, true, arity, None);
            }
        }
    }
    functions
}

fn written_functions(module: &StdModule) -> impl Iterator<Item = (Box<str>, usize, bool)> {
    let tree = toolbound_syntax::parse(module.source, &Limits::default())
        .expect("the library's source parses");
    statements(tree)
        .into_iter()
        .filter_map(|statement| match statement.kind {
            StmtKind::Fn(declared) => Some((
                declared.name.text,
                declared.function.params.len(),
                declared.exported,
            )),
            _ => None,
        })
}
