//! Makes `git grep --no-index`, the starter's search, find what it would skip in silence.
//!
//! With `--exclude-standard` it skips every file that an ignore pattern matches, even a tracked one,
//! and no flag of git's gives "tracked, or else not ignored". So a second search follows it in the
//! same sandbox, over the files that are both tracked and ignored.
//!
//! Git also never follows a link, so a path that is one is replaced by its target.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use limits_core::Limits;
use limits_core::internal::quote;
use toolbound_allowlist::Row;
use toolbound_allowlist::internal::git::searches_without_index;
use toolbound_exec::Command;

/// Marks a path that git must not read as a pattern.
const LITERAL: &str = ":(literal)";

/// Replaces each path in `argv` that leads through a link. Gives a note for any that it cannot.
pub(crate) fn follow_links(row: &Row<'_>, argv: &mut [OsString], cwd: &Path) -> Vec<String> {
    let mut notes = Vec::new();
    if !searches_without_index(row) {
        return notes;
    }
    for argument in argv
        .iter_mut()
        .skip_while(|argument| *argument != "--")
        .skip(1)
    {
        let bytes = argument.as_bytes();
        let path = OsStr::from_bytes(bytes.strip_prefix(LITERAL.as_bytes()).unwrap_or(bytes));
        // A slash at the end would hide that the last entry is a link.
        let named = PathBuf::from_iter(cwd.join(path).components());
        let Ok(target) = named.canonicalize() else {
            continue;
        };
        if !named.ancestors().any(Path::is_symlink) {
            continue;
        }
        if let Ok(inside) = target.strip_prefix(cwd) {
            *argument = OsString::from(LITERAL);
            argument.push(Path::new(".").join(inside));
        } else {
            notes.push(format!(
                "{} was not searched, since it is a link that leads out of the working folder",
                quote(&path.to_string_lossy())
            ));
        }
    }
    notes
}

/// The command that runs both searches, if `row` is one that skips ignored files.
pub(crate) fn with_tracked_files(
    row: &Row<'_>,
    argv: &[OsString],
    limits: &Limits,
) -> Option<Command<'static>> {
    if !searches_without_index(row) {
        return None;
    }
    let dashes = argv.iter().position(|argument| argument == "--")?;
    let flag = argv[..dashes]
        .iter()
        .position(|argument| argument == "--exclude-standard")?;
    let before_flag = parameters(1..flag);
    let after_flag = parameters(flag + 1..dashes);
    let paths = parameters(dashes + 1..argv.len());
    // `$0` is git. A file records a match, since `xargs` does not pass on an exit code.
    let script = format!(
        r#""$0" "$@"
status=$?
[ $status -le 1 ] || exit $status
"$0" -c core.fsmonitor=false ls-files -z --cached --ignored --exclude-standard -- {paths} \
    >"$TMPDIR/skipped" 2>/dev/null
[ -s "$TMPDIR/skipped" ] || exit $status
xargs -0 /bin/sh -c '"$0" "$@" && : >"$TMPDIR/found"; [ $? -le 1 ]' \
    "$0" --literal-pathspecs {before_flag} {after_flag} -- <"$TMPDIR/skipped" || exit
[ $status = 0 ] || [ -e "$TMPDIR/found" ]"#
    );
    let start: [&OsStr; 3] = ["-c".as_ref(), script.as_ref(), row.program().as_ref()];
    Some(Command::new("/bin/sh", limits).args(start).args(&argv[1..]))
}

/// Refers to arguments by their numbers, so that no text of a caller's becomes part of the script.
fn parameters(positions: Range<usize>) -> String {
    let references = positions.map(|position| format!("\"${{{position}}}\""));
    Vec::from_iter(references).join(" ")
}
