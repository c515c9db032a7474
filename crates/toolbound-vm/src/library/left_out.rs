//! The parts of Nodus that reach outside a run. Each answers with an error that says so.

use crate::library::definition::StdModule;
use crate::machine::Native;
use crate::machine::Run::LeftOut;

/// A row is a module, what it stands for, its members, and further builtins. Each member is also
/// the builtin `<module>_<member>`.
macro_rules! left_out {
    ($($module:literal, $feature:literal: $($member:ident)* ; $($builtin:ident)* ;)+) => {
        pub(super) static MODULES: &[StdModule] = &[$(
            StdModule::native($module, &[
                $(Native::global(concat!($module, "_", stringify!($member)), LeftOut($feature)).exported_as(stringify!($member)),)*
                $(Native::global(stringify!($builtin), LeftOut($feature)),)*
            ]),
        )+];
    };
}

left_out! {
    "fs", "direct file access":
        read write append read_bytes write_bytes exists exists_path listdir mkdir ensure_dir delete;
        read_file write_file append_file read_file_bytes write_file_bytes list_dir exists path_exists mkdir;
    "env", "environment access": get get_or set unset delete has list list_keys;;
    "subprocess", "direct process access": run run_async shell shell_async spawn spawn_shell shell_quote;;
    "http", "network access":
        get post put delete patch head options request stream sse
        get_async post_async put_async delete_async patch_async head_async options_async request_async;;
    "agent", "agents": call call_async available describe;;
    "sys", "system calls": call list memory_get memory_put memory_delete; syscall syscall_list;
    "effects", "the durable effect store": resolve pending complete action_id store_size get_result;;
    "identity", "host identities": trace_id session_id execution_unit_id;;
    "retry", "the retry package": available call until;;
    "circuit_breaker", "the circuit breaker package": available create create_config call state reset;;
    "test", "the test framework":
        assert assert_eq assert_neq assert_err assert_ok assert_kind assert_throws assert_close
        assert_contains assert_has_key assert_in_range suite case case_async skip before_all
        before_each after_all after_each fixture cleanup parameterize advance_clock flush_async;;
    "loop", "timer loops": now deadline at run_after every until;;
    "_input", "reading from a terminal": ; input;
    "_durable", "durable resume": ;
        resume_workflow resume_goal resume_graph workflow_wait workflow_resume_payload;
}
