//! `std:tool` and `std:tools`: tools that a script registers for itself, and the host's.

use super::support::{ENTRIES, ERROR_VALUE};
use crate::library::definition::StdModule;
use crate::machine::Run::LeftOut;
use crate::machine::{Native, Run};

const DISCOVERY: Run = LeftOut("listing the host's tools from a script");

pub(super) static TOOL: StdModule = StdModule {
    name: "tool",
    natives: &[],
    source: include_str!("tool.nd"),
    globals: &[],
};

pub(super) static TOOLS: StdModule = StdModule {
    name: "tools",
    natives: &[
        Native::global("tool_available", DISCOVERY).exported_as("available"),
        Native::global("tool_describe", DISCOVERY).exported_as("describe"),
    ],
    source: include_str!("tools.nd"),
    globals: &[],
};

pub(super) static REGISTRY: StdModule = StdModule {
    name: "_tool_registry",
    natives: &[ENTRIES, ERROR_VALUE],
    source: include_str!("tool_registry.nd"),
    globals: &[
        "tool_register",
        "tool_unregister",
        "tool_invoke",
        "tool_lookup",
        "tool_list",
        "tool_has",
    ],
};
