//! One question, as everyone who may answer it sees it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use limits_core::Cancel;
use serde::{Deserialize, Serialize};

use crate::model::{CallDetails, ClientQuestion, ClientReply, Question};
use crate::support::sync::Event;

/// The audit log's `answered_by`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answerer {
    /// The person at the caller's MCP host.
    User,
    /// Someone with a shell: `toolbound approve`, or the terminal of `toolbound call`.
    Operator,
    /// The function of `Builder::approver`.
    Embedder,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub(crate) is_yes: bool,
    pub(crate) by: Answerer,
    pub(crate) reason: Option<String>,
}

pub(crate) struct Pending {
    /// What the operator calls the question. A job that is asked again keeps it.
    pub(crate) id: String,
    /// What an MCP client calls it. Each question has a new one, so an old yes cannot answer it.
    pub(super) ticket: String,
    pub(super) who: String,
    pub(super) details: Arc<CallDetails>,
    /// It holds `None` if the wait ended without an answer.
    decision: OnceLock<Option<Decision>>,
    settled: Cancel,
    was_shown: AtomicBool,
    /// Whether the caller's host has replied without an answer. It is not asked again.
    was_declined: AtomicBool,
}

impl Pending {
    pub(super) fn new(id: String, ticket: String, who: &str, details: Arc<CallDetails>) -> Self {
        Self {
            id,
            ticket,
            who: who.to_owned(),
            details,
            decision: OnceLock::new(),
            settled: Cancel::new(),
            was_shown: AtomicBool::new(false),
            was_declined: AtomicBool::new(false),
        }
    }

    pub(crate) fn settled(&self) -> Event {
        Event::cancellation_of(&self.settled)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.settled.is_cancelled()
    }

    pub(crate) fn is_for_operator(&self) -> bool {
        self.details.operator_only
    }

    pub(crate) fn was_shown(&self) -> bool {
        self.was_shown.load(Ordering::Relaxed)
    }

    pub(crate) fn was_declined(&self) -> bool {
        self.was_declined.load(Ordering::Relaxed)
    }

    /// Notes that the caller is being told of the question, and returns it if they may answer it.
    pub(crate) fn show(&self) -> Option<ClientQuestion> {
        let was_shown = self.was_shown.swap(true, Ordering::Relaxed);
        if self.is_for_operator() || self.was_declined() {
            return None;
        }
        Some(ClientQuestion {
            ticket: self.ticket.clone(),
            text: self.question().to_string(),
            is_new: !was_shown,
            settled: self.settled.clone(),
        })
    }

    pub(super) fn question(&self) -> Question {
        Question {
            details: Arc::clone(&self.details),
            settled: self.settled.clone(),
        }
    }

    pub(super) fn take_reply(&self, who: &str, reply: ClientReply) {
        if who != self.who || self.is_for_operator() {
            return;
        }
        if reply == ClientReply::Unanswered {
            return self.was_declined.store(true, Ordering::Relaxed);
        }
        self.settle(Some(Decision {
            is_yes: reply == ClientReply::Yes,
            by: Answerer::User,
            reason: None,
        }));
    }

    /// Ends the wait, unless it has ended already.
    pub(super) fn settle(&self, decision: Option<Decision>) {
        self.decision.get_or_init(|| decision);
        self.settled.cancel();
    }

    pub(super) fn decision(&self) -> Option<Decision> {
        self.decision.get()?.clone()
    }
}
