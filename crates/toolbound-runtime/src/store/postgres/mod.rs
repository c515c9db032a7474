//! The stores in PostgreSQL. `toolbound-postgres` has the SQL, and each module here fits it to a trait.

mod approvals;
mod audit;
#[cfg(feature = "files")]
mod changes;
mod heartbeat;
mod jobs;
mod output;
mod replica;
mod tokens;
mod unsent;

use std::sync::Arc;

pub use toolbound_postgres::internal::has_password;
use toolbound_postgres::internal::{Address, Database};

use super::Backends;
use crate::policy::Policy;
use crate::support::ids;
use replica::Postgres;

/// Nothing is connected until it is needed.
pub(super) fn backends(url: &str, policy: &Policy) -> Result<Backends, String> {
    let address = Address::parse(url)?;
    let database = ids::random("toolbound")
        .and_then(|process| {
            Database::new(&address, process, policy.workspace.root(), &policy.limits)
        })
        .map_err(|error| error.to_string())?;
    let postgres = Arc::new(Postgres::new(database, address.to_string(), policy));
    let shared = || Arc::clone(&postgres);
    Ok(Backends {
        jobs: Box::new(jobs::PostgresJobs(shared())),
        output: Box::new(output::PostgresOutput(shared())),
        audit: Box::new(audit::PostgresAudit::new(shared())),
        tokens: Box::new(tokens::PostgresTokens(shared())),
        approvals: Box::new(approvals::PostgresApprovals(shared())),
        #[cfg(feature = "files")]
        changes: Box::new(changes::PostgresChanges::new(shared())),
        cluster: Some(postgres),
    })
}
