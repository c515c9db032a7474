//! A job as a row of the table `jobs`.

use rusqlite::{Connection, Row, params};

use crate::store::jobs::{Job, stored_result};

/// The start of a query whose rows [`job_in`] reads.
pub(super) const SELECT_JOBS: &str =
    "SELECT id, owner, tool, created_ms, updated_ms, result, server, finished, sequence FROM jobs";

/// A row whose result is left as text, so that a copy loses nothing that a newer release wrote.
pub(super) struct StoredRow {
    id: String,
    owner: String,
    tool: String,
    created_ms: i64,
    updated_ms: i64,
    result: String,
    server: String,
    finished: bool,
}

impl StoredRow {
    pub(super) fn of(job: &Job, server: &str) -> rusqlite::Result<Self> {
        let result = serde_json::to_string(&job.result)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        Ok(Self {
            id: job.id.clone(),
            owner: job.owner.clone(),
            tool: job.tool.clone(),
            created_ms: job.created_ms,
            updated_ms: job.updated_ms,
            result,
            server: server.to_owned(),
            finished: job.result.status.is_final(),
        })
    }

    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            owner: row.get(1)?,
            tool: row.get(2)?,
            created_ms: row.get(3)?,
            updated_ms: row.get(4)?,
            result: row.get(5)?,
            server: row.get(6)?,
            finished: row.get(7)?,
        })
    }

    /// Adds the row, or puts it in place of the one with its id.
    pub(super) fn save(&self, connection: &Connection) -> rusqlite::Result<()> {
        self.save_if(connection, "TRUE")
    }

    /// Adds the row, unless the one with its id has come further.
    pub(super) fn merge(&self, connection: &Connection) -> rusqlite::Result<()> {
        self.save_if(connection, "(?8, ?5) > (finished, updated_ms)")
    }

    fn save_if(&self, connection: &Connection, replaces: &str) -> rusqlite::Result<()> {
        let statement = format!(
            "INSERT INTO jobs (id, owner, tool, created_ms, updated_ms, result, server, finished)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
             ON CONFLICT (id) DO UPDATE SET updated_ms = ?5, result = ?6, server = ?7, finished = ?8
             WHERE {replaces}"
        );
        let values = params![
            self.id,
            self.owner,
            self.tool,
            self.created_ms,
            self.updated_ms,
            self.result,
            self.server,
            self.finished,
        ];
        connection.execute(&statement, values).map(drop)
    }
}

pub(super) fn job_in(row: &Row<'_>) -> rusqlite::Result<Job> {
    let id: String = row.get(0)?;
    let result = stored_result(&id, &row.get::<_, String>(5)?);
    Ok(Job {
        id,
        owner: row.get(1)?,
        tool: row.get(2)?,
        created_ms: row.get(3)?,
        updated_ms: row.get(4)?,
        result,
        is_interactive: false,
        holder: None,
        request: None,
        record: None,
    })
}
