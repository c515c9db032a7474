//! Figures for Prometheus. Every label comes from a fixed set or from the policy, never from a caller.

use std::sync::Arc;

use hyper::StatusCode;
use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TextEncoder};
use toolbound_runtime::CallResult;
use toolbound_runtime::internal::CallObserver;
use toolbound_runtime::internal::fixed::server::LATENCY_BUCKETS;

use super::connections::Connections;
use crate::state::ServerState;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const VALID: &str = "the names and labels of the metrics are valid";

/// The figures that are counted here. The others are read from the server for each page.
pub(super) struct Metrics {
    replies: CounterVec,
    latency: HistogramVec,
    by_tool: bool,
}

impl Metrics {
    pub(super) fn new(state: &ServerState, by_tool: bool) -> Arc<Self> {
        let latency = HistogramOpts::new("call_duration_seconds", "Time that each call took.");
        let labels = &["lane", "status", "tool"][..2 + usize::from(by_tool)];
        let replies = Opts::new("http_responses_total", "HTTP responses.");
        let metrics = Arc::new(Self {
            replies: CounterVec::new(replies, &["code"]).expect(VALID),
            latency: HistogramVec::new(latency.buckets(LATENCY_BUCKETS.into()), labels)
                .expect(VALID),
            by_tool,
        });
        let observer = Arc::downgrade(&metrics);
        state.dispatcher.observe_calls(observer);
        metrics
    }

    pub(super) fn count_reply(&self, status: StatusCode) {
        self.replies.with_label_values(&[status.as_str()]).inc();
    }

    pub(super) fn render(&self, state: &ServerState, connections: &Connections) -> String {
        let stats = state.dispatcher.stats();
        let page = Page(Registry::new_custom(Some("toolbound".to_owned()), None).expect(VALID));
        page.add(self.replies.clone());
        page.add(self.latency.clone());

        let labels = ["lane", "status"];
        let calls = page.counter("calls_total", "Calls that have ended.", &labels);
        let seconds = page.counter("call_seconds_total", "Time that those calls took.", &labels);
        for ((lane, status), total) in &stats.calls {
            let values = [*lane, &status.to_string()];
            calls.with_label_values(&values).inc_by(total.count as f64);
            seconds
                .with_label_values(&values)
                .inc_by(total.time.as_secs_f64());
        }
        let help = "Times that the job store was found damaged, deleted or replaced.";
        let faults = page.counter("job_store_faults_total", help, &[]);
        faults
            .with_label_values(&[""; 0])
            .inc_by(stats.job_store_faults as f64);

        let capacity = page.gauge("pool_capacity", "Places in a pool.", &["pool"]);
        let running = page.gauge("pool_running", "Places that are taken.", &["pool"]);
        let queued = page.gauge("pool_queued", "Calls waiting for a place.", &["pool"]);
        for (name, load) in &stats.pools {
            capacity
                .with_label_values(&[name])
                .set(load.capacity as f64);
            running.with_label_values(&[name]).set(load.running as f64);
            queued.with_label_values(&[name]).set(load.queued as f64);
        }

        let set = |name, help, figure: usize| {
            let gauge = page.gauge(name, help, &[]);
            gauge.with_label_values(&[""; 0]).set(figure as f64);
        };
        set(
            "calls_in_flight",
            "Calls waiting for their answers.",
            state.calls.used(),
        );
        let help = "Clients listening for changes to the tool list.";
        set("subscriptions", help, state.subscriptions.used());
        set("http_connections", "Open connections.", connections.count());
        let help = "Connections that may be open.";
        set("http_connection_capacity", help, connections.capacity);
        set(
            "request_memory_bytes",
            "Memory counted for requests.",
            state.memory.used(),
        );
        set(
            "script_memory_bytes",
            "Memory reserved by scripts.",
            stats.script_memory,
        );
        if let Some(queued) = stats.shared_queue {
            let help = "Jobs in the queue that replicas share.";
            set("shared_queue_jobs", help, queued as usize);
        }
        TextEncoder.encode_to_string(&page.0.gather()).expect(VALID)
    }
}

impl CallObserver for Metrics {
    fn wants_tool(&self) -> bool {
        self.by_tool
    }

    fn observe(&self, lane: &str, tool: &str, result: &CallResult) {
        let values = [lane, &result.status().to_string(), tool];
        let histogram = self
            .latency
            .with_label_values(&values[..2 + usize::from(self.by_tool)]);
        histogram.observe(result.duration().as_secs_f64());
    }
}

struct Page(Registry);

impl Page {
    fn add<C: Collector + Clone + 'static>(&self, metric: C) -> C {
        self.0.register(Box::new(metric.clone())).expect(VALID);
        metric
    }

    fn counter(&self, name: &str, help: &str, labels: &[&str]) -> CounterVec {
        self.add(CounterVec::new(Opts::new(name, help), labels).expect(VALID))
    }

    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.add(GaugeVec::new(Opts::new(name, help), labels).expect(VALID))
    }
}
