//! Fixed bounds of `toolbound-runtime`.

use std::time::Duration;

/// Callers whose new calls are checked at once, before any has a worker of its lane.
pub const INTAKE_THREADS: usize = 16;

/// Callers whose questions about jobs, and whose refusals, are answered at once.
pub const QUICK_ANSWER_THREADS: usize = 8;

/// Time between attempts to lock a folder. The kernel has no lock with a timeout.
pub const LOCK_RETRY: Duration = Duration::from_millis(1);

/// How often a waiting caller looks at another server's job, which gives no sign when it ends.
pub const JOB_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How often a server looks whether its job store is still there.
pub const JOB_STORE_WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// After a search of the job store for damage, the next waits this many times as long as it took.
pub const JOB_STORE_CHECK_REST: u32 = 50;

/// Times that one use of the job store may open it: at first, and after finding it damaged.
pub const JOB_STORE_REOPENINGS: usize = 3;

/// Damaged job stores that are kept, and faults that `toolbound doctor` remembers.
pub const JOB_STORE_FAULTS_KEPT: usize = 8;

/// Bytes that are read of the file which lists those faults.
pub const JOB_STORE_NOTICE_BYTES: u64 = 64 << 10;

/// Attempts to get past a damaged page before the step between two attempts is doubled.
pub const SALVAGE_TRIES_PER_STEP: u32 = 256;

/// Bytes of a tool's name in an audit record. No row has a longer name.
pub const AUDIT_NAME_BYTES: usize = 128;

/// Bytes of a tool's name that are searched for tokens before it is cut to that.
pub const AUDIT_NAME_SCAN_BYTES: usize = 8 << 10;

/// Characters by which the tag of a token that was cut short is still recognised, and kept out of the
/// audit log. They are too many to guess, so the log cannot be used to find a tag piece by piece.
pub const TELLING_TAG_CHARS: usize = 16;

/// The arguments of one call, or of one script's calls, get at most one part in this many of an audit file.
pub const AUDIT_ARGV_PART: usize = 4;

/// Bytes of arguments that a script's call has in its record when the script's share is used up.
pub const AUDIT_OWN_ARGV_BYTES: usize = 256;

/// Bytes that the arguments of a refused call take in its record. A refusal costs its caller nothing.
pub const AUDIT_REFUSED_ARGUMENT_BYTES: usize = 1 << 10;

/// Time after which a caller's refusals are recorded one by one again.
pub const AUDIT_FLOOD_PERIOD: Duration = Duration::from_secs(60);

/// Bytes that one caller's refusals of one kind may take in that time. It is about 1,000 records.
pub const AUDIT_FLOOD_BYTES: usize = 256 << 10;

/// They also get at most one part in this many of an audit file.
pub const AUDIT_FLOOD_PART: usize = 8;

/// Pairs of a caller and a kind of refusal that are told apart in that time.
pub const AUDIT_FLOOD_SOURCES: usize = 256;

/// The longest that a counted refusal waits for its summary.
pub const AUDIT_SUMMARY_DELAY: Duration = Duration::from_secs(2);

/// Characters of a long line that a diagnostic shows on each side of its caret.
pub const DIAGNOSTIC_CONTEXT_CHARS: usize = 100;

/// Bytes of a long stored line that are searched between two looks at the deadline.
pub const SEARCH_PIECE_BYTES: usize = 4 << 10;

/// Notes from a script's tools that the script's own result repeats.
pub const NOTES_FROM_TOOLS: usize = 10;

/// Bytes of a `read_output` pattern.
pub const SEARCH_PATTERN_BYTES: usize = 4 << 10;

/// Bytes of output that are gathered for each write to the store, since a script prints lines.
pub const OUTPUT_WRITE_BYTES: usize = 64 << 10;

/// Bytes of a flood that are copied into its stored end at a time. For more than 2 KiB glibc uses
/// an instruction that is over ten times as slow on some AMD processors, depending on the addresses.
pub const TAIL_COPY_BYTES: usize = 1 << 10;

/// Bytes of a program that are hashed between two looks at the deadline.
pub const HASH_PIECE_BYTES: usize = 64 << 10;

/// The longest time in which two changes to a file can get the same timestamp.
pub const FILE_CLOCK_TICK: Duration = Duration::from_millis(50);

/// The same on a file system whose timestamps have no fraction of a second.
pub const COARSE_FILE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// Steps in which one stored output is given the room that `max_stored_output` allows it.
pub const OUTPUT_GROWTH_STEPS: u64 = 16;

/// Bytes of `max_result_size` that an answer of `read_output` leaves for its other fields and notes.
pub const READ_OUTPUT_FIELDS_BYTES: usize = 600;

/// Characters below which an error's message or a note is not shortened to fit `max_result_size`.
pub const FEWEST_DETAIL_CHARS: usize = 16;

/// When each note and each line of a trace is shortened to N characters, N divided by this many of
/// them are kept. A few that can be read say more than many that cannot.
pub const CHARS_FOR_EACH_DETAIL_KEPT: usize = 32;

/// How long a policy file must have been unchanged to be used, if a save may be unfinished.
pub const SHORT_SAVE_PAUSE: Duration = Duration::from_millis(50);

/// The same if the file looks cut short, and about the longest that a call waits for a save.
pub const LONG_SAVE_PAUSE: Duration = Duration::from_millis(600);

/// Time between two reads of a file that is being saved.
pub const SAVE_RETRY: Duration = Duration::from_millis(5);

/// Values in a list or object that a caller sends as JSON text. A longer text is not parsed.
pub const EMBEDDED_JSON_VALUES: usize = 50_000;

/// Includes, ignore files and the like that the user's git settings may name.
pub const GIT_SETTINGS_FILES: usize = 64;

/// Old copies of git's settings that are kept when a new one is made. A running tool may use one.
pub const GIT_SETTINGS_COPIES: usize = 256;

/// How much of a failed program's output is searched for denied paths: half at each end.
pub const DENIAL_SCAN_BYTES: usize = 128 * 1024;

/// How much of each line is searched.
pub const DENIAL_LINE_BYTES: usize = 2048;

/// Lines above an error in which its path is looked for, if its own line names none.
pub const DENIAL_CONTEXT_LINES: usize = 3;

/// Paths in one output that are compared with the sandbox.
pub const DENIAL_PATHS_CHECKED: usize = 256;

/// Paths, and likewise hosts, that one result lists as denied.
pub const DENIALS_LISTED: usize = 10;

/// Folders, ports, hosts or patterns of one kind that a tool's description names.
pub const RIGHTS_LISTED: usize = 12;

/// Different sets of `hide` and `protect` patterns whose matches are kept between calls.
pub const MASK_RULE_SETS: usize = 8;

/// Bytes of a folder's path past which it is hidden whole, since its entries could not be named.
pub const SCANNED_PATH_BYTES: usize = 3_500;

/// Bytes of inotify events that are read at a time.
pub const INOTIFY_READ_BYTES: usize = 4 << 10;

/// Pause after a batch of changes to the workspace, so that a busy build is followed in batches.
pub const MASK_EVENT_PAUSE: Duration = Duration::from_millis(2);

/// Time between searches of a workspace that inotify cannot watch, while a call runs in it.
pub const MASK_SEARCH_INTERVAL: Duration = Duration::from_millis(500);

/// Time that a program may go on undisturbed after it has created a protected path.
pub const NEW_PROTECTED_PATH_GRACE: Duration = Duration::from_secs(1);

/// Times that the end of a call looks for protected paths inside those that it has just found.
pub const BLOCKING_ROUNDS: usize = 2_000;

/// Renamed paths that a result and its audit record name. Further ones are counted.
pub const NAMED_BLOCKED_PATHS: usize = 5;

/// Hidden files in git that `check` names. Further ones are counted.
pub const NAMED_TRACKED_FILES: usize = 10;

/// How often a process with waiting calls looks for the operator's answers.
pub const APPROVAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Columns of a value on one line of a question. With its label, the line fits 80 columns.
pub const QUESTION_COLUMNS: usize = 62;

/// Bytes of the reason that the operator gives for a refusal.
pub const REASON_BYTES: usize = 1 << 10;

/// How long `toolbound_input` waits for output if it is given neither `wait` nor `until`.
pub const USUAL_INPUT_WAIT: Duration = Duration::from_secs(2);

/// Finished jobs in the list that `job_status` gives. Every unfinished one is there too.
pub const FINISHED_JOBS_LISTED: usize = 20;

/// Bytes that a page of a job's output leaves in its result for the notes that are added after it.
pub const JOB_PAGE_NOTES_BYTES: usize = 400;

/// Paths of one kind that `builtin:git_commit` names as left out. Further ones are counted.
pub const NAMED_UNCOMMITTED_PATHS: usize = 10;

/// Time that `init` gives a package manager to print its settings.
pub const SETTINGS_QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// Bytes of the name of a token's holder.
pub const HOLDER_NAME_BYTES: usize = 100;
