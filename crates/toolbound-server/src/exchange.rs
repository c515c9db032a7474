//! One request, from when it is taken in until its answer has been encoded.
//!
//! rmcp stands between a transport and the handler, and carries an [`Exchange`] from the one to
//! the other among the request's extensions. Both keep it, so the request's memory is counted
//! until the later of them has finished. After that, `wire` counts the answer until it is sent.

use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::internal::{Key, lock};

use crate::quota::{Claim, Full};

/// Sends a message to the client of one exchange, without waiting. It does nothing once it cannot.
pub(crate) type Outlet = Arc<dyn Fn(Bytes) + Send + Sync>;

pub(crate) struct Exchange {
    /// The requests of a batch share one claim. If there was no room, this is the limit that was
    /// full, and the request must be answered at once.
    memory: Result<Arc<Claim>, Key>,
    /// A batch is answered all at once, so its calls send no progress.
    pub(crate) is_batched: bool,
    /// Cancelled by `notifications/cancelled` over HTTP. On stdio, rmcp sees to that notice.
    pub(crate) cancelled: CancellationToken,
    /// The encoded `tools` of a listing, which take the place of the empty list that rmcp is given.
    pub(crate) tools: OnceLock<Bytes>,
    /// Set if the client has had a handshake, and has said there that it can ask its user.
    pub(crate) outlet: OnceLock<Outlet>,
    /// Counts a call's result until it is encoded.
    result_memory: Mutex<Option<Claim>>,
}

impl Exchange {
    pub(crate) fn new(memory: Result<Arc<Claim>, Key>, is_batched: bool) -> Arc<Self> {
        Arc::new(Self {
            memory,
            is_batched,
            cancelled: CancellationToken::new(),
            tools: OnceLock::new(),
            outlet: OnceLock::new(),
            result_memory: Mutex::new(None),
        })
    }

    pub(crate) fn memory(&self) -> Result<Arc<Claim>, Full> {
        self.memory.clone().map_err(Full)
    }

    /// Ends when the client gives the request up. `by_rmcp` is rmcp's token for the request.
    pub(crate) async fn cancellation(&self, by_rmcp: &CancellationToken) {
        tokio::select! {
            () = by_rmcp.cancelled() => {}
            () = self.cancelled.cancelled() => {}
        }
    }

    pub(crate) fn keep_for_result(&self, claim: Claim) {
        *lock(&self.result_memory) = Some(claim);
    }
}
