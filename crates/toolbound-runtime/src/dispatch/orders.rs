//! What the operator has ordered from a shell: the end of a job, or of all calls of a token.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use limits_core::Cancel;

use super::Shared;
use crate::model::Call;
use crate::support::sync::lock;

/// For each token that has a call or a job here, what ends them all.
#[derive(Default)]
pub(super) struct TokenCancels(Mutex<HashMap<String, Weak<Cancel>>>);

impl Shared {
    /// What is cancelled when the server stops, or the token of `call` is revoked with `--now`.
    pub(super) fn operators_cancel(&self, call: &mut Call) -> Cancel {
        let Some(grant) = call.caller.grant() else {
            return self.stopping.clone();
        };
        let mut by_token = lock(&self.token_cancels.0);
        let cancel = by_token.get(grant.id()).and_then(Weak::upgrade);
        let cancel = cancel.unwrap_or_else(|| {
            let cancel = Arc::new(self.stopping.child());
            by_token.retain(|_, other| other.strong_count() > 0);
            by_token.insert(grant.id().to_owned(), Arc::downgrade(&cancel));
            cancel
        });
        Cancel::clone(call.token_cancel.insert(cancel))
    }

    pub(super) fn obey_orders(&self) {
        let stores = &self.services.stores;
        if stores.trouble().is_some() {
            return;
        }
        let in_use = lock(&self.token_cancels.0).clone();
        for (id, cancel) in in_use {
            if let Some(cancel) = cancel.upgrade()
                && stores.tokens.must_end_calls(&id)
            {
                cancel.cancel();
            }
        }
        if let Err(error) = stores.jobs.obey_cancel_requests() {
            tracing::debug!(%error, "cannot look for requests to cancel a job");
        }
    }
}
