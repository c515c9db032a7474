//! Limits on what the runtime reads from and keeps on disk.

use super::*;

limit_group! {
    "Stored data", from policy::END;

    /// Size of `toolbound.toml`. It cannot be changed, since that file is read before its own limits apply.
    max_config_size: Size = MIB => fixed();
    /// Faults in `toolbound.toml` that are reported at once. It cannot be changed either.
    max_config_faults: Count = 50 => fixed();
    /// Size of a program that `sha256=` can cover.
    max_hashed_program_size: Size = 2 * GIB;
    /// Output of one truncated call that is kept for `read_output`. A longer one keeps its start and its end.
    max_stored_output: Size = 64 * MIB => at_least(KIB);
    /// The part of that, up to half, which goes to the end. It is held in memory while the call runs.
    max_stored_tail: Size = MIB => at_least(KIB);
    /// Size of all stored output. Whoever has the most loses their oldest first.
    max_output_store: Size = GIB => at_least(KIB);
    /// Calls whose output is stored. Whoever has the most loses their oldest first.
    max_stored_outputs: Count = 1_000;
    /// How long stored output can be read.
    output_retention: Time = DAY;
    /// Memory for one compiled `read_output` pattern, which also bounds its time for each character.
    max_pattern_size: Size = MIB => at_least(KIB);
    /// Lines that a `read_output` search shows on each side of a match.
    search_context: Count = 2 => at_most(100);
    /// Size of the part of a long line that a `read_output` search shows.
    max_search_excerpt: Size = 400 => at_least(40), at_most(4 * KIB);
    /// Size of the longest match that `read_output` is sure to find within a very long line.
    max_search_match: Size = KIB => at_least(16), at_most(64 * KIB);
    /// Jobs that are kept. Whoever has the most loses their oldest finished one first.
    max_stored_jobs: Count = 2_000;
    /// How long a finished job is kept.
    job_retention: Time = 7 * DAY;
    /// Wait for another process that has locked the job store, or for PostgreSQL. A waiting caller's budget also bounds it.
    job_store_timeout: Time = 5 * SECOND;
    /// Time between attempts to save a job's result that the store has refused.
    job_store_retry: Time = SECOND;
    /// Size of one workspace's store for undo, which also holds a copy of each covered file as it is now.
    max_change_store: Size = 2 * GIB => at_least(64 * KIB);
    /// Changes of one workspace that can be undone.
    max_stored_changes: Count = 2_000 => at_most(100_000);
    /// How long a change can be undone.
    change_retention: Time = 7 * DAY;
    /// Size of one file whose contents are kept for undo.
    max_undo_file_size: Size = 32 * MIB => at_most(GIB);
    /// Files and folders of one workspace whose changes are recorded.
    max_undo_paths: Count = 200_000;
    /// Wait for a lock in the state folder once a call has used its time. It must fit in the second that the sync lane keeps back.
    state_lock_timeout: Time = 300 * MILLISECOND => at_most(400 * MILLISECOND);
    /// Size at which the audit log is rotated.
    max_audit_size: Size = 16 * MIB => at_least(KIB);
    /// Rotated audit logs that are kept.
    max_audit_files: Count = 4 => at_most(1_000);
    /// Bytes that the arguments take in one audit record, up to a quarter of `max_audit_size`. The record says when there were more.
    max_audit_argv: Size = 16 * KIB;
    /// Bytes that the arguments of one script's calls share in the audit log, up to a quarter of `max_audit_size`. Each call has 256 more.
    max_audit_script_argv: Size = MIB;
    /// Refused tokens, or `busy` answers, that get an audit record each, for one caller in one minute. The rest are summarised.
    max_audit_refusals: Count = 32;
    /// Time after which a call that is still running gets a provisional audit record.
    audit_running_after: Time = 500 * MILLISECOND;
    /// Life of a token that is issued without `--ttl`.
    token_ttl: Time = HOUR;
    /// Size of one token, which bounds how many tools it can name.
    max_token_size: Size = 8 * KIB => at_least(256);
    /// Tokens that `token list` remembers. Those that expire first are forgotten first.
    max_listed_tokens: Count = 1_000 => at_most(100_000);
    /// Size of `cap_revoked.list`; a larger file refuses every token.
    max_revoked_list_size: Size = 4 * MIB;
}
