//! `edit` and `write`: only what was asked for changes.

use std::thread;

use crate::support::{Tree, assert_says, utf16};

#[track_caller]
fn check(before: impl AsRef<[u8]>, old: &str, new: &str, after: impl AsRef<[u8]>) {
    let tree = Tree::holding(before);
    assert_says(&tree.edit("f", old, new), "Edited");
    let shown = |bytes: &[u8]| bytes.escape_ascii().to_string();
    assert_eq!(shown(&tree.bytes("f")), shown(after.as_ref()));
    assert_eq!(tree.paths(), "f");
}

#[track_caller]
fn failure(before: impl AsRef<[u8]>, old: &str, new: &str) -> String {
    let tree = Tree::holding(&before);
    let answer = tree.edit("f", old, new);
    assert_eq!(tree.bytes("f"), before.as_ref(), "{answer}");
    answer
}

#[test]
fn new_lines_take_the_local_ending_and_others_keep_theirs() {
    let mixed = "red\r\ngreen\r\nblue\n";
    let (old, new) = ("red\ngreen", "red\nlime\nteal");
    check(mixed, old, new, "red\r\nlime\r\nteal\r\nblue\n");
    check(mixed, "blue", "a\nb", "red\r\ngreen\r\na\nb\n");
    check(mixed, "green\nblue\n", "x\nblue\n", "red\r\nx\r\nblue\n");
    check(mixed, "\ngreen", "", "red\r\nblue\n");
    check(mixed, "red\r\n", "red\n", "red\ngreen\r\nblue\n");
    check("a\r\nb", "b", "b\nc", "a\r\nb\r\nc");
    check("a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r");
}

#[test]
fn every_other_byte_stays() {
    check(b"n=1\n# \xE5r\n", "1", "2", b"n=2\n# \xE5r\n");
    check("\u{feff}a\n", "a", "é", "\u{feff}é\n");
    check("a\0b\n", "b", "c", "a\0c\n");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let (before, after) = (utf16("a\r\n😀", order), utf16("é\r\nb\r\n😀", order));
        check(before, "a", "é\nb", after);
    }
    assert_says(&failure(b"n=1\n# \xE5r\n", "1", "é"), "not UTF-8");
    assert_says(&failure(b"\xFF\xFEa\0\0\xD8", "a", "b"), "damaged UTF-16");
    assert_says(&failure(b"\0\0\x01a", "a", "b"), "not text");
}

#[test]
fn the_new_text_is_no_pattern() {
    let new = r"kill $$; echo $& $1 ${x} \1";
    check("HERE\n", "HERE", new, format!("{new}\n"));
}

#[test]
fn a_text_that_occurs_twice_is_not_replaced() {
    assert_says(&failure("}\n}\n}\n", "}\n}\n", ""), "at lines 1, 2;");
    assert_says(
        &failure("a  b\na\tb\n", "a b", ""),
        "ambiguous, since lines 1, 2",
    );
    assert_says(&failure("a", "", "b"), "[invalid: `old` is empty");
    assert_says(&failure("a", "a", "a"), "unchanged");
}

#[test]
fn a_miss_shows_the_nearest_text() {
    let code = "use a;\nfn total(items) {\n\tlet sum = 0;\n\treturn sum;\n}\n";
    let miss = |old| failure(code, old, "x");
    let lines = "The nearest text:\n3\t\tlet sum = 0;\n4\t\treturn sum;\n[failed";
    assert_says(&miss("    let sum = 0;\n    return sum;"), lines);
    assert_says(&miss("let sum = 0; \nreturn sum;"), "only in white space");
    assert_says(&miss("let sum = 1;\nreturn sum;"), lines);
    assert_says(&miss("fn totals(item) {"), "text:\n2\tfn total(items) {\n[");
    assert_says(&miss("zzz"), "nothing there is like it");
}

#[test]
fn the_changed_lines_are_shown() {
    let tree = Tree::new("seq 20 > f");
    assert_eq!(
        tree.edit_all("5", "v"),
        "Edited `f` in 2 places:\n3\t3\n4\t4\n5\tv\n6\t6\n7\t7\n--\n13\t13\n14\t14\n15\t1v\n16\t16\n17\t17\n"
    );
}

#[test]
fn random_edits_change_what_a_plain_replacement_would() {
    let mut random = fastrand::Rng::with_seed(14);
    let mut text = |pieces: &[&str], lengths| -> String {
        let length = random.usize(lengths);
        (0..length)
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect()
    };
    let tree = Tree::new("");
    for _ in 0..300 {
        let before = text(&["a", "b", "é", "\n", "\r\n"], 0..30);
        let old = text(&["a", "é", "\n"], 1..3);
        let new = text(&["a", "è", "\n"], 0..4);
        tree.put("f", &before);
        tree.edit_all(&old, &new);
        let after = String::from_utf8(tree.bytes("f")).unwrap();
        let case = format!("{before:?}: {old:?} to {new:?} gave {after:?}");
        let expected = before.replace("\r\n", "\n").replace(&old, &new);
        assert_eq!(after.replace("\r\n", "\n"), expected, "{case}");
        let has_bare_lf = |text: &str| text.replace("\r\n", "").contains('\n');
        if before.contains('\n') {
            assert!(has_bare_lf(&before) || !has_bare_lf(&after), "{case}");
        }
        assert!(before.contains('\r') || !after.contains('\r'), "{case}");
    }
}

#[test]
fn a_link_and_the_mode_stay() {
    let tree = Tree::new("echo one > go.sh; chmod 755 go.sh; ln -s go.sh run; ln go.sh twin");
    assert_says(&tree.edit("run", "one", "two"), "other hard links");
    assert_eq!(
        tree.write("run", "three\n"),
        "Replaced `go.sh` (6 bytes).\n"
    );
    assert_eq!(
        tree.shell("readlink run; stat -c %a go.sh; cat go.sh twin"),
        "go.sh\n755\nthree\none\n"
    );
    tree.shell("chmod 4700 go.sh");
    tree.edit("go.sh", "three", "four");
    assert_eq!(tree.shell("stat -c %a go.sh"), "700\n");
}

#[test]
fn edits_of_one_file_at_once_are_all_kept() {
    let tree = Tree::new("seq -f 'old%g;' 12 > f");
    thread::scope(|threads| {
        for line in 1..=12 {
            let tree = &tree;
            threads.spawn(move || tree.edit("f", &format!("old{line};"), &format!("new{line};")));
        }
    });
    assert_eq!(tree.shell("cat f"), tree.shell("seq -f 'new%g;' 12"));
}

#[test]
fn write_keeps_the_form_of_the_file_that_it_replaces() {
    for (before, text, after) in [
        (&b"\xEF\xBB\xBFa\r\n"[..], "b\n", &b"\xEF\xBB\xBFb\r\n"[..]),
        (b"\xEF\xBB\xBFa", "\u{feff}b", b"\xEF\xBB\xBFb"),
        (b"\xFF\xFEa\0", "b\n", b"\xFF\xFEb\0\n\0"),
        (b"a\r\n", "b\r\nc\n", b"b\r\nc\n"),
        (b"a\nb\nc\r\n", "d\n", b"d\n"),
        (b"\0\0\r\n", "b\n", b"b\n"),
        (b"a", "", b""),
    ] {
        let tree = Tree::holding(before);
        assert_says(&tree.write("f", text), "Replaced");
        assert_eq!(tree.bytes("f"), after, "{before:?}");
    }
}

#[test]
fn write_makes_folders() {
    let tree = Tree::new("touch f");
    assert_eq!(tree.write("a/b/c", "x"), "Created `a/b/c` (1 bytes).\n");
    assert_says(&tree.write("a", "x"), "it is a folder");
    assert_says(&tree.write("d/", "x"), "names a folder");
    assert_says(&tree.write("f/g", "x"), "not a folder");
    assert_eq!(tree.paths(), "a a/b a/b/c f");
}

#[test]
fn a_crlf_in_the_new_text_is_one_ending() {
    check("a\r\nb\r\n", "a\nb", "x\r\nb", "x\r\nb\r\n");
    check("a\nb\n", "a\n", "x\r\n", "x\r\nb\n");
}

#[test]
fn half_of_a_character_in_another_encoding_is_not_replaced() {
    // In Shift JIS, the second byte of this character is a backslash.
    let answer = failure(b"s = \"\x95\x5Cn\"\n", r"\n", " ");
    assert_says(&answer, "line 1");
    assert_says(&answer, "not UTF-8");
    check(b"s = \"\x95\x5C\"\n", "s =", "t =", b"t = \"\x95\x5C\"\n");
}
