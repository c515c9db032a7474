//! The builtins and the `std:` modules: one file each, listed here.

mod basics;
mod concurrency;
mod definition;
mod flow;
mod left_out;
mod memory;
mod modules;
mod runtime;
mod search;
mod support;
mod tasks;
mod tool;

pub(crate) use self::definition::StdModule;
pub(crate) use self::flow::STEP_GUARD;
use crate::machine::Native;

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
    for module in modules() {
        if let Some(native) = module
            .natives
            .iter()
            .find(|native| native.global_name() == Some(name))
        {
            return Some(Builtin::Native(native));
        }
        if module.globals.contains(&name) {
            return Some(Builtin::Written(module));
        }
    }
    None
}

/// Which module to import for a function.
pub(crate) fn import_hint(name: &str) -> Option<String> {
    let declaration = format!("export fn {name}(");
    let exports = |module: &&StdModule| {
        module
            .natives
            .iter()
            .any(|native| native.is_exported() && native.name() == name)
            || module.source.contains(&declaration)
    };
    // `std:memory` has a `get` and a `delete` too, but those for maps are the ones meant.
    let module = module("collections")
        .into_iter()
        .chain(modules().filter(|module| module.is_offered()))
        .find(exports)?
        .name;
    Some(format!(
        "add `import \"std:{module}\" as {module}` at the top, then call `{module}.{name}(...)`"
    ))
}
