//! The calls that wait for approval, and the operator's answers.

use std::io;

use crate::database::Database;

impl Database {
    /// Shows a question until it is withdrawn or expires, or the lease `replica` ends.
    pub fn ask(&self, id: &str, replica: Option<&str>, question: &str) -> io::Result<()> {
        let statement = "
            WITH expired AS (DELETE FROM toolbound_approvals WHERE expires_at < now() AND id <> $1 AND replica IS NULL)
            INSERT INTO toolbound_approvals (id, process, replica, expires_at, question)
            VALUES ($1, $2, $3, now() + make_interval(secs => $4), $5)
            ON CONFLICT (id) DO UPDATE
            SET process = $2, replica = $3, expires_at = excluded.expires_at, question = $5, answer = NULL";
        let life = self.limits.approval_timeout().as_secs_f64();
        self.query(statement, &[&id, &self.process, &replica, &life, &question])
            .map(drop)
    }

    /// The id and the answer of each of this process's questions that has one.
    pub fn answers(&self) -> io::Result<Vec<(String, String)>> {
        let statement =
            "SELECT id, answer FROM toolbound_approvals WHERE process = $1 AND answer IS NOT NULL";
        let rows = self.query(statement, &[&self.process])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    /// Removes a question of this process's, and returns its answer.
    pub fn withdraw(&self, id: &str) -> io::Result<Option<String>> {
        let statement =
            "DELETE FROM toolbound_approvals WHERE id = $1 AND process = $2 RETURNING answer";
        let rows = self.query(statement, &[&id, &self.process])?;
        Ok(rows.first().and_then(|row| row.get(0)))
    }

    /// Every question without an answer, oldest first.
    pub fn questions(&self) -> io::Result<Vec<String>> {
        let statement = "SELECT question FROM toolbound_approvals
                         WHERE answer IS NULL AND expires_at > now() ORDER BY asked_at";
        Ok(self
            .query(statement, &[])?
            .iter()
            .map(|row| row.get(0))
            .collect())
    }

    /// Answers a question that has no answer yet, and returns it.
    pub fn answer(&self, id: &str, answer: &str) -> io::Result<Option<String>> {
        let statement = "UPDATE toolbound_approvals SET answer = $2
                         WHERE id = $1 AND answer IS NULL AND expires_at > now() RETURNING question";
        Ok(self
            .query(statement, &[&id, &answer])?
            .first()
            .map(|row| row.get(0)))
    }
}
