//! Limits on calls that wait for a person, and on jobs that wait for input.

use super::*;

limit_group! {
    "Approval and interactive jobs", from lanes::END;

    /// Time that a call waits for a person to approve it. It is not part of the tool's time.
    approval_timeout: Time = 15 * 60 * SECOND;
    /// Calls that wait for approval at once; one more is answered `busy`.
    max_waiting_approvals: Count = 32 => at_most(4_096);
    /// Size of all that a person is shown about one call. A larger call is refused, since it would be approved unread.
    max_approval_size: Size = 64 * KIB => at_least(KIB);
    /// Interactive jobs that run at once; one more is answered `busy`.
    max_interactive_jobs: Count = 16 => at_most(4_096);
    /// An interactive job ends after this long with no input, status request or connection.
    interactive_idle_timeout: OpenTime = 30 * 60 * SECOND;
    /// Input that one interactive job has been sent and has not yet read.
    max_unread_input: Size = MIB => at_least(KIB);
    /// The latest output of one running job that is kept for `offset` and `until`. At least half of it is always there.
    max_live_output: Size = 2 * MIB => at_least(KIB);
}
