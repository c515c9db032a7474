//! The audit log.

use std::io;
use std::time::Instant;

use crate::database::{Database, bigint};

impl Database {
    /// Adds records in one commit. A record that is there already is not added again.
    pub fn add_records(&self, records: &[&str], deadline: Instant) -> io::Result<()> {
        self.query_by(deadline, "SELECT toolbound_record($1)", &[&records])
            .map(drop)
    }

    /// Visits each record, oldest first, reading `page` of them at a time.
    pub fn visit_records(&self, page: i64, visit: &mut dyn FnMut(&str)) -> io::Result<()> {
        let last = "SELECT max(sequence) FROM toolbound_audit";
        let last: Option<i64> = self.query(last, &[])?[0].get(0);
        let next = "SELECT sequence, record FROM toolbound_audit
                    WHERE sequence > $1 AND sequence <= $2 ORDER BY sequence LIMIT $3";
        let mut after = Some(0_i64);
        while after.is_some() {
            let rows = self.query(next, &[&after, &last, &page])?;
            rows.iter().for_each(|row| visit(row.get(1)));
            after = rows.last().map(|row| row.get(0));
        }
        Ok(())
    }

    /// Keeps the latest records that fit in `most_bytes`.
    pub fn trim_records(&self, most_bytes: usize) -> io::Result<()> {
        let statement = "
            DELETE FROM toolbound_audit
            WHERE (SELECT pg_try_advisory_xact_lock(hashtext('toolbound'), hashtext('audit')))
              AND sequence <= (
                SELECT sequence FROM (
                    SELECT sequence, sum(octet_length(record) + 1) OVER (ORDER BY sequence DESC) AS bytes
                    FROM toolbound_audit) AS latest
                WHERE bytes > $1::bigint ORDER BY sequence DESC LIMIT 1)";
        self.query(statement, &[&bigint(most_bytes)]).map(drop)
    }
}
