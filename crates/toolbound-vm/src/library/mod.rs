//! The builtins and the `std:` modules: one file each, listed here.

mod basics;
mod concurrency;
mod flow;
mod left_out;
mod memory;
mod modules;
mod native;
mod runtime;
mod search;
mod support;
mod tasks;
mod tool;

pub(crate) use native::{Native, Run, StdModule};

static MODULES: &[&StdModule] = &[
    &basics::MODULE,
    &tasks::MODULE,
    &concurrency::MODULE,
    &flow::BUILTINS,
    &flow::ENGINE,
    &flow::FRAME,
    &flow::GRAPH,
    &flow::PURSUIT,
    &flow::REPORT,
    &memory::MODULE,
    &memory::STORE,
    &runtime::MODULE,
    &tool::REGISTRY,
    &tool::TOOL,
    &tool::TOOLS,
];

/// What a global name that the script does not declare stands for.
pub(crate) enum Builtin {
    Native(&'static Native),
    /// A function in this module's source.
    Written(&'static StdModule),
}

pub(crate) fn modules() -> impl Iterator<Item = &'static StdModule> {
    MODULES
        .iter()
        .chain(modules::MODULES)
        .copied()
        .chain(left_out::MODULES)
}

pub(crate) fn module(name: &str) -> Option<&'static StdModule> {
    modules().find(|module| module.name == name)
}

/// Whether the reference has the module at `path`, but without this export.
pub(crate) fn is_addition(path: &str, name: &str) -> bool {
    let added = match path {
        "std:collections" => {
            "sort sort_by slice reverse unique group_by sum min_by max_by get delete entries"
        }
        "std:strings" => "lines words slice pad_left pad_right",
        "std:math" => "parse_float to_fixed",
        "std:json" => "decode decode_lines stringify_lines",
        _ => return false,
    };
    added.split(' ').any(|addition| addition == name)
}

pub(crate) fn builtin(name: &str) -> Option<Builtin> {
    modules().find_map(|module| {
        let native = module
            .natives
            .iter()
            .find(|native| native.global_name() == Some(name));
        native.map(Builtin::Native).or_else(|| {
            module
                .globals
                .contains(&name)
                .then_some(Builtin::Written(module))
        })
    })
}
