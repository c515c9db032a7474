//! Limits on what the MCP server takes from its clients.

use super::*;

limit_group! {
    "Server", from replicas::END;

    /// Size of one request, on stdio or HTTP.
    max_request_size: Size = 4 * MIB => at_least(KIB);
    /// JSON values in one request. Once parsed, each takes far more memory than its text.
    max_request_values: Count = 50_000 => at_least(100), at_most(1 << 32);
    /// Memory for requests, the arguments of unfinished jobs, and unread answers; one more call is answered `busy`.
    max_request_memory: Size = 128 * MIB;
    /// Calls that are waiting for their answers; one more is answered `busy`.
    max_calls_in_flight: Count = 384;
    /// Clients that are listening for changes to the tool list.
    max_subscriptions: Count = 256;
    /// Time that listing the tools may spend on `sha256=` digests. The rest are checked when called.
    listing_hash_time: Time = 50 * MILLISECOND => at_most(SECOND);
    /// Answers that a client on stdio has not read. Past this, the server stops reading from it.
    max_unread_answers: Size = 8 * MIB;
    /// Time for calls to finish once stdin has ended, and again for the client to read the answers.
    hang_up_grace: Time = 500 * MILLISECOND;
    /// Open HTTP connections. One more takes the place of the longest idle, or else gets 503.
    max_connections: Count = 768 => at_most(1_000_000);
    /// Size of the headers of one HTTP request.
    max_header_size: Size = 32 * KIB => at_least(8 * KIB);
    /// Time to send an HTTP request's headers, from the last answer. It also ends idle connections.
    header_timeout: Time = 10 * SECOND;
    /// Time to send an HTTP request's body, and time to read an answer.
    body_timeout: Time = 30 * SECOND;
    /// Longest silence on an event stream. Keep it below the time after which a proxy drops one.
    stream_keep_alive: Time = 15 * SECOND;
}
