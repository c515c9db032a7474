//! `std:async`.

use super::flow::HAND_BUILT_GRAPHS;
use crate::library::definition::StdModule;
use crate::machine::Run::One;
use crate::machine::{Native, Vm};
use crate::unwind::Result;
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule {
    name: "async",
    natives: &[
        Native::member("sleep", One(sleep)),
        Native::member("graph_run", HAND_BUILT_GRAPHS),
    ],
    source: include_str!("concurrency.nd"),
    globals: &[],
};

fn sleep(vm: &mut Vm, delay: Value) -> Result<Value> {
    let refusal = || vm.wrong_type("sleep(ms) expects a number", delay, None);
    vm.sleep(vm.as_float(delay).ok_or_else(refusal)?)
}
