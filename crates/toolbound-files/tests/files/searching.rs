//! `search`.

use toolbound_files::internal::Search;

use crate::support::{Tree, assert_says, find, utf16};

#[test]
fn patterns_are_ripgreps() {
    let tree = Tree::holding("id 42\r\nId d\r\nf(x)\r\n");
    assert_eq!(tree.search(find(r"\d+$", ".")), "f:1:id 42\n");
    let either_case = Search {
        ignore_case: true,
        ..find("^ID", ".")
    };
    assert_eq!(tree.search(either_case), "f:1:id 42\nf:2:Id d\n");
    let literal = Search {
        literal: true,
        ..find("f(", ".")
    };
    assert_eq!(tree.search(literal), "f:3:f(x)\n");
    assert_eq!(tree.search(find(r"\)\r$", ".")), "f:3:f(x)\n");
    assert_eq!(
        tree.search(find("f(", ".")),
        "[failed: cannot search for `f(`: unclosed group; mend the pattern, or set `literal` for plain text]"
    );
    assert_says(&tree.search(find(r"42\nId", ".")), "cannot span lines");
    assert_says(&tree.search(find("x", "absent")), "does not exist");
}

#[test]
fn context_glob_and_files_only() {
    let tree = Tree::new("seq 9 > a.rs; seq 2 > b.rs; seq 2 > c.py");
    let search = || Search {
        glob: Some("*.rs"),
        context: 1,
        ..find("^[27]", ".")
    };
    assert_eq!(
        tree.search(search()),
        "a.rs-1-1\na.rs:2:2\na.rs-3-3\n--\na.rs-6-6\na.rs:7:7\na.rs-8-8\n--\nb.rs-1-1\nb.rs:2:2\n"
    );
    let files_only = Search {
        files_only: true,
        ..search()
    };
    assert_eq!(tree.search(files_only), "a.rs\nb.rs\n");
    let endless = Search {
        context: usize::MAX,
        ..find("2", "b.rs")
    };
    assert_eq!(tree.search(endless), "b.rs-1-1\nb.rs:2:2\n");
}

#[test]
fn no_file_is_skipped_in_silence() {
    let tree = Tree::new("echo ignored > .gitignore; echo word | tee ignored secret");
    tree.put("nul.c", "char c = '\0';\nword\n");
    tree.put("wide.ps1", utf16("x\r\nword\r\n", u16::to_le_bytes));
    tree.put("mac", "x\rword\r");
    tree.put("blob", b"\0\0\x01\nword\n");
    tree.put("latin", b"caf\xE9\n");
    assert_eq!(
        tree.search(find("^word", ".")),
        "mac:2:word\nnul.c:2:word\nwide.ps1:2:word\n[1 binary file was skipped: `blob`]"
    );
    assert_eq!(tree.search(find("word", "blob")), "blob:2:word\n");
    assert_eq!(tree.search(find("word", "ignored")), "ignored:1:word\n");
    let missed = tree.search(find("café", "."));
    for note in ["only ASCII can match in it: `latin`", "`secret`", "ignored"] {
        assert_says(&missed, note);
    }
}

#[test]
fn ignore_files_nest_as_ripgrep_nests_them() {
    let tree = Tree::new(
        r"mkdir -p .git/info sub/deep inner/.git out/x
          printf '\357\273\277*.log\r\nout/\r\n/top\r\n' > .gitignore; echo '*.tmp' > .git/info/exclude
          echo '!keep.log' > sub/.gitignore; printf '!own.log\nskip\n' > .ignore; mkfifo sub/deep/.gitignore
          for f in .dot .git/a a.log a.tmp own.log skip top sub/top sub/keep.log sub/deep/b.log \
                   inner/c.log inner/skip out/x/d.log; do echo word > $f; done",
    );
    let files = |path| {
        tree.search(Search {
            files_only: true,
            ..find("word", path)
        })
    };
    assert_eq!(
        files("."),
        ".dot\ninner/c.log\nown.log\nsub/keep.log\nsub/top\n"
    );
    assert_eq!(files("sub"), "sub/keep.log\nsub/top\n");
    assert_eq!(files("out"), "out/x/d.log\n");
}

#[test]
fn many_files_come_in_the_order_of_their_paths() {
    let tree = Tree::new(
        "for d in $(seq 40); do mkdir $d; echo word > $d.x; done
         for f in $(seq 300); do echo word > $((f % 7 + 1))/$f; done; yes word | head -n 30000 > 2/big",
    );
    let expected = tree.shell("grep -rn word * | LC_ALL=C sort -s -t: -k1,1");
    assert!(tree.search(find("word", ".")) == expected);
}

#[test]
fn a_long_line_is_cut_around_its_match() {
    let filler = "é".repeat(50_000);
    let found = Tree::holding(format!("{filler}word{filler}\n")).search(find("word", "."));
    assert!(
        found.len() < 2_200 && !found.contains('\u{fffd}'),
        "{found}"
    );
    for part in ["f:1:…é", "éwordé", "é…\n[long lines are cut"] {
        assert_says(&found, part);
    }
}

#[test]
fn a_glob_that_names_a_folder_selects_what_it_holds() {
    let tree = Tree::new("mkdir -p src/deep x.c; echo word | tee src/deep/a b x.c/d");
    let search = |glob| {
        tree.search(Search {
            glob: Some(glob),
            ..find("word", ".")
        })
    };
    for glob in ["src", "src/", "./src/deep"] {
        assert_eq!(search(glob), "src/deep/a:1:word\n", "{glob}");
    }
    assert_eq!(search("*.c"), "");
}

#[test]
fn a_named_binary_file_is_searched_with_a_note() {
    let tree = Tree::holding(b"\0\0\x01\x02w\0o\0r\0d\0");
    assert_says(&tree.search(find("word", "f")), "`f` is not text");
}
