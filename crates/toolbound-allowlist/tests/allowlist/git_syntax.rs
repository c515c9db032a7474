//! The reader of git's settings, against git itself.

use std::fs;
use std::process::Command;

use toolbound_allowlist::internal::git::read_settings;

const HEADINGS: [&str; 7] = [
    "[core]",
    "[User] ",
    "[a.B]",
    "[filter \"L f\\\"s\"]",
    "[a \"b\" ]",
    "[a b]",
    "[]",
];
const STARTS: [&str; 8] = [
    "name = ", "\tNa-me=", "key\t= x", "a=", "flag", "# ", "1a = ", "",
];
/// Versions of git differ on a tab or a lone CR inside a value, so there is none here.
const PIECES: [&[u8]; 14] = [
    b"word",
    b"two words",
    b"  ",
    b"\"",
    b"\" # q \"",
    b"#",
    b";",
    b"\\n",
    b"\\\"",
    b"\\\\",
    b"\\\n",
    b"\\x",
    b"=",
    b"\xe9",
];

fn random_file(random: &mut fastrand::Rng) -> Vec<u8> {
    let mut file = Vec::from(["", "\u{feff}"][random.usize(..2)]);
    let ending = ["\n", "\r\n"][random.usize(..2)];
    for line in 0..random.usize(1..4) {
        if line == 0 || random.u8(..4) == 0 {
            // The last three are faulty.
            let choices = if random.u8(..8) == 0 {
                HEADINGS.len()
            } else {
                4
            };
            file.extend(HEADINGS[random.usize(..choices)].bytes());
        }
        file.extend(STARTS[random.usize(..STARTS.len())].bytes());
        for _ in 0..random.usize(..4) {
            file.extend(PIECES[random.usize(..PIECES.len())]);
        }
        file.extend(ending.bytes());
    }
    if random.bool() {
        file.truncate(file.len() - ending.len());
    }
    file
}

/// What `git config --list --null` would print.
fn listing(file: &[u8]) -> Option<Vec<u8>> {
    let mut listed = Vec::new();
    let outcome = read_settings(file, |setting| {
        let mut key = vec![setting.section.as_bytes()];
        key.extend(setting.subsection);
        key.push(setting.name.as_bytes());
        listed.extend(key.join(&b'.'));
        if let Some(value) = setting.value {
            listed.push(b'\n');
            listed.extend(value);
        }
        listed.push(0);
    });
    outcome.ok()?;
    Some(listed)
}

#[test]
fn any_file_reads_as_git_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config");
    let mut random = fastrand::Rng::with_seed(7);
    let mut accepted = 0;
    for _ in 0..600 {
        let file = random_file(&mut random);
        fs::write(&path, &file).unwrap();
        let mut git = Command::new("git");
        git.args(["config", "--list", "--null", "--file"])
            .arg(&path);
        let by_git = git.output().unwrap();
        let expected = if by_git.status.success() {
            Some(by_git.stdout)
        } else {
            None
        };
        accepted += usize::from(expected.is_some());
        assert_eq!(listing(&file), expected, "{}", file.escape_ascii());
    }
    assert!((150..450).contains(&accepted), "{accepted}");
}
