//! Stored output in `toolbound_outputs`.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::Instant;

use limits_core::internal::fixed::replicas::{CALL_WAIT, OUTPUT_PIECE_BYTES};
use limits_core::internal::fixed::runtime::OUTPUT_GROWTH_STEPS;

use super::replica::Postgres;
use crate::store::output::{Gap, OutputDraft, OutputStore, StoredOutput, bytes_per_call};
use crate::support::ids;

const ID_PREFIX: &str = "out";

pub(super) struct PostgresOutput(pub(super) Arc<Postgres>);

/// A running program's output is not read during this wait.
fn deadline() -> Instant {
    Instant::now() + CALL_WAIT
}

impl OutputStore for PostgresOutput {
    fn create(&self, owner: &str) -> io::Result<Box<dyn OutputDraft + '_>> {
        let id = ids::random(ID_PREFIX)?;
        self.0.reachable()?.create_output(&id, owner, deadline())?;
        Ok(Box::new(Draft {
            postgres: &self.0,
            id: Some(id),
            size: 0,
            size_at_last_trim: 0,
        }))
    }

    fn open(&self, id: &str, owner: &str) -> io::Result<Option<StoredOutput>> {
        if !ids::is_id(ID_PREFIX, id) {
            return Ok(None);
        }
        let Some((size, gap)) = self.0.reachable()?.find_output(id, owner)? else {
            return Ok(None);
        };
        Ok(Some(StoredOutput {
            gap: gap.as_deref().map(serde_json::from_str).transpose()?,
            text: Box::new(Reader {
                postgres: Arc::clone(&self.0),
                id: id.to_owned(),
                size,
                fetched: 0,
                piece: Cursor::default(),
            }),
        }))
    }

    fn sweep(&self) -> io::Result<()> {
        let deadline = Instant::now() + self.0.limits.job_store_timeout();
        self.0.reachable()?.trim_outputs(deadline)
    }
}

struct Draft<'a> {
    postgres: &'a Postgres,
    /// `None` once it has been published.
    id: Option<String>,
    size: i64,
    size_at_last_trim: i64,
}

impl OutputDraft for Draft<'_> {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let id = self.id.as_deref().unwrap_or_default();
        let step = bytes_per_call(&self.postgres.limits) as u64 / OUTPUT_GROWTH_STEPS;
        for piece in bytes.chunks(OUTPUT_PIECE_BYTES) {
            let database = self.postgres.reachable()?;
            database.append_output(id, self.size, piece, deadline())?;
            self.size += piece.len() as i64;
            if self.size - self.size_at_last_trim > step as i64 {
                database.trim_outputs(deadline())?;
                self.size_at_last_trim = self.size;
            }
        }
        Ok(())
    }

    fn publish(mut self: Box<Self>, gap: Option<Gap>) -> io::Result<String> {
        let gap = gap.as_ref().map(serde_json::to_string).transpose()?;
        let id = self.id.as_deref().unwrap_or_default();
        let database = self.postgres.reachable()?;
        database.trim_outputs(deadline())?;
        database.publish_output(id, self.size, gap.as_deref(), deadline())?;
        Ok(self.id.take().unwrap_or_default())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(database)) = (&self.id, self.postgres.reachable())
            && let Err(error) = database.discard_output(id, deadline())
        {
            tracing::debug!(%error, "an unfinished output stays until its room is needed");
        }
    }
}

struct Reader {
    postgres: Arc<Postgres>,
    id: String,
    size: i64,
    fetched: i64,
    piece: Cursor<Vec<u8>>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_used_up = self.piece.position() == self.piece.get_ref().len() as u64;
        if is_used_up && self.fetched < self.size {
            let piece = self
                .postgres
                .reachable()?
                .output_piece(&self.id, self.fetched)?;
            self.fetched += piece.len() as i64;
            self.piece = Cursor::new(piece);
        }
        self.piece.read(buffer)
    }
}
