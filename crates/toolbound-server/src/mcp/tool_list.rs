//! The list of tools, encoded once for all the clients that are given the same one.
//!
//! rmcp encodes an answer on the reactor's thread, which a list of thousands of tools would hold
//! up. So the list is encoded here, on a listing thread, and `wire` puts it into the answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use rmcp::ErrorData;
use rmcp::model::Tool;
use toolbound_runtime::internal::lock;

use super::{no_room, translate};
use crate::client::Client;
use crate::quota::Claim;
use crate::wire;

/// Keeps the latest list.
#[derive(Default)]
pub(crate) struct ToolListCache {
    latest: Mutex<Option<EncodedList>>,
}

struct EncodedList {
    tools: Vec<Tool>,
    json: Bytes,
    /// By caller, the claim that all its unread answers with this list share.
    claims: HashMap<String, Weak<Claim>>,
}

impl ToolListCache {
    /// The JSON array of what `client` can run. This reads files.
    pub(super) fn list_for(&self, client: &Client) -> Result<Bytes, ErrorData> {
        let tools = client.state.dispatcher.tools(&client.caller);
        let tools: Vec<Tool> = tools.iter().map(translate::tool).collect();
        // The lock is held while encoding, so that clients who come together share the work.
        let mut latest = lock(&self.latest);
        let list = match latest.take() {
            Some(list) if list.tools == tools => list,
            _ => EncodedList::new(tools)?,
        };
        latest.insert(list).counted_for(client)
    }
}

impl EncodedList {
    fn new(tools: Vec<Tool>) -> Result<Self, ErrorData> {
        let json = serde_json::to_vec(&tools)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(Self {
            tools,
            json: wire::escape(json).into_boxed_slice().into(),
            claims: HashMap::new(),
        })
    }

    fn counted_for(&mut self, client: &Client) -> Result<Bytes, ErrorData> {
        let name = client.caller.name();
        self.claims.retain(|_, claim| claim.strong_count() > 0);
        let claim = match self.claims.get(name).and_then(Weak::upgrade) {
            Some(claim) => claim,
            None => {
                // One list may overdraw the memory, or a large one could never be sent.
                let memory = &client.state.memory;
                memory
                    .check_not_overdrawn(&client.caller)
                    .map_err(no_room)?;
                let claim = Arc::new(client.overdraw_memory(self.json.len()));
                self.claims.insert(name.to_owned(), Arc::downgrade(&claim));
                claim
            }
        };
        Ok(wire::counted(self.json.clone(), claim))
    }
}
