//! Bounds on the connections that Toolbound carries for a tool.

use super::*;

limit_group! {
    "Connections by host name and to `listen=` ports", from bounds::END;

    /// Connections of one call at once. One more is reset, and the result says so.
    max_tool_connections: Count = 256 => at_most(4_096);
    /// The same for all calls together.
    max_total_tool_connections: Count = 2_048 => at_most(65_536);
    /// Bytes that are held for each direction of a connection.
    tool_connection_buffer: Size = 64 * KIB => at_least(4 * KIB), at_most(MIB);
    /// Time to connect to a host, or through an upstream proxy to it.
    host_connect_timeout: Time = 30 * SECOND;
    /// Time after which a connection that has carried nothing is closed.
    tool_connection_idle_timeout: Time = 30 * MINUTE;
    /// Time that a call waits, after its program has succeeded, for hosts to take what it has sent.
    tool_connection_flush_timeout: Time = 10 * SECOND;
}
