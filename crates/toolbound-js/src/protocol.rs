//! What a script's process and the runner say to each other.
//!
//! The socket keeps packets apart, and the first byte of each says what it holds. A message is one
//! packet of JSON. Whatever can be long follows it as a body, in as many packets as it takes.
//! Printed text has packets of its own, and is sent at once, so that it survives a crash.

use std::time::Duration;

use limits_core::internal::fixed::js::PACKET_SIZE;
use serde::{Deserialize, Serialize};

pub(crate) const MESSAGE: u8 = b'M';
pub(crate) const BODY: u8 = b'B';
pub(crate) const PRINTED: u8 = b'P';

/// The bytes that fit in a packet after its first.
pub(crate) const fn packet_room() -> usize {
    PACKET_SIZE - 1
}

/// The script is compiled as the body of a function, which allows `await` and `return`. This comes
/// before it on its first line, so that line numbers stay as they are. The function is thrown, so
/// that nothing runs yet even if a stray bracket closes it early.
pub(crate) const SOURCE_PREFIX: &str = "{throw $script;async function $script() {";
pub(crate) const SOURCE_SUFFIX: &str = "\n}}";

/// The name of that function in a stack.
pub(crate) const TOP_LEVEL: &str = "$script";

/// The script's name in a stack.
pub(crate) const SOURCE_NAME: &str = "script";

/// The runner's first message. The parts of its body are the source, and the names of the host's
/// functions as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) only_compile: bool,
    pub(crate) max_steps: Option<u64>,
    pub(crate) max_memory: usize,
    pub(crate) granted_memory: usize,
    pub(crate) max_tool_calls: usize,
    pub(crate) max_parallel_tools: usize,
}

/// A message of the script's process.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// The body is `[name, arguments]` as JSON. There is no answer.
    StartTool { id: u32 },
    /// The answer is the id of a tool that has ended, or nothing once the time is up. The parts of
    /// its body are the tool's fields as JSON, its stdout and its stderr.
    Wait {
        most: Option<Duration>,
        has_returned: bool,
    },
    /// The body is `[name, arguments]`. That of the answer is a `Result` of a value, as JSON too.
    CallFunction,
    /// The body of the answer is a list, as JSON.
    ToolNames,
    /// Changes how many bytes the script holds. The answer is how many it now has.
    Memory { least: usize, wanted: usize },
    /// The last message.
    End(End),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum End {
    Completed,
    /// The body is a [`Thrown`] as JSON.
    Threw,
    Deadlock,
    /// The function ended before the script did.
    StrayBracket,
    OutOfSteps,
    OutOfMemory,
    OutOfToolCalls,
}

/// What a script threw and did not catch.
#[derive(Deserialize)]
pub(crate) struct Thrown {
    /// `None` for a value that is not an `Error`.
    pub(crate) name: Option<String>,
    pub(crate) message: String,
    pub(crate) stack: String,
    pub(crate) when: When,
    /// For the rejection of a tool call: the tool, and the kind of its refusal.
    pub(crate) refusal: Option<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum When {
    Compiling,
    Running,
    /// It is the reason of a rejected promise that the script never looked at.
    Unhandled,
}

/// A message, with the size of each part of its body.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope<T> {
    pub(crate) message: T,
    pub(crate) sizes: Vec<usize>,
}

/// Gives `send` each packet of a message and its body.
pub(crate) fn write_packets<E>(
    message: impl Serialize,
    body: &[&[u8]],
    mut send: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let sizes = body.iter().map(|part| part.len()).collect();
    let mut packet = vec![MESSAGE];
    serde_json::to_writer(&mut packet, &Envelope { message, sizes })
        .expect("a message has only numbers and names");
    send(&packet)?;
    for piece in body.iter().flat_map(|part| part.chunks(packet_room())) {
        packet.clear();
        packet.push(BODY);
        packet.extend_from_slice(piece);
        send(&packet)?;
    }
    Ok(())
}
