//! Finds the paths that a program's output names, and what it says about them.
//!
//! Programs word their errors in many ways, but nearly all of them include the system's own text
//! for the error, such as "Permission denied", close to the path. This module reads only text.
//! Whether the sandbox really closes a path is decided in `paths`, so a wrong guess here is cheap.

use std::sync::LazyLock;

use limits_core::internal::fixed::runtime::{DENIAL_CONTEXT_LINES, DENIAL_LINE_BYTES};
use regex::{Match, Regex};

/// What one line says has gone wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Problem {
    Refused,
    /// What lies under a private folder seems not to exist.
    Missing,
    NoNetwork,
    /// The line names paths, and no error of the system's.
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Complaint<'a> {
    pub(super) problem: Problem,
    /// The paths that it may be about, the most likely first.
    pub(super) paths: Vec<&'a str>,
    pub(super) is_about_writing: bool,
    pub(super) is_about_a_folder: bool,
    pub(super) is_about_the_network: bool,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static REFUSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)permission denied|operation not permitted|read-?only file ?system|readonly database|resource busy|AccessDeniedException|\bPermissionDenied\b|\bE(ACCES|PERM|ROFS)\b",
    )
});
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)no such file|not found|nonexistent|does not exist|cannot find|\bENOENT\b")
});
static NO_NETWORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)could( not|n't) resolve|failure in name resolution|name or service not known|network is unreachable|failed to connect to|couldn't connect|UnknownHostException|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b",
    )
});
static SOCKET_CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)\b(listen|connect|bind) E(ACCES|PERM)\b|\b(listen|dial) (tcp|udp)")
});
/// A failed comparison in a test, which shows text and does not report it.
static ASSERTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)\bassert(ion|ionError)?\b|^\s*(expected|actual):"));
static WRITING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(creat|writ|mkdir|mkdtemp|touch|remov|rmdir|unlink|delet|renam|mov|sav|lock|chang|output|temporary|symlink|read-?only|EROFS|busy)",
    )
});
static FOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)\bmkdir\b|\b(create|make) (\w+ )?(directory|dir|folder)\b"));
/// Text in quotes, or a word that starts as only a path does. Each follows a space or punctuation,
/// which leaves out "couldn't" and the path of a URL.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:^|[ \t=(\[])(?:['"`‘]([^'"`’]+)['"`’]|(?:file://)?((?:\.\.?|~)?/[^ \t'"`:,;()\[\]]+))"#,
    )
});

pub(super) fn in_text(text: &str) -> Vec<Complaint<'_>> {
    let mut lines = Vec::new();
    for line in text.lines() {
        if !line.trim().is_empty() {
            lines.push(&line[..line.floor_char_boundary(DENIAL_LINE_BYTES)]);
        }
    }
    let mut complaints = Vec::new();
    for (number, &line) in lines.iter().enumerate() {
        let refusal = REFUSED.find(line);
        // A test that passes on a real error shows its path too.
        if ASSERTION.is_match(line) && !line.contains('/') {
            continue;
        }
        let mut complaint = if refusal.is_some() && SOCKET_CALL.is_match(line) {
            let mut complaint = about(Problem::Refused, line, Vec::new());
            complaint.is_about_the_network = true;
            complaints.push(complaint);
            continue;
        } else if let Some(error) = refusal {
            about(Problem::Refused, line, paths_near(line, error))
        } else if NO_NETWORK.is_match(line) {
            about(Problem::NoNetwork, line, Vec::new())
        } else if let Some(error) = MISSING.find(line) {
            about(Problem::Missing, line, paths_near(line, error))
        } else {
            about(Problem::Unknown, line, paths_in(line))
        };
        // Cargo, for one, puts the path on a line above the cause.
        if complaint.problem == Problem::Refused && complaint.paths.is_empty() {
            for &earlier in lines[..number].iter().rev().take(DENIAL_CONTEXT_LINES) {
                let paths = paths_in(earlier);
                if !paths.is_empty() && is_error(earlier) {
                    complaint = about(Problem::Refused, earlier, paths);
                    break;
                }
            }
        }
        if complaint.problem != Problem::Unknown || !complaint.paths.is_empty() {
            complaints.push(complaint);
        }
    }
    complaints
}

/// Whether `line` reports a failure, as a line of a stack trace or of progress does not.
fn is_error(line: &str) -> bool {
    static FAILURE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i-u)\b(error|failed|could not|couldn't|cannot|unable)\b"));
    FAILURE.is_match(&PATH.replace_all(line, " "))
}

fn about<'a>(problem: Problem, line: &'a str, paths: Vec<&'a str>) -> Complaint<'a> {
    // A file may well be called `output` or `lock`.
    let mut words = line.to_owned();
    for path in &paths {
        words = words.replace(path, "");
    }
    Complaint {
        problem,
        paths,
        is_about_writing: WRITING.is_match(&words),
        is_about_a_folder: FOLDER.is_match(&words),
        is_about_the_network: problem == Problem::NoNetwork,
    }
}

fn paths_in(text: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    for found in PATH.captures_iter(text) {
        if let Some(quoted) = found.get(1) {
            paths.push(quoted.as_str());
        } else if let Some(word) = found.get(2) {
            paths.push(word.as_str().trim_end_matches('.'));
        }
    }
    // This is how a comment begins.
    paths.retain(|path| *path != "//");
    paths
}

/// The paths after `error` in `line`, and then those before it, the nearest first.
fn paths_near<'a>(line: &'a str, error: Match<'_>) -> Vec<&'a str> {
    let mut paths = paths_in(&line[error.end()..]);
    let before = line[..error.start()].trim_end_matches([':', ' ', '(']);
    // In `/bin/sh: 1: cannot create x`, the first part names the program that is speaking.
    let before = match before.split_once(": ") {
        Some((speaker, rest)) if !speaker.contains(' ') => rest,
        _ => before,
    };
    paths.extend(unquoted_subject(before));
    paths.extend(paths_in(before).into_iter().rev());
    paths.dedup();
    paths
}

/// The path with which `text` ends, if it has no quotes to show where it begins.
fn unquoted_subject(text: &str) -> Option<&str> {
    let (earlier, clause) = text.rsplit_once(": ").unwrap_or(("", text));
    if clause.ends_with(['\'', '"', '`', '’', ']', ')']) {
        return None;
    }
    // An absolute path may hold spaces.
    if clause.starts_with('/') {
        return Some(clause);
    }
    if let Some(space) = clause.find(" /") {
        return Some(&clause[space + 1..]);
    }
    let word = clause.rsplit(' ').next()?;
    let is_redirection = earlier.starts_with("line ") && word == clause;
    let follows_verb = clause.contains("create ") || clause.contains("open ");
    let looks_like_a_file = word.contains(['.', '/']) && !word.ends_with('.');
    (is_redirection || follows_verb || looks_like_a_file).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::{Problem, in_text};

    fn subject(text: &str) -> Option<&str> {
        let complaints = in_text(text);
        let refused = complaints
            .iter()
            .find(|one| one.problem == Problem::Refused);
        refused.expect(text).paths.first().copied()
    }

    #[test]
    fn the_path_is_found_however_a_program_words_it() {
        for (text, path) in [
            ("touch: cannot touch 'a b': Permission denied", "a b"),
            (
                "mkdir: cannot create directory ‘/x’: Read-only file system",
                "/x",
            ),
            ("/bin/sh: 1: cannot create out: Permission denied", "out"),
            (
                "/bin/sh: 1: cannot create /a b/c: Permission denied",
                "/a b/c",
            ),
            ("bash: line 1: out: Permission denied", "out"),
            ("cat: /etc/x: Permission denied", "/etc/x"),
            ("mv: cannot move 'a' to 'b': Permission denied", "b"),
            (
                "sed: couldn't open temporary file ./sed1: Permission denied",
                "./sed1",
            ),
            (
                "/usr/bin/ld: cannot open output file a.out: Permission denied",
                "a.out",
            ),
            (
                "PermissionError: [Errno 13] Permission denied: '/x/y'",
                "/x/y",
            ),
            (
                "Error: EACCES: permission denied, mkdir '/h/.npm'",
                "/h/.npm",
            ),
            ("open go.sum: permission denied", "go.sum"),
            (
                "java.io.FileNotFoundException: a.txt (Permission denied)",
                "a.txt",
            ),
            ("java.nio.file.AccessDeniedException: /x/y", "/x/y"),
            (
                "Permission denied @ rb_sysopen - /x/y (Errno::EACCES)",
                "/x/y",
            ),
            (
                "error: failed to create directory `/w/t`\n\nCaused by:\n  Permission denied (os error 13)",
                "/w/t",
            ),
        ] {
            assert_eq!(subject(text), Some(path), "{text}");
        }
    }

    #[test]
    fn a_program_a_call_or_a_stack_frame_is_not_the_path() {
        for text in [
            "/bin/sh: 1: kill: Operation not permitted",
            "ping: socket: Operation not permitted",
            "  File \"/usr/lib/socket.py\", line 3\nPermissionError: [Errno 13] Permission denied",
        ] {
            assert_eq!(subject(text), None, "{text}");
        }
    }
}
