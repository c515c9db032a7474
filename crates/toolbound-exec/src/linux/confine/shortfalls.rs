//! What a result says when this machine's sandbox is stricter than the row asks for.

use super::Confinement;
use super::broker::sockets::Refusal;
use crate::launch::Grants;

/// The broker has seen what was refused. A program that did well without it needs no remark.
pub(super) fn with_broker(refusal: Option<Refusal>, has_failed: bool) -> Vec<String> {
    let refused = match refusal {
        Some(Refusal::Datagram) if has_failed => "a Unix datagram socket",
        Some(Refusal::UnreadableCaller) if has_failed => {
            "a Unix socket in a process whose memory Toolbound may not read"
        }
        _ => return Vec::new(),
    };
    vec![format!(
        "the sandbox refused {refused}, which it can allow only on Linux 7.1 or later"
    )]
}

/// Without a broker nobody sees what was refused, so these say what would have been.
pub(super) fn without_broker(
    confinement: Confinement,
    grants: &Grants,
    has_failed: bool,
) -> Vec<String> {
    let mut lacks = Vec::new();
    // Linkers and `tar` go on when they cannot set a mode, so a success needs this remark too.
    if has_failed || !grants.writes.is_empty() {
        lacks.push("change a file's mode or times, so a program that it builds is not executable");
    }
    if has_failed && confinement.needs_socket_broker() {
        lacks.push("make Unix sockets of its own");
    }
    if lacks.is_empty() {
        return Vec::new();
    }
    vec![format!(
        "this machine gives the sandbox no seccomp listener, as on WSL2 and in some containers; \
         here a tool cannot {}",
        lacks.join(", and it cannot ")
    )]
}
