//! Runs the programs that an operator has vetted, and scripts that call them, within limits.
//!
//! Invariant: every call takes one pipeline, whether it comes from this library, the command, the
//! MCP server or a script. Every ending is a [`CallResult`]; no call returns an error or leaves its
//! caller waiting past its budget. Errors that no caller sees are logged through `tracing`.
//!
//! ```standalone_crate
//! use toolbound_runtime::{Call, Runtime, Status};
//!
//! // First in `main`. It lets each call end every process that it started.
//! toolbound_runtime::init();
//!
//! let folder = std::env::temp_dir().join(format!("toolbound-example-{}", std::process::id()));
//! std::fs::create_dir(&folder)?;
//! let (allowlist, state) = (folder.join("tool_allowlist.conf"), folder.join("state"));
//! std::fs::write(&allowlist, "count\t/usr/bin/seq\tGREEN\t{to:int(1..1000)}\n")?;
//! let runtime = Runtime::builder().allowlist(&allowlist).state_dir(state).build()?;
//!
//! let counted = runtime.call(Call::tool("count").arg("to", 3));
//! assert_eq!(counted.output(), "1\n2\n3\n");
//!
//! let script = r#"print(len(tool_call("count", {"to": 1000i})["stdout"]))"#;
//! assert_eq!(runtime.call(Call::script(script)).output(), "3893\n");
//!
//! assert_eq!(runtime.call(Call::tool("rm")).status(), Status::Refused);
//! std::fs::remove_dir_all(folder)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod dispatch;
mod model;
mod operator;
mod pipeline;
mod policy;
mod runtime;
mod schedule;
mod store;
mod support;
mod tools;

pub use limits_core::{Budget, Cancel, LimitError, Limits, Overrides, Source};
pub use model::{Call, CallError, CallResult, Question, Status, Tool};
pub use runtime::{Builder, Runtime, SetupError};
pub use toolbound_exec::{Enforcement, Usage, harden, init, release_supervisors};
pub use toolbound_vm::Data;

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::dispatch::{Dispatcher, MemoryClaim, Stats};
    pub use crate::model::{
        Answer, Arguments, CallDetails, Caller, Cause, ClientQuestion, ClientReply, Grant, Hints,
        Image, JobInfo, hints, remarks, shared_schema,
    };
    #[cfg(feature = "files")]
    pub use crate::operator::{ChangeSummary, UndoOrder};
    pub use crate::operator::{
        JobSummary, Operator, TokenSummary, asking_operator, build_lenient, check, from_flags,
        query_program,
    };
    pub use crate::policy::masks::{present_matches, tracked_matches};
    pub use crate::policy::places::{
        ALLOWLIST_FILE, CACHES_VARIABLE, CONFIG_FILE, FOLDER_VARIABLE, policy_folder,
        project_data_folder,
    };
    pub use crate::policy::{Diagnostic, HOSTS_OWN_ARGUMENTS, PolicyVersion, Severity};
    pub use crate::schedule::{Load, NoRoom, ShareCounter, ShareOwner, share_of};
    pub use crate::store::approvals::WaitingCall;
    pub use crate::store::cluster::StoreTrouble;
    #[cfg(feature = "postgres")]
    pub use crate::store::postgres::has_password;
    pub use crate::store::tokens::{TokenError, TokenOrder};
    pub use crate::support::clock::timestamp_before;
    pub use crate::support::sync::lock;
    pub use crate::tools::catalog::Listing;
    pub use crate::tools::program::{Confinement, DryRun};
    pub use crate::tools::{CallObserver, JOB_CANCEL, JOB_STATUS, Total};
    pub use limits_core::Key;
    pub use limits_core::internal::{
        Subscription, escape_controls, fixed, format_duration, format_size, is_hidden, key,
        on_cancel, parse_duration, quote,
    };
    pub use toolbound_exec::internal::{
        MovePermit, enforcement, how_to_get_a_cgroup, how_to_get_namespaces, total_memory,
    };
    pub use toolbound_exec::{Probe, probe};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct EmbeddingManual;
