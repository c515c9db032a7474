//! Toolbound's allowlist: from a tool's name to a verdict, and from a caller's values to argv.
//!
//! Invariant: only a row that is `GREEN`, free of faults and alone with its name yields a [`Row`],
//! and a caller's values reach argv only through that row's parameters. Where the meaning of a row
//! is in doubt, it is blocked. This crate starts no process and writes no file.
//!
//! ```
//! use toolbound_allowlist::{Allowlist, Limits, Value, Verdict, Workspace};
//!
//! let file = "head\t/usr/bin/head\tGREEN\t-n {lines:int(1..100)=10} -- {file:path}\n";
//! let limits = Limits::default();
//! let allowlist = Allowlist::parse(file.as_bytes(), &limits)?;
//! let Verdict::Allowed(row) = allowlist.lookup("head") else {
//!     panic!("the row is GREEN");
//! };
//!
//! let workspace = Workspace::new(".")?;
//! let call = row.bind(&[("file", Value::Text("notes.txt"))], &workspace, &limits)?;
//! assert_eq!(call.argv(), ["/usr/bin/head", "-n", "10", "--", "notes.txt"]);
//! assert!(row.bind(&[("file", Value::Text("../notes.txt"))], &workspace, &limits).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod allowlist;
mod argv;
mod bind;
mod built_in;
mod check;
mod diagnostic;
mod fields;
mod lines;
mod masks;
mod narrowing;
mod network;
mod options;
mod param;
mod placeholder;
mod problem;
mod programs;
mod protected;
mod refusal;
mod resolve;
mod row;
mod settings;
mod template;
mod value;
mod verdict;
mod vet;
mod workspace;

pub use allowlist::{Allowlist, Entry, FileError};
pub use bind::Invocation;
pub use diagnostic::{Diagnostic, Severity};
pub use limits_core::{Budget, LimitError, Limits, Overrides, Source};
pub use network::{Host, Network};
pub use options::RowLane;
pub use param::{Param, ParamType};
pub use refusal::Refusal;
pub use row::Row;
pub use value::Value;
pub use verdict::{BlockCause, Blocked, Verdict};
pub use workspace::Workspace;

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::allowlist::{secret_names, verdict_for_runtime};
    pub use crate::bind::{PathCheck, bind_checked, variables};
    pub use crate::built_in::{FileTool, bind_file_tool, is_git_commit};
    pub use crate::check::check_with;
    pub use crate::diagnostic::option_fault;
    pub use crate::masks::{MaskOptions, mask_options, pattern_fault};
    pub use crate::narrowing::{Narrowing, narrowed, narrowing_of};
    pub use crate::network::{WEB_PORTS, is_host_name};
    pub use crate::options::{
        Approver, InputKind, approve_option, interactive_option, undo_option, writes_repository,
    };
    pub use crate::programs::{
        Need, cargo, fits_an_option, git, make, npm, option_item, read_start, text_in,
    };
    pub use crate::row::row_text;
    pub use crate::settings::setting_of;
    pub use crate::workspace::working_folder;
}
