//! The life of one connection.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use toolbound_runtime::internal::fixed::server::{
    SPARE_CONNECTION_RETRY, SPARE_CONNECTION_TIME, TURNED_AWAY_READ_BYTES,
};

use super::connections::Connection;
use super::endpoint::Endpoint;
use super::reply::NO_CONNECTION;
use super::write_timeout::WriteTimeout;

/// The task that serves `stream`, once there is a place for it. Later connections wait in the
/// kernel's queue meanwhile.
pub(super) async fn admit(
    endpoint: &Arc<Endpoint>,
    mut stream: TcpStream,
) -> Option<impl Future<Output = ()> + use<>> {
    let local = stream.local_addr().ok()?;
    let place = loop {
        match endpoint.connections.enter(local) {
            Some(place) => break place,
            None if endpoint.state.closing.is_cancelled() => return None,
            None => {}
        }
        // The time is taken before the pause, in which the spare connections read what has come.
        // Otherwise a stall of this thread would count against them.
        let time = Instant::now();
        sleep(SPARE_CONNECTION_RETRY).await;
        endpoint.connections.free_spare_place(time);
    };
    // Without this an answer is only slower.
    drop(stream.set_nodelay(true));
    let endpoint = Arc::clone(endpoint);
    Some(async move {
        let connection = &place.connection;
        tokio::select! {
            biased;
            () = serve_connection(&endpoint, connection, &mut stream) => return,
            () = connection.evicted.cancelled() => {}
            () = spare_time_is_over(connection) => {}
        }
        if connection.is_spare() && !connection.has_had_request() {
            endpoint.count(StatusCode::SERVICE_UNAVAILABLE);
            turn_away(stream);
        }
        drop(place);
    })
}

async fn spare_time_is_over(connection: &Connection) {
    connection.made_spare.cancelled().await;
    loop {
        sleep(SPARE_CONNECTION_TIME).await;
        if connection.had_its_chance_by(Instant::now()) {
            return;
        }
    }
}

async fn serve_connection(
    endpoint: &Endpoint,
    connection: &Arc<Connection>,
    stream: &mut TcpStream,
) {
    let limits = endpoint.state.limits();
    let closing = &endpoint.state.closing;
    let ending = {
        let answer = |request| async move {
            Ok::<_, Infallible>(endpoint.answer(request, connection).await)
        };
        let socket = TokioIo::new(WriteTimeout::new(stream, limits.body_timeout()));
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
        let discard = async { tokio::io::copy(stream, &mut tokio::io::sink()).await };
        drop(
            timeout(
                limits.header_timeout(),
                closing.run_until_cancelled(discard),
            )
            .await,
        );
    }
}

/// Answers 503 without waiting, since the connection has lost its place.
fn turn_away(stream: TcpStream) {
    let Ok(mut stream) = stream.into_std() else {
        return;
    };
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1";
    let length = NO_CONNECTION.len();
    let answer = format!("{head}\r\ncontent-length: {length}\r\n\r\n{NO_CONNECTION}");
    drop(stream.write_all(answer.as_bytes()));
    // Reading what has arrived keeps the close from resetting the connection, in most cases.
    drop(stream.read(&mut [0; TURNED_AWAY_READ_BYTES]));
}
