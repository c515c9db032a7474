//! Rows that name a file tool.

use toolbound_allowlist::internal::{FileTool, verdict_for_runtime};
use toolbound_allowlist::{Allowlist, BlockCause, Limits, Verdict, Workspace};

fn parse(row: &str) -> Allowlist<'static> {
    Allowlist::parse(row.replace('|', "\t").into_bytes(), &Limits::default()).unwrap()
}

#[test]
fn lookup_blocks_a_built_in_row_and_the_runtime_gets_it() {
    for (row, tool) in [
        ("x builtin:read GREEN", FileTool::Read),
        ("x|builtin:undo|GREEN||write=. timeout=5s", FileTool::Undo),
    ] {
        let allowlist = parse(row);
        let verdict = allowlist.lookup("x");
        assert!(
            matches!(verdict, Verdict::Blocked(why) if why.cause() == BlockCause::NeedsRuntime)
        );
        let verdict = verdict_for_runtime(&allowlist.entry("x").unwrap());
        assert!(matches!(verdict, Verdict::Allowed(row) if FileTool::of(&row) == Some(tool)));
        assert_eq!(allowlist.programs().count(), 0);
    }
    let red = parse("x|builtin:read|RED");
    let verdict = verdict_for_runtime(&red.entry("x").unwrap());
    assert!(matches!(verdict, Verdict::Blocked(why) if why.cause() == BlockCause::NotGreen));
}

#[test]
fn check_names_what_a_built_in_row_cannot_have() {
    let folder = tempfile::tempdir().unwrap();
    let (workspace, limits) = (Workspace::new(&folder).unwrap(), Limits::default());
    for (row, finding) in [
        ("x|builtin:raed|GREEN", "did you mean `builtin:read`?"),
        ("x|builtin:|GREEN", "the built-in ones are read, list"),
        ("x|builtin:edit|GREEN|write=.", "takes no arguments"),
        ("x|builtin:read|GREEN||net=on", "`net` means nothing"),
        ("x|builtin:read|GREEN||sandbox=off", "always confined"),
        ("x|builtin:edit|GREEN", "add `write=.`"),
    ] {
        let allowlist = parse(row);
        let found = allowlist.check(&workspace, &limits);
        let found = Vec::from_iter(found.map(|it| format!("{}; {}", it.cause(), it.remedy())));
        assert!(
            found.len() == 1 && found[0].contains(finding),
            "{row}: {found:?}"
        );
    }
}
