//! Finds out what this machine can enforce, by setting up a supervisor of each kind.

use std::sync::Arc;

use limits_core::Limits;

use super::confine::{Confinement, Landlock};
use super::pool::{Handle, NAMESPACE_LACK};
use super::why_no_supervisors;
use crate::{Containment, Feature, Network, Probe};

pub(crate) fn probe(limits: &Limits) -> Probe {
    let supervisor = |confinement| {
        let idle = Handle::take_idle(confinement);
        let handle = idle.map_or_else(|| Handle::start(confinement, limits), Ok);
        let handle = handle.map_err(|error| error.to_string())?;
        Arc::clone(&handle).put_back(limits.idle_supervisors());
        Ok::<_, String>(handle)
    };
    let plain = why_no_supervisors().map_or_else(|| supervisor(None), |reason| Err(reason.into()));
    let confinement = plain.clone().and_then(|_| Confinement::new(&Network::Off));
    let confined = confinement
        .clone()
        .and_then(|confinement| supervisor(Some(confinement)));

    let needs_sandbox = |lack: Option<String>| match confined {
        Ok(_) => lack,
        Err(_) => Some("it is part of the sandbox, which this machine lacks".to_owned()),
    };
    let needs_kernel = |has: fn(Landlock) -> bool, release: &str| {
        let is_missing = confinement
            .as_ref()
            .is_ok_and(|confinement| !has(confinement.landlock));
        needs_sandbox(is_missing.then(|| format!("it needs Linux {release} or later")))
    };
    let broker_lack = confined
        .as_ref()
        .ok()
        .and_then(|handle| handle.abilities.broker_lack.clone());
    let features = [
        (
            "supervisor",
            "every descendant of a tool is ended with the call",
            plain.as_ref().err().cloned(),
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
            "signal_shield",
            "a sandboxed tool cannot signal other processes",
            needs_kernel(Landlock::has_scopes, "6.12"),
        ),
        (
            "namespaces",
            "a sandboxed tool sees no other process, and cannot outlive its supervisor",
            needs_sandbox(NAMESPACE_LACK.get().cloned()),
        ),
        (
            "file_attributes",
            "a sandboxed tool can change modes and times where it may write",
            needs_sandbox(broker_lack),
        ),
        (
            "own_unix_sockets",
            "a sandboxed tool can use Unix sockets among its own processes",
            needs_kernel(Landlock::has_unix_sockets, "7.1"),
        ),
    ];
    Probe {
        containment: plain.map_or(Containment::ProcessGroup, |handle| {
            handle.abilities.containment
        }),
        sandbox_containment: confined.ok().map(|handle| handle.abilities.containment),
        features: features
            .map(|(name, about, lack)| Feature { name, about, lack })
            .into(),
    }
}
