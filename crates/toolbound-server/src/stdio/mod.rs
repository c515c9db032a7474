//! MCP on standard input and output: one client, one JSON message on each line.

mod lines;
mod streams;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;

use rmcp::service::serve_directly;
use tokio::time::timeout;
use toolbound_runtime::{Cancel, Runtime};

use crate::client::Client;
use crate::error::ServeError;
use crate::mcp::Handler;
use crate::state::{self, ServerState};
use lines::{LineReader, LineWriter};
use transport::LineTransport;

/// Serves one client on this process's stdin and stdout, until it hangs up or `stop` is cancelled.
///
/// By the time this returns, every call and job has ended. Nothing else may write to stdout.
///
/// # Errors
/// If the system cannot start the reactor.
pub fn serve_stdio(runtime: &Runtime, stop: &Cancel) -> Result<(), ServeError> {
    ServerState::run(
        state::reactor().map_err(ServeError::System)?,
        runtime,
        stop,
        serve_connection,
    );
    Ok(())
}

async fn serve_connection(state: Arc<ServerState>) {
    let (output, writing) = LineWriter::new(streams::stdout(), state.limits().max_unread_answers());
    let mut writing = tokio::spawn(writing);
    let client = Client::local(Arc::clone(&state));
    let input = LineReader::new(streams::stdin());
    let transport = LineTransport::new(client.clone(), input, output.clone());
    let unanswered = transport.unanswered.clone();
    let hung_up = transport.hung_up.clone();
    // Not `serve`, which fixes the era at the first request and gives up on an unexpected one.
    let _service = serve_directly(Handler::new(client, Arc::default()), transport, None);

    let grace = state.limits().hang_up_grace();
    let all_answered = async || drop(unanswered.subscribe().wait_for(HashMap::is_empty).await);
    tokio::select! {
        () = state.closing.cancelled() => {}
        ending = &mut writing => {
            tracing::info!(?ending, "the client has stopped reading for good");
            return;
        }
        () = hung_up.cancelled() => {
            state.closing.cancel();
            drop(timeout(grace, all_answered()).await);
        }
    }
    let dispatcher = state.dispatcher.clone();
    drop(tokio::task::spawn_blocking(move || dispatcher.stop()).await);
    let send_last_answers = async {
        all_answered().await;
        output.flushed().await;
    };
    tokio::select! {
        _ = timeout(grace, send_last_answers) => {}
        _ = writing => {}
    }
}
