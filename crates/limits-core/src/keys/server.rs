//! Limits on what the MCP server takes from its clients.

use super::*;

limit_group! {
    "Server", from storage::END;

    /// Size of one request, on stdio or HTTP.
    max_request_size: Size = 4 * MIB => at_least(KIB);
}
