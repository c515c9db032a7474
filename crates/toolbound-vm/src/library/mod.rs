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
