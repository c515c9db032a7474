//! The network of one call, from before its program starts until its summary.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use limits_core::Limits;
use toolbound_allowlist::Network;
use toolbound_exec::internal::{NetworkLink, NetworkNamespace, with_network_link};
use toolbound_exec::{Command, Containment, Outcome};

use crate::connection::Connections;
use crate::gateway::Gateway;
use crate::inside::proxy;
use crate::lock;
use crate::networks::{Networks, Request};
use crate::rules::Rules;
use crate::stop::Stop;
use crate::tally::Summary;
use crate::visits::Visits;

const ONLY_BY_PROXY: &str = "this machine gives the sandbox no network namespace, so hosts are \
    reached only through the proxy variables; a program that ignores those cannot connect";

const NO_LISTENER: &str = "this machine gives the sandbox neither a network namespace nor a \
    seccomp listener, so the tool had no network; `toolbound doctor` says more";

/// The network of one call. Dropping it ends every connection.
pub struct Session<'a> {
    networks: &'a Networks,
    request: Request,
    most_idle: usize,
    /// `None` if the call has no network after all.
    serving: Option<Serving>,
}

struct Serving {
    sandbox: Arc<NetworkLink>,
    is_by_proxy: bool,
    connections: Arc<Connections>,
    /// The ports that the program has tried to bind.
    bound: Arc<Mutex<BTreeSet<u16>>>,
    visits: Arc<Visits>,
    ended: Arc<Stop>,
    gateway: JoinHandle<Gateway>,
}

/// How this machine would carry out a [`Request`].
#[derive(Debug)]
pub struct Preview<'a> {
    /// The command, with the variables that it would get.
    pub command: Command<'a>,
    /// What the machine cannot give.
    pub notes: Vec<String>,
}

/// What a session would change about `command` on this machine, without opening one.
pub fn preview<'a>(request: &Request, mut command: Command<'a>, limits: &Limits) -> Preview<'a> {
    let mut notes = Vec::new();
    if matches!(NetworkNamespace::new(limits), Ok(None)) {
        notes.extend(lack_of_loopback(request));
        if matches!(request.network, Network::Hosts(_)) {
            command = with_proxy_variables(command);
            notes.push(ONLY_BY_PROXY.to_owned());
        }
    }
    Preview { command, notes }
}

impl<'a> Session<'a> {
    /// Starts to serve a call.
    ///
    /// # Errors
    /// If the system has run out of something.
    pub fn open(networks: &'a Networks, request: Request, limits: &Limits) -> io::Result<Self> {
        let mut serving = None;
        if let Some(link) = networks.take_link(&request, limits)? {
            let rules = match &request.network {
                Network::Hosts(hosts) => Rules(hosts.clone()),
                _ => Rules(Vec::new()),
            };
            let connections =
                Arc::new(Connections::new(rules, limits, &networks.open_connections)?);
            let (sandbox, is_by_proxy) = (Arc::clone(&link.sandbox), link.namespace.is_none());
            let mut gateway = Gateway::new(link, Arc::clone(&connections), &request.listen);
            let (bound, visits) = (Arc::clone(&gateway.bound), Arc::clone(&gateway.link.visits));
            let ended = Arc::new(Stop::new()?);
            let has_ended = Arc::clone(&ended);
            let gateway = thread::Builder::new()
                .name("gateway".into())
                .spawn(move || {
                    gateway.run(&has_ended);
                    gateway
                })?;
            serving = Some(Serving {
                sandbox,
                is_by_proxy,
                connections,
                bound,
                visits,
                ended,
                gateway,
            });
        }
        Ok(Self {
            networks,
            request,
            most_idle: limits.idle_supervisors(),
            serving,
        })
    }

    /// Gives this network to `command`, which has a sandbox.
    pub fn apply<'c>(&self, mut command: Command<'c>) -> Command<'c> {
        let Some(serving) = &self.serving else {
            return command;
        };
        if serving.is_by_proxy {
            command = with_proxy_variables(command);
        }
        with_network_link(command, &serving.sandbox)
    }

    /// When a person or another call last connected to a port of this call's program. That is now
    /// for as long as Toolbound carries a connection for it.
    pub fn last_visit(&self) -> Option<Instant> {
        let serving = self.serving.as_ref()?;
        if serving.connections.has_open() {
            return Some(Instant::now());
        }
        serving.visits.latest_to(&lock(&serving.bound))
    }

    /// Ends every connection of the run that has ended with `outcome`.
    pub fn finish(mut self, outcome: &Outcome, must_stop: impl Fn() -> bool) -> Summary {
        let flush = |connections: &Connections| {
            if outcome.success() {
                connections.flush(must_stop);
            }
        };
        let Some((gateway, mut summary)) = self.end(flush) else {
            let notes = Vec::from_iter(lack_of_loopback(&self.request));
            return Summary {
                notes,
                ..Summary::default()
            };
        };
        if gateway.link.namespace.is_none() {
            summary.notes.extend(lack_of_loopback(&self.request));
            if !gateway.link.sandbox.has_events() {
                summary.notes.push(NO_LISTENER.to_owned());
            } else if !outcome.success() && !gateway.has_used_proxy {
                summary.note_if_unconnected = Some(ONLY_BY_PROXY);
            }
        }
        // A process that has survived would have the next call's network.
        if gateway.is_drained && outcome.containment() != Some(Containment::Incomplete) {
            self.networks
                .put_back(self.request.clone(), gateway.link, self.most_idle);
        }
        summary
    }

    fn end(&mut self, flush: impl FnOnce(&Connections)) -> Option<(Gateway, Summary)> {
        let serving = self.serving.take()?;
        serving.ended.raise();
        let gateway = serving.gateway.join();
        flush(&serving.connections);
        let summary = serving.connections.end().into_summary();
        Some((gateway.ok()?, summary))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.end(|_| {});
    }
}

impl std::fmt::Debug for Session<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Session").field(&self.request).finish()
    }
}

/// These replace the row's own, since no other proxy can be reached. Java's options are kept.
fn with_proxy_variables(mut command: Command<'_>) -> Command<'_> {
    let own_options = command
        .environment()
        .remove(std::ffi::OsStr::new(proxy::JAVA_OPTIONS));
    for (name, mut value) in proxy::variables() {
        if let (proxy::JAVA_OPTIONS, Some(own)) = (name, &own_options) {
            value = format!("{} {value}", own.display());
        }
        command = command.env(name, value);
    }
    command
}

/// The note for a row that asks for a loopback, on a machine that has none to give.
fn lack_of_loopback(request: &Request) -> Option<String> {
    let reason = NetworkNamespace::unavailable_reason()?;
    let loss = match request.network {
        Network::Private => "`net=private` and `listen=` give the tool no network",
        _ if !request.listen.is_empty() => "`listen=` opens no port",
        _ => return None,
    };
    Some(format!(
        "{loss}, since this machine gives the sandbox no network namespace ({reason}); \
         `toolbound doctor` says more"
    ))
}
