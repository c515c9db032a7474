//! Finds out what this machine can enforce, by setting up a supervisor of each kind.

use std::sync::Arc;

use limits_core::Limits;

use super::confine::{Confinement, Landlock};
use super::network::NetworkNamespace;
use super::pool::{Handle, NAMESPACES_UNAVAILABLE_REASON};
use super::why_no_supervisors;
use crate::{Containment, Enforcement, Feature, Network, Probe};

pub(crate) fn probe(limits: &Limits) -> Probe {
    let plain = match why_no_supervisors() {
        Some(reason) => Err(reason.to_owned()),
        None => try_supervisor(None, limits),
    };
    let confinement = match &plain {
        Ok(_) => Confinement::new(&Network::Off),
        Err(reason) => Err(reason.clone()),
    };
    let confined = match &confinement {
        Ok(confinement) => try_supervisor(Some(*confinement), limits),
        Err(reason) => Err(reason.clone()),
    };

    let needs_sandbox = |unavailable_reason: Option<String>| match confined {
        Ok(_) => unavailable_reason,
        Err(_) => Some("it is part of the sandbox, which this machine lacks".to_owned()),
    };
    let needs_kernel = |has: fn(Landlock) -> bool, release: &str| match &confinement {
        Ok(confinement) if !has(confinement.landlock) => {
            needs_sandbox(Some(format!("it needs Linux {release} or later")))
        }
        _ => needs_sandbox(None),
    };
    let needs_namespaces = |price: &str| {
        let refusal = NAMESPACES_UNAVAILABLE_REASON.get();
        needs_sandbox(refusal.map(|_| format!("it needs namespaces, so {price}")))
    };
    let broker_unavailable_reason = match &confined {
        Ok(handle) => handle.abilities.broker_unavailable_reason.clone(),
        Err(_) => None,
    };
    let no_sockets_reason = match &confinement {
        Ok(confinement)
            if broker_unavailable_reason.is_some() && !confinement.landlock.has_unix_sockets() =>
        {
            Some("it needs a seccomp listener, or Linux 7.1 or later".to_owned())
        }
        _ => None,
    };
    let unshielded_reason = match &confined {
        Ok(handle) if handle.abilities.containment < Containment::ShieldedSupervisor => {
            Some("it needs namespaces, a seccomp listener, or Linux 6.12 or later".to_owned())
        }
        _ => None,
    };
    let no_cgroup_reason = match &plain {
        Ok(handle) => handle.abilities.cgroup_unavailable_reason.clone(),
        Err(reason) => Some(reason.clone()),
    };
    let enforced_by = match (&plain, &no_cgroup_reason) {
        (Err(_), _) => None,
        (Ok(_), Some(_)) => Some(Enforcement::Sampling),
        (Ok(_), None) => Some(Enforcement::Cgroup),
    };
    let no_network_reason = match NetworkNamespace::new(limits) {
        Ok(Some(_)) => None,
        Ok(None) => NetworkNamespace::unavailable_reason().map(str::to_owned),
        Err(cause) => Some(cause.to_string()),
    };
    let no_names_reason = match (&no_network_reason, &broker_unavailable_reason) {
        (Some(_), Some(_)) => Some("it needs a network namespace or a seccomp listener".to_owned()),
        _ => None,
    };
    let features = [
        (
            "supervisor",
            "every descendant of a tool is ended with the call",
            plain.as_ref().err().cloned(),
        ),
        (
            "bounds",
            "a tool's processes, memory, processor time and disk use are bounded",
            plain.as_ref().err().cloned(),
        ),
        (
            "cgroup",
            "the kernel holds a tool to its bounds on processes and memory",
            no_cgroup_reason,
        ),
        (
            "sandbox",
            "a tool reaches only the folders and the network that it is given",
            confined.as_ref().err().cloned(),
        ),
        (
            "network_ports",
            "a sandbox can allow single TCP ports",
            needs_kernel(Landlock::has_ports, "6.7"),
        ),
        (
            "network_names",
            "a sandbox can allow single hosts by name",
            needs_sandbox(no_names_reason),
        ),
        (
            "private_network",
            "a sandboxed tool can have its own loopback, and needs no proxy to reach a host",
            needs_sandbox(no_network_reason.map(|reason| format!("it needs a network namespace ({reason}), so `net=private` and `listen=` give no network, and host names work only through proxy variables"))),
        ),
        (
            "signal_shield",
            "a sandboxed tool cannot signal other processes",
            needs_sandbox(unshielded_reason),
        ),
        (
            "namespaces",
            "a sandboxed tool sees no other process, and cannot outlive its supervisor",
            needs_sandbox(NAMESPACES_UNAVAILABLE_REASON.get().cloned()),
        ),
        (
            "private_tmp",
            "a sandboxed tool has its own `/tmp`, `/dev/shm` and pseudo-terminals",
            needs_namespaces("a tool has only its `TMPDIR`"),
        ),
        (
            "mask_mounts",
            "a sandboxed tool can add and remove files beside hidden and protected ones",
            needs_namespaces(
                "hidden files cannot be opened, and no entry can be added or removed beside a \
                 hidden or protected one",
            ),
        ),
        (
            "file_attributes",
            "a sandboxed tool can change modes and times where it may write",
            needs_sandbox(broker_unavailable_reason),
        ),
        (
            "own_unix_sockets",
            "a sandboxed tool can use Unix sockets among its own processes",
            needs_sandbox(no_sockets_reason),
        ),
    ];
    Probe {
        containment: plain.map_or(Containment::ProcessGroup, |handle| {
            handle.abilities.containment
        }),
        sandbox_containment: confined.ok().map(|handle| handle.abilities.containment),
        enforced_by,
        features: features
            .map(|(name, about, unavailable_reason)| Feature {
                name,
                about,
                unavailable_reason,
            })
            .into(),
    }
}

/// A supervisor of this kind, which is left in the pool, or why there can be none.
fn try_supervisor(
    confinement: Option<Confinement>,
    limits: &Limits,
) -> Result<Arc<Handle>, String> {
    let handle = match Handle::take_idle(confinement, None) {
        Some(idle) => idle,
        None => Handle::start(confinement, None, limits).map_err(|error| error.to_string())?,
    };
    Arc::clone(&handle).put_back(limits.idle_supervisors());
    Ok(handle)
}
