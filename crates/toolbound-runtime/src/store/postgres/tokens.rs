//! Issued and revoked tokens in the database, together with those in the state folder.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use limits_core::internal::fixed::replicas::{OBEDIENCE_POLL_INTERVAL, TRUST_TICKS};

use super::replica::Postgres;
use crate::model::Grant;
use crate::store::cluster::Cluster;
use crate::store::tokens::{Standing, TokenError, TokenStore};
use crate::support::sync::lock;

pub(super) struct PostgresTokens(pub(super) Arc<Postgres>);

impl TokenStore for PostgresTokens {
    fn standing(&self, token_id: &str) -> Result<Standing, TokenError> {
        let database = self.0.reachable().map_err(TokenError::StoreUnavailable)?;
        let shared = if self.0.is_replica() {
            lock(&self.0.view).revoked.get(token_id).copied()
        } else {
            let found = database.revocation(token_id);
            let found = found.map_err(TokenError::StoreUnavailable)?;
            found.map(|revocation| Standing::revoked(revocation.ends_calls))
        };
        let local = self.0.local_tokens.standing(token_id)?;
        Ok(shared.unwrap_or(Standing::Good).max(local))
    }

    /// Returns once every replica refuses the token.
    fn revoke(&self, token_id: &str, ends_calls: bool) -> io::Result<()> {
        let database = self.0.reachable()?;
        let sequence = database.revoke(&[token_id], ends_calls)?;
        // A server that was started here without the store must refuse the token too.
        if let Err(error) = self.0.local_tokens.revoke(token_id, ends_calls) {
            tracing::debug!(%error, "cannot revoke the token in the state folder as well");
        }
        let silence = self.0.ticks(TRUST_TICKS);
        // By then, a replica has either read the revocation or refuses every call.
        let deadline = Instant::now() + silence;
        while Instant::now() < deadline && !database.is_obeyed(sequence, silence).unwrap_or(false) {
            thread::sleep(OBEDIENCE_POLL_INTERVAL);
        }
        Ok(())
    }

    fn add_issued(&self, grant: &Grant) -> io::Result<()> {
        let (claims, most) = (
            serde_json::to_string(grant)?,
            self.0.limits.max_listed_tokens(),
        );
        self.0
            .reachable()?
            .add_token(&claims, grant.expires_ms, most)
    }

    fn issued(&self) -> io::Result<Vec<Grant>> {
        let mut grants = self.0.local_tokens.issued()?;
        for claims in self.0.reachable()?.tokens()? {
            grants.push(serde_json::from_str(&claims)?);
        }
        Ok(grants)
    }
}

impl Postgres {
    /// Other replicas have state folders of their own, which may lack what this one has revoked.
    pub(super) fn share_local_revocations(&self) -> io::Result<()> {
        let local = self.local_tokens.revoked()?;
        for ends_calls in [false, true] {
            let view = lock(&self.view);
            let mut missing = Vec::new();
            for (id, standing) in local.iter() {
                if *standing == Standing::revoked(ends_calls)
                    && view.revoked.get(id) < Some(standing)
                {
                    missing.push(id.as_str());
                }
            }
            drop(view);
            if !missing.is_empty() {
                self.database.revoke(&missing, ends_calls)?;
            }
        }
        Ok(())
    }
}
