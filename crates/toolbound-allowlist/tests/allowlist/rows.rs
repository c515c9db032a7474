//! What sound rows mean.

use std::time::Duration;

use insta::assert_snapshot;
use limits_core::Overrides;
use toolbound_allowlist::{Allowlist, Network, RowLane, Verdict};

use crate::support::{SAMPLE, Site, allowed, parse, verdicts};

#[test]
fn the_sample_gives_a_verdict_for_each_row() {
    assert_snapshot!(verdicts(SAMPLE), @"
    seq: seq [<args...>]
    status: hostctl status
    NotGreen: `deploy` is blocked by line 4 of the allowlist: its status is `RED`; it runs only if the operator makes that `GREEN`
    search: grep -rnI --regexp=<pattern> -- <path=.>
    docs: make docs
    greet: greet 'good day' [-n <times?>]
    ");
}

#[test]
fn names_match_exactly() {
    let allowlist = parse(SAMPLE);
    for name in ["", "Seq", "seq ", "se", "/usr/bin/seq", "..", "seq\0", "#"] {
        assert!(
            matches!(allowlist.lookup(name), Verdict::NotFound),
            "{name:?}"
        );
    }
}

#[test]
fn two_rows_with_one_name_block_it_whatever_they_say() {
    assert_snapshot!(verdicts("a→/x→GREEN\nb→/x→GREEN\na→/x→RED\na /x GREEN and more"), @"
    Duplicate: `a` is blocked by line 1 of the allowlist: line 3 has the same name; remove or rename one of the rows
    b: x [<args...>]
    Duplicate: `a` is blocked by line 3 of the allowlist: line 1 has the same name; remove or rename one of the rows
    Duplicate: `a` is blocked by line 4 of the allowlist: line 1 has the same name; remove or rename one of the rows
    ");
}

#[test]
fn the_fourth_field_decides_who_chooses_the_arguments() {
    let rows = "free→/x→GREEN\nempty→/x→GREEN→\nspaces→/x→GREEN→ \npinned→/x→GREEN→ a  b \n\
                any→/x→GREEN→→args=any stdin=on\nnone→/x→GREEN→→args=none\nbraces→/x→GREEN→{} {a} {a:.b} {a:b}";
    assert_snapshot!(verdicts(rows), @"
    free: x [<args...>]
    empty: x [<args...>]
    spaces: x
    pinned: x a b
    any: x [<args...>]
    none: x
    braces: x {} {a} {a:.b} {a:b}
    ");
}

#[test]
fn every_option_reaches_its_getter() {
    let allowlist = parse(&format!(
        "t→/x→GREEN→a→timeout=30s max_output=8000 lane=auto ok=0,1 env=A,B=1=2 env=C= secret=TOKEN \
         memory=512MiB sha256={} sandbox=on read=~,/opt,../lib write=out net=80,443\nbare→/x→GREEN→a→1500",
        "aB".repeat(32)
    ));
    let (row, site) = (allowed(&allowlist, "t"), Site::new());
    let timeout = |millis| {
        Overrides::new()
            .timeout(Duration::from_millis(millis))
            .unwrap()
    };
    assert_eq!(
        *row.overrides(),
        timeout(30_000).set("max_output", 8000).unwrap()
    );
    assert_eq!((row.lane(), row.ok_codes()), (RowLane::Auto, &[0, 1][..]));
    assert_eq!(
        row.env(),
        [("A", None), ("B", Some("1=2")), ("C", Some(""))]
    );
    assert_eq!(row.secrets(), ["TOKEN"]);
    assert_eq!(
        (row.memory(), row.sha256()),
        (Some(512 << 20), Some([0xab; 32]))
    );
    assert_eq!(
        (row.sandbox(), row.network()),
        (Some(true), &Network::Ports(vec![80, 443]))
    );
    let read = [site.top.join("home"), "/opt".into(), site.top.join("lib")];
    assert_eq!(row.read_folders(&site.workspace).unwrap(), read);
    assert_eq!(
        row.write_folders(&site.workspace).unwrap(),
        [site.top.join("ws/out")]
    );

    let bare = allowed(&allowlist, "bare");
    assert_eq!(*bare.overrides(), timeout(1500));
    assert_eq!(
        (bare.lane(), bare.ok_codes(), bare.sandbox()),
        (RowLane::Sync, &[0][..], None)
    );
}

#[test]
fn parameters_carry_what_a_schema_needs() {
    let allowlist = parse(
        "t→/x→GREEN→{a:int(1..)=20} {b:enum(x|y)} {-k c:word?} {d:path...} {e:flag(-e)=true} {a:int(1..)=20}→stdin=on",
    );
    let row = allowed(&allowlist, "t");
    let params = row.params().map(|param| {
        let (required, list) = (param.is_required(), param.is_list());
        format!(
            "{} {:?} {:?} required={required} list={list}",
            param.name(),
            param.kind(),
            param.default_value()
        )
    });
    assert_snapshot!(params.collect::<Vec<_>>().join("\n"), @r#"
    a Int { min: Some(1), max: None } Some(Int(20)) required=false list=false
    b Enum(["x", "y"]) None required=true list=false
    c Word None required=false list=false
    d Path None required=false list=true
    e Flag("-e") Some(Bool(true)) required=false list=false
    stdin Any None required=false list=false
    "#);
}

#[test]
fn programs_include_those_of_blocked_rows() {
    let allowlist = parse("a→/a→GREEN\nb→/b→RED\nc→/c→GREEN→x→oops\nd→d→GREEN");
    assert_eq!(allowlist.programs().collect::<Vec<_>>(), ["/a", "/b", "/c"]);
}

#[test]
fn an_owned_allowlist_can_be_shared_between_threads() {
    let allowlist: std::sync::Arc<Allowlist<'static>> = parse(SAMPLE).into();
    let thread = std::thread::spawn(move || allowed(&allowlist, "docs").line());
    assert_eq!(thread.join().unwrap(), 7);
}

#[test]
fn reading_a_plain_row_allocates_nothing() {
    let allowlist = parse(SAMPLE);
    let allocations =
        |name| allocation_counter::measure(|| drop(allowlist.lookup(name))).count_total;
    assert_eq!(
        ["seq", "status", "deploy", "absent"].map(allocations),
        [0; 4]
    );
    assert!(allocations("search") > 0, "the counter must be live");
}

#[test]
fn indexing_allocates_nothing_for_each_row() {
    let file: String = (0..10_000)
        .map(|row| format!("t{row}\t/bin/t\tGREEN\n"))
        .collect();
    let counted = allocation_counter::measure(|| {
        let allowlist = Allowlist::parse(file.as_bytes(), &Default::default()).unwrap();
        assert_eq!(
            allowed(&allowlist, "t9999").name().as_ptr(),
            file[file.rfind("t9999").unwrap()..].as_ptr()
        );
    });
    assert!(counted.count_total < 20, "{counted:?}");
}

#[test]
fn hosts_and_a_private_loopback_add_up() {
    for (options, network, ports) in [
        ("net=private", "private", &[][..]),
        ("listen=8000,3000 listen=3000", "private", &[3000, 8000]),
        (
            "net=Pkg.Example.,*.cdn.example net=db:5432",
            "pkg.example,*.cdn.example,db:5432",
            &[],
        ),
        ("listen=3000 net=localhost,private", "localhost", &[3000]),
    ] {
        let allowlist = parse(&format!("t→/x→GREEN→a→sandbox=on {options}"));
        let row = allowed(&allowlist, "t");
        assert_eq!(
            (&*row.network().to_string(), row.listen_ports()),
            (network, ports)
        );
    }
}
