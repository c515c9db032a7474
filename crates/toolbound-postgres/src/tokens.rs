//! The tokens that have been issued, and those that have been revoked.

use std::io;
use std::time::Duration;

use tokio_postgres::Row;

use crate::database::{Database, bigint};

/// A row of `toolbound_revocations`.
#[derive(Debug)]
pub struct Revocation {
    /// The token.
    pub token_id: String,
    /// It grows with each revocation.
    pub sequence: i64,
    /// Whether the token's running calls are to end too.
    pub ends_calls: bool,
}

impl Revocation {
    pub(crate) fn of(row: &Row) -> Self {
        Self {
            token_id: row.get(0),
            sequence: row.get(1),
            ends_calls: row.get(2),
        }
    }
}

impl Database {
    /// Lists a token. Of more than `most`, those that expire first are dropped.
    pub fn add_token(&self, claims: &str, expires_ms: i64, most: usize) -> io::Result<()> {
        let statement = "
            WITH dropped AS (
                DELETE FROM toolbound_tokens WHERE sequence IN (
                    SELECT sequence FROM toolbound_tokens ORDER BY expires_ms DESC OFFSET $3::bigint - 1))
            INSERT INTO toolbound_tokens (claims, expires_ms) VALUES ($1, $2)";
        self.query(statement, &[&claims, &expires_ms, &bigint(most)])
            .map(drop)
    }

    /// The claims of each listed token, oldest first.
    pub fn tokens(&self) -> io::Result<Vec<String>> {
        let rows = self.query("SELECT claims FROM toolbound_tokens ORDER BY sequence", &[])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    /// Revokes tokens, and returns the latest sequence.
    pub fn revoke(&self, token_ids: &[&str], ends_calls: bool) -> io::Result<i64> {
        let rows = self.query(
            "SELECT toolbound_revoke($1, $2)",
            &[&token_ids, &ends_calls],
        )?;
        Ok(rows[0].get(0))
    }

    /// The revocation of a token, if there is one.
    pub fn revocation(&self, token_id: &str) -> io::Result<Option<Revocation>> {
        let statement =
            "SELECT token_id, sequence, ends_calls FROM toolbound_revocations WHERE token_id = $1";
        Ok(self
            .query(statement, &[&token_id])?
            .first()
            .map(Revocation::of))
    }

    /// Whether every replica obeys the revocations up to `sequence`. One that has been silent for
    /// `silence` does, since it refuses every call.
    pub fn is_obeyed(&self, sequence: i64, silence: Duration) -> io::Result<bool> {
        let statement = "SELECT FROM toolbound_replicas
                         WHERE seen_revocation < $1 AND renewed_at > now() - make_interval(secs => $2)";
        Ok(self
            .query(statement, &[&sequence, &silence.as_secs_f64()])?
            .is_empty())
    }
}
