//! `read` and `list`.

use toolbound_files::internal::{Read, Readable, Transcript};

use crate::support::{Tree, assert_says, lines, utf16};

#[test]
fn a_note_says_what_follows_or_why_nothing_is_shown() {
    let tree = Tree::new("seq 300 > f; : > empty; printf 'a\\nb' > open");
    let read = |file, from, more| tree.call(|scope, host| lines(file, from, more).run(scope, host));
    assert_eq!(
        read("f", 7, 1),
        "7\n8\n[more lines follow: these are 7 to 8 of 300; go on with from=9]"
    );
    assert_eq!(read("f", 299, 1), "299\n300\n");
    assert_eq!(read("f", 300, u64::MAX), "300\n");
    assert_eq!(read("f", 301, 0), "[the file ends at line 300]");
    assert_eq!(read("empty", 1, 9), "[the file is empty]");
    assert_eq!(read("open", 2, 0), "b");
    assert_says(&read("open", 1, 0), "1 to 1 of 2");
}

#[test]
fn numbers_count_lines_that_are_longer_than_a_buffer() {
    let long = "é".repeat(100_000);
    let tree = Tree::holding(format!("{long}\n{long}\nend\n"));
    let read = Read {
        numbers: true,
        ..lines("f", 2, 5)
    };
    let shown = tree.call(|scope, host| read.run(scope, host));
    assert!(shown == format!("2\t{long}\n3\tend\n"));
}

#[test]
fn a_text_reads_the_same_however_it_was_saved() {
    for saved in [
        b"caf\xC3\xA9\r\nb\r\n".to_vec(),
        b"caf\xC3\xA9\rb\r".to_vec(),
        b"\xEF\xBB\xBFcaf\xC3\xA9\nb\n".to_vec(),
        utf16("café\r\nb\r\n", u16::to_le_bytes),
        utf16("café\nb\n", u16::to_be_bytes),
    ] {
        assert_eq!(Tree::holding(&saved).read("f"), "café\nb\n", "{saved:?}");
    }
}

#[test]
fn what_cannot_be_shown_is_marked_and_never_dropped() {
    assert_eq!(
        Tree::holding(b"\xE5r\n").read("f"),
        "\u{fffd}r\n[bytes that are not UTF-8 are shown as \u{fffd}]"
    );
    let shown = Tree::holding("ok\rbad \x1b[2K\n").read("f");
    assert_says(&shown, "ok␍bad ␛[2K\n[control characters");
    assert_says(&Tree::holding(b"\x7fELF\x02\0\0\0").read("f"), "not text");
    assert_says(&Tree::holding(b"a\0b\0c\0\n\0").read("f"), "UTF-16");
}

#[test]
fn shown_text_does_not_depend_on_how_the_output_is_split() {
    let bytes = b"a\r\n\xC3\xA9\r\r\n\xFF\x1b\r";
    for split in 0..=bytes.len() {
        let mut readable = Readable::default();
        let mut text = readable.push(&bytes[..split]) + &readable.push(&bytes[split..]);
        text += &readable.finish().0;
        assert_eq!(text, "a\né␍\n\u{fffd}␛␍", "{split}");
    }
}

#[test]
fn an_image_is_known_by_its_bytes() {
    for (bytes, media_type) in [
        (&b"\x89PNG\r\n\x1a\n\0\0"[..], Some("image/png")),
        (b"\xFF\xD8\xFF\xE0\0", Some("image/jpeg")),
        (b"GIF89a\x01\0", Some("image/gif")),
        (b"RIFF\x10\0\0\0WEBPVP8 ", Some("image/webp")),
        (b"GIF89a is a format\n", None),
    ] {
        let tree = Tree::holding(bytes);
        let image = lines("f", 1, 9).run(&tree.scope(), &mut Transcript::default());
        let found = image.unwrap().map(|image| (image.media_type, image.bytes));
        assert_eq!(found, media_type.map(|name| (name, bytes.to_vec())));
    }
}

#[test]
fn a_folder_is_listed_as_ls_lists_it() {
    let tree = Tree::new("mkdir a .git; touch a.b B .x; ln -s a link; echo B > .gitignore");
    assert_eq!(tree.list(".", None, None), tree.shell("LC_ALL=C ls -Ap"));
    assert_eq!(tree.list("link", None, None), "[the folder is empty]");
    assert_eq!(tree.list("a.b", None, None), "a.b\n");
    tree.put("a/two\nlines", "");
    assert_eq!(tree.list("a", None, None), "two\\nlines\n");
}

#[test]
fn glob_and_depth_descend_and_skip_what_is_ignored() {
    let tree = Tree::new(
        "mkdir -p src/deep out .git secret; echo out/ > .gitignore; ln -s ../outside link
         touch src/a.rs src/b.h src/deep/c.rs out/d.rs .git/e.rs secret/f.rs",
    );
    assert_eq!(
        tree.list(".", None, Some(2)),
        ".gitignore\nlink\nsecret/\nsrc/\nsrc/a.rs\nsrc/b.h\nsrc/deep/\n"
    );
    for (folder, glob, listed) in [
        (".", "*.rs", "src/a.rs\nsrc/deep/c.rs\n"),
        (".", "./src/*.{rs,h}", "src/a.rs\nsrc/b.h\n"),
        ("src", "deep/*", "src/deep/c.rs\n"),
        ("src", "src/deep/*", "src/deep/c.rs\n"),
        ("src", "!deep", "src/a.rs\nsrc/b.h\n"),
        ("out", "**/*.rs", "out/d.rs\n"),
    ] {
        assert_eq!(tree.list(folder, Some(glob), None), listed, "{glob}");
    }
    assert_says(&tree.list(".", Some("d.rs"), None), "ignored paths");
    assert_says(&tree.list(".", Some("{a"), None), "[invalid: `glob`");
}
