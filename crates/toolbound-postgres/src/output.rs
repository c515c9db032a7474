//! Stored output, in pieces, so that neither side holds a whole one in memory.

use std::io;
use std::time::Instant;

use crate::database::{Database, bigint};

impl Database {
    /// Begins an output, which nobody can read yet.
    pub fn create_output(&self, id: &str, owner: &str, deadline: Instant) -> io::Result<()> {
        let statement = "INSERT INTO toolbound_outputs (id, owner) VALUES ($1, $2)
                         RETURNING set_config('synchronous_commit', 'off', true)";
        self.query_by(deadline, statement, &[&id, &owner]).map(drop)
    }

    /// Adds the piece that begins at byte `start`. Publishing makes it durable.
    pub fn append_output(
        &self,
        id: &str,
        start: i64,
        bytes: &[u8],
        deadline: Instant,
    ) -> io::Result<()> {
        let statement = "
            WITH grown AS (
                UPDATE toolbound_outputs SET size = size + octet_length($3::bytea), written_at = now()
                WHERE id = $1 AND size = $2 RETURNING id)
            INSERT INTO toolbound_output_pieces SELECT id, $2, $3 FROM grown
            RETURNING set_config('synchronous_commit', 'off', true)";
        still_there(
            self.query_by(deadline, statement, &[&id, &start, &bytes])?
                .len(),
        )
    }

    /// Makes an output of `size` bytes readable.
    pub fn publish_output(
        &self,
        id: &str,
        size: i64,
        gap: Option<&str>,
        deadline: Instant,
    ) -> io::Result<()> {
        let statement =
            "UPDATE toolbound_outputs SET is_published = true, gap = $3, written_at = now()
                         WHERE id = $1 AND size = $2 RETURNING id";
        still_there(
            self.query_by(deadline, statement, &[&id, &size, &gap])?
                .len(),
        )
    }

    /// Removes an output that has not been published.
    pub fn discard_output(&self, id: &str, deadline: Instant) -> io::Result<()> {
        let statement = "DELETE FROM toolbound_outputs WHERE id = $1 AND NOT is_published";
        self.query_by(deadline, statement, &[&id]).map(drop)
    }

    /// The size and the gap of an output of `owner`'s.
    pub fn find_output(&self, id: &str, owner: &str) -> io::Result<Option<(i64, Option<String>)>> {
        let statement = "SELECT size, gap FROM toolbound_outputs
                         WHERE id = $1 AND owner = $2 AND is_published
                           AND written_at >= now() - make_interval(secs => $3)";
        let retention = self.limits.output_retention().as_secs_f64();
        let rows = self.query(statement, &[&id, &owner, &retention])?;
        Ok(rows.first().map(|row| (row.get(0), row.get(1))))
    }

    /// The piece that begins at byte `start`.
    pub fn output_piece(&self, id: &str, start: i64) -> io::Result<Vec<u8>> {
        let statement =
            "SELECT bytes FROM toolbound_output_pieces WHERE output = $1 AND start = $2";
        let rows = self.query(statement, &[&id, &start])?;
        still_there(rows.len())?;
        Ok(rows[0].get(0))
    }

    /// Removes outputs until all replicas' together are within the limits.
    pub fn trim_outputs(&self, deadline: Instant) -> io::Result<()> {
        let bytes = bigint(self.limits.max_output_store());
        let count = bigint(self.limits.max_stored_outputs());
        let retention = self.limits.output_retention().as_secs_f64();
        let statement = "SELECT toolbound_trim_outputs($1, $2, $3)";
        self.query_by(deadline, statement, &[&bytes, &count, &retention])
            .map(drop)
    }
}

fn still_there(rows: usize) -> io::Result<()> {
    if rows == 0 {
        return Err(io::Error::other(
            "it was removed to make room for other output",
        ));
    }
    Ok(())
}
