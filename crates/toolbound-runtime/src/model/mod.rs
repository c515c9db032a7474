//! The plain data of a call: who asks, what they ask for, and what they get back.

mod answer;
mod call;
mod caller;
mod changes;
mod denial;
mod error;
mod language;
mod portable;
mod question;
mod refusal;
mod result;
mod size;
mod status;
mod tool;

pub use answer::{Answer, Image, JobInfo};
pub use call::{Arguments, Call};
pub(crate) use call::{RUN_SCRIPT, ScriptFile};
pub use caller::{Caller, Grant};
pub(crate) use changes::Changes;
#[cfg(feature = "files")]
pub(crate) use changes::PathChange;
pub(crate) use denial::{Denial, DenialKind};
pub use error::CallError;
pub(crate) use language::Language;
pub(crate) use portable::PortableCall;
pub use question::{CallDetails, ClientQuestion, ClientReply, Question};
pub use refusal::Cause;
pub(crate) use refusal::Refusal;
pub use result::{CallResult, remarks};
pub(crate) use size::size_of_char;
pub use status::Status;
pub(crate) use tool::Description;
pub use tool::{Hints, Tool, hints, shared_schema};
