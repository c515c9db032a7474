//! Figures in Prometheus's text format. Every label comes from a fixed set, never from a caller.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use toolbound_runtime::internal::{Load, Total};

use super::connections::Connections;
use crate::state::ServerState;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn render(
    state: &ServerState,
    connections: &Connections,
    replies: &BTreeMap<u16, u64>,
) -> String {
    let stats = state.dispatcher.stats();
    let mut page = Page::default();

    let calls = |figure: fn(&Total) -> f64| {
        let label = |lane, status| format!(r#"{{lane="{lane}",status="{status}"}}"#);
        stats
            .calls
            .iter()
            .map(move |((lane, status), total)| (label(lane, status), figure(total)))
    };
    page.counter(
        "calls_total",
        "Calls that have ended.",
        calls(|total| total.count as f64),
    );
    page.counter(
        "call_seconds_total",
        "Time that those calls took.",
        calls(|total| total.time.as_secs_f64()),
    );
    let replies = replies
        .iter()
        .map(|(code, count)| (format!(r#"{{code="{code}"}}"#), count));
    page.counter("http_responses_total", "HTTP responses.", replies);
    page.counter(
        "job_store_faults_total",
        "Times that the job store was found damaged, deleted or replaced.",
        [(String::new(), stats.job_store_faults)],
    );

    let pools = |figure: fn(&Load) -> usize| {
        stats
            .pools
            .iter()
            .map(move |(name, load)| (format!(r#"{{pool="{name}"}}"#), figure(load)))
    };
    page.gauge(
        "pool_capacity",
        "Places in a pool.",
        pools(|load| load.capacity),
    );
    page.gauge(
        "pool_running",
        "Places that are taken.",
        pools(|load| load.running),
    );
    page.gauge(
        "pool_queued",
        "Calls waiting for a place.",
        pools(|load| load.queued),
    );
    for (name, help, figure) in [
        (
            "calls_in_flight",
            "Calls waiting for their answers.",
            state.calls.used(),
        ),
        (
            "subscriptions",
            "Clients listening for changes to the tool list.",
            state.subscriptions.used(),
        ),
        ("http_connections", "Open connections.", connections.count()),
        (
            "http_connection_capacity",
            "Connections that may be open.",
            connections.capacity,
        ),
        (
            "request_memory_bytes",
            "Memory counted for requests.",
            state.memory.used(),
        ),
        (
            "script_memory_bytes",
            "Memory reserved by scripts.",
            stats.script_memory,
        ),
    ] {
        page.gauge(name, help, [(String::new(), figure)]);
    }
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn counter(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        self.family("counter", name, help, samples);
    }

    fn gauge(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, usize)>,
    ) {
        self.family("gauge", name, help, samples);
    }

    fn family(
        &mut self,
        kind: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let _ = writeln!(
            self.0,
            "# HELP toolbound_{name} {help}\n# TYPE toolbound_{name} {kind}"
        );
        for (labels, figure) in samples {
            let _ = writeln!(self.0, "toolbound_{name}{labels} {figure}");
        }
    }
}
