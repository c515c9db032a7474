//! Workflows and goals. The engine is written in Nodus, so the run's one budget bounds all of it.
//!
//! [`compiler::flow`](crate::compiler) makes the maps that it runs.

mod merges;

use super::support::{ENTRIES, ERROR_VALUE, FAIL, RETHROW};
use crate::library::definition::StdModule;
use crate::machine::Run::{LeftOut, One, Three, Zero};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

/// The builtin that each step's body calls first, with the step's name. No script can spell it.
pub(crate) const STEP_GUARD: &str = "<step>";

pub(super) static BUILTINS: StdModule = StdModule {
    name: "_flow",
    natives: &[
        FAIL,
        ENTRIES,
        Native::global(STEP_GUARD, One(guard_step)),
        Native::global("emit", LeftOut("the event bus")),
        Native::global("task", HAND_BUILT_GRAPHS),
        Native::global("graph", HAND_BUILT_GRAPHS),
        Native::global("run_graph", HAND_BUILT_GRAPHS),
        Native::global("plan_graph", HAND_BUILT_GRAPHS),
        Native::global("state_contribute", STATE_PRIMITIVES),
        Native::global("state_open_for_write", STATE_PRIMITIVES),
    ],
    source: include_str!("flow/builtins.nd"),
    globals: &[
        "run_workflow",
        "run_goal",
        "plan_workflow",
        "plan_goal",
        "workflow_state",
        "workflow_arg",
        "workflow_checkpoints",
        "current_workflow_id",
    ],
};

pub(super) const HAND_BUILT_GRAPHS: crate::machine::Run =
    LeftOut("hand-built task graphs (declare a `workflow`)");

const STATE_PRIMITIVES: crate::machine::Run =
    LeftOut("the state primitives (assign the cell, or use `+=`)");

/// Zero at the top level.
const TASK_NUMBER: Native = Native::private(
    "task_number",
    Zero(|vm| {
        let number = vm.current_task()?.and_then(|task| vm.task_number(task));
        Ok(number.unwrap_or(0).into())
    }),
);

pub(super) static GRAPH: StdModule = part(
    "_flow_graph",
    include_str!("flow/graph.nd"),
    &[
        FAIL,
        ERROR_VALUE,
        Native::private("worker", LeftOut("remote workers")),
    ],
);

pub(super) static FRAME: StdModule = part(
    "_flow_frame",
    include_str!("flow/frame.nd"),
    &[
        FAIL,
        TASK_NUMBER,
        Native::private("agent", LeftOut("agents")),
        Native::private("check_first_value", Three(merges::check_first_value)),
        Native::private("check_contribution", Three(merges::check_contribution)),
    ],
);

pub(super) static ENGINE: StdModule = part(
    "_flow_engine",
    include_str!("flow/engine.nd"),
    &[
        ERROR_VALUE,
        RETHROW,
        TASK_NUMBER,
        Native::private(
            "current_task",
            Zero(|vm| Ok(vm.current_task()?.map_or(Value::Nil, Value::Coroutine))),
        ),
        Native::private(
            "is_task_cancelled",
            Zero(|vm| {
                Ok(vm
                    .current_task()?
                    .is_some_and(|task| vm.is_cancelled(task))
                    .into())
            }),
        ),
    ],
);

pub(super) static REPORT: StdModule = part("_flow_report", include_str!("flow/report.nd"), &[]);

pub(super) static PURSUIT: StdModule = part(
    "_flow_pursuit",
    include_str!("flow/pursuit.nd"),
    &[
        FAIL,
        ERROR_VALUE,
        Native::private("limits", LeftOut("a goal's metered `limits`")),
    ],
);

/// A step's closure lies in the workflow's map, where a script could call it out of order.
fn guard_step(vm: &mut Vm, name: Value) -> Result<Value> {
    if vm
        .calling_module()
        .and_then(|module| module.strip_prefix("std:"))
        == Some(FRAME.name)
    {
        return Ok(Value::Nil);
    }
    let name = &*vm.expect_text(name, "expected a step's name")?;
    let message = format!(
        "Workflow step '{name}' cannot be called directly: it runs only as part of its workflow, \
         in dependency order"
    );
    Err(Unwind::error("runtime", message).hint("call `run_workflow` or `run_goal`"))
}

const fn part(name: &'static str, source: &'static str, natives: &'static [Native]) -> StdModule {
    StdModule {
        name,
        natives,
        source,
        globals: &[],
    }
}
