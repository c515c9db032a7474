//! The life of one connection.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::pin::pin;
use std::sync::Arc;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::timeout;
use toolbound_runtime::internal::fixed::server::TURNED_AWAY_READ_BYTES;

use super::connections::Connection;
use super::endpoint::Endpoint;
use super::write_timeout::WriteTimeout;

/// The task that serves `stream`, if there is room for it.
pub(super) fn admit(
    endpoint: &Arc<Endpoint>,
    stream: TcpStream,
) -> Option<impl Future<Output = ()> + use<>> {
    let Some(place) = endpoint.connections.enter(stream.local_addr().ok()?) else {
        endpoint.count(StatusCode::SERVICE_UNAVAILABLE);
        turn_away(stream);
        return None;
    };
    // Without this an answer is only slower.
    drop(stream.set_nodelay(true));
    let endpoint = Arc::clone(endpoint);
    Some(async move {
        let serving = serve_connection(&endpoint, &place.connection, stream);
        place.connection.evicted.run_until_cancelled(serving).await;
        drop(place);
    })
}

async fn serve_connection(
    endpoint: &Endpoint,
    connection: &Arc<Connection>,
    mut stream: TcpStream,
) {
    let limits = endpoint.state.limits();
    let closing = &endpoint.state.closing;
    let ending = {
        let answer = |request| async move {
            Ok::<_, Infallible>(endpoint.answer(request, connection).await)
        };
        let socket = TokioIo::new(WriteTimeout::new(&mut stream, limits.body_timeout()));
        let mut http = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(limits.header_timeout())
                .max_buf_size(limits.max_header_size())
                .serve_connection(socket, service_fn(answer))
        );
        match closing.run_until_cancelled(http.as_mut()).await {
            Some(ending) => ending,
            None => {
                http.as_mut().graceful_shutdown();
                http.await
            }
        }
    };
    if let Err(error) = &ending {
        tracing::debug!(%error, "a connection has failed");
    }
    // Closing with input unread would reset the connection, and the client could lose a refusal.
    if ending.err().is_none_or(|error| error.is_parse()) {
        let discard = async { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await };
        drop(
            timeout(
                limits.header_timeout(),
                closing.run_until_cancelled(discard),
            )
            .await,
        );
    }
}

/// Answers 503 without waiting, since a connection over the bound must not be held even briefly.
fn turn_away(stream: TcpStream) {
    const WHY: &str =
        "every connection is in use (`max_connections`); try again in a few seconds\n";
    let Ok(mut stream) = stream.into_std() else {
        return;
    };
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1";
    drop(
        stream
            .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{WHY}", WHY.len()).as_bytes()),
    );
    // Reading what has arrived keeps the close from resetting the connection, in most cases.
    drop(stream.read(&mut [0; TURNED_AWAY_READ_BYTES]));
}
