//! Waiting calls in `toolbound_approvals`.

use std::io;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::replica::Postgres;
use crate::store::approvals::{ApprovalStore, Decision, WaitingCall};
use crate::store::cluster::Cluster;

pub(super) struct PostgresApprovals(pub(super) Arc<Postgres>);

impl ApprovalStore for PostgresApprovals {
    fn publish(&self, call: &WaitingCall) -> io::Result<()> {
        let lease = self.0.lease();
        let replica = lease.as_ref().map(|lease| lease.id.as_str());
        let question = serde_json::to_string(call)?;
        self.0.reachable()?.ask(&call.job_id, replica, &question)
    }

    fn answers(&self, _: &[&str]) -> io::Result<Vec<(String, Decision)>> {
        let mut answers = Vec::new();
        for (id, answer) in self.0.reachable()?.answers()? {
            answers.push((id, serde_json::from_str(&answer)?));
        }
        Ok(answers)
    }

    fn withdraw(&self, id: &str) -> io::Result<Option<Decision>> {
        parse(self.0.reachable()?.withdraw(id)?)
    }

    fn list(&self) -> io::Result<Vec<WaitingCall>> {
        let mut calls = Vec::new();
        for question in self.0.reachable()?.questions()? {
            calls.push(serde_json::from_str(&question)?);
        }
        Ok(calls)
    }

    fn decide(&self, id: &str, decision: &Decision) -> io::Result<Option<WaitingCall>> {
        let answer = serde_json::to_string(decision)?;
        parse(self.0.reachable()?.answer(id, &answer)?)
    }
}

fn parse<T: DeserializeOwned>(json: Option<String>) -> io::Result<Option<T>> {
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}
