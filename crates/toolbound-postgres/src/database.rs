//! The pool of connections, and running a statement on it within a deadline.

use std::error::Error;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use std::{fmt, future, io, thread};

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use limits_core::Limits;
use tokio::runtime::{Builder, Handle};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::Address;
use crate::{schema, tls};

pub(crate) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

/// One process's use of a database. Nothing is connected until it is needed.
pub struct Database {
    pub(crate) config: Config,
    pub(crate) tls: MakeRustlsConnect,
    /// The `application_name` of every connection, which no other process has.
    pub(crate) process: String,
    /// The workspace's path. Several projects may share a database.
    pub(crate) workspace: Vec<u8>,
    pub(crate) limits: Limits,
    pool: Pool,
    has_schema: AtomicBool,
}

impl Database {
    /// `process` must be unique.
    pub fn new(
        address: &Address,
        process: String,
        workspace: &Path,
        limits: &Limits,
    ) -> io::Result<Self> {
        let mut config = address.config.clone();
        // The server gives up on a statement when this side does, so that it cannot take effect later.
        let milliseconds = limits.job_store_timeout().as_millis().min(i32::MAX as u128);
        let options = config.get_options().unwrap_or_default();
        let options = format!(
            "{options} -c statement_timeout={milliseconds} -c client_min_messages=error \
             -c default_transaction_isolation=read\\ committed"
        );
        config.application_name(&process).options(options);
        let tls = tls::connector(&address.trust)?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(limits.store_connections())
            .build();
        Ok(Self {
            config,
            tls,
            process,
            workspace: workspace.as_os_str().as_encoded_bytes().to_owned(),
            limits: limits.clone(),
            pool: pool.map_err(io::Error::other)?,
            has_schema: AtomicBool::new(false),
        })
    }

    /// Connects, and makes or migrates the schema.
    pub fn check(&self) -> io::Result<()> {
        self.query("SELECT", &[]).map(drop)
    }

    /// Closes the idle connections, which may have been cut off without a sign.
    pub fn forget_connections(&self) {
        self.pool.retain(|_, _| false);
    }

    /// The rows of one statement, within `job_store_timeout`.
    pub(crate) fn query(&self, statement: &str, values: Values<'_>) -> io::Result<Vec<Row>> {
        self.query_by(self.deadline(), statement, values)
    }

    pub(crate) fn query_by(
        &self,
        deadline: Instant,
        statement: &str,
        values: Values<'_>,
    ) -> io::Result<Vec<Row>> {
        let client = wait(deadline, self.connection()).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => error,
            _ => io::Error::new(io::ErrorKind::NotConnected, error.to_string()),
        })?;
        let rows = wait(deadline, async {
            let prepared = client.prepare_cached(statement).await.map_err(described)?;
            client.query(&prepared, values).await.map_err(described)
        });
        if rows.is_err() {
            // The statement may still be under way.
            drop(Object::take(client));
        }
        rows
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.limits.job_store_timeout()
    }

    async fn connection(&self) -> io::Result<Object> {
        let client = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => described(error),
            other => io::Error::other(other.to_string()),
        })?;
        if !self.has_schema.load(Ordering::Relaxed) {
            schema::migrate(&client).await?;
            self.has_schema.store(true, Ordering::Relaxed);
        }
        Ok(client)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&self.process).finish()
    }
}

/// Does `work` on this thread, which may even be one of another async runtime's.
pub(crate) fn wait<T>(
    deadline: Instant,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let _inside = reactor()?.enter();
    let in_time = futures_executor::block_on(tokio::time::timeout_at(deadline.into(), work));
    let late = |_| {
        io::Error::new(
            io::ErrorKind::TimedOut,
            "the database did not answer in time",
        )
    };
    in_time.map_err(late)?
}

/// The one thread that reads and writes every connection of this process.
fn reactor() -> io::Result<&'static Handle> {
    static HANDLE: OnceLock<Handle> = OnceLock::new();
    if let Some(handle) = HANDLE.get() {
        return Ok(handle);
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("toolbound-postgres".to_owned())
        .spawn(move || {
            // Of two threads that raced to get here, one has made a runtime that nobody uses.
            if HANDLE.set(handle).is_ok() {
                runtime.block_on(future::pending::<()>());
            }
        })?;
    Ok(HANDLE.wait())
}

/// The driver's own message is only `db error`, and the cause is in its source.
pub(crate) fn described(error: tokio_postgres::Error) -> io::Error {
    let Some(refusal) = error.as_db_error() else {
        let message = match error.source() {
            Some(cause) => format!("{error}: {cause}"),
            None => error.to_string(),
        };
        let is_misconfigured = ["certificate", "password missing", "does not support TLS"]
            .iter()
            .any(|sign| message.contains(sign));
        return match is_misconfigured {
            true => permanent(message),
            false => io::Error::other(message),
        };
    };
    // These classes are a refused login, a missing database or schema, and missing rights.
    let code = refusal.code().code();
    if ["28", "3D", "3F", "42501"]
        .iter()
        .any(|class| code.starts_with(class))
    {
        return permanent(refusal.message().to_owned());
    }
    io::Error::other(refusal.message().to_owned())
}

pub(crate) fn permanent(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, message)
}

/// Whether trying again cannot help, as with a wrong password or a newer schema.
pub fn is_permanent(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// Whether the statement surely had no effect. After any other error, it may have been committed.
pub fn was_not_sent(error: &io::Error) -> bool {
    is_permanent(error) || error.kind() == io::ErrorKind::NotConnected
}

pub(crate) fn bigint(number: usize) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
