//! Choosing the language, and the globals that a script has.

use serde_json::json;

use crate::mcp::StdioClient;
use crate::scene::{assert_has, assert_says, project};
use crate::{AS_LIBRARY, library, output, run};

crate::tests![
    the_call_then_the_extension_then_the_setting_choose_the_language,
    the_description_teaches_the_default_language,
    a_file_runs_however_it_was_saved,
    values_are_printed_whole,
    timers_run_in_order_and_keep_the_script_alive,
    text_and_clones_behave_as_on_the_web,
    scripts_share_nothing,
    the_embedders_functions_are_globals,
];

fn the_call_then_the_extension_then_the_setting_choose_the_language() {
    let project = project("");
    // Each language reads only its own half of this.
    for name in ["a.js", "a.mjs", "a.nd", "a.txt"] {
        project.write(name, "#!x\nlet n = 7 / 2 - 3.5\nthrow n");
    }
    let language = |words: &[&str]| {
        let result = project.run(&[&["run", "--json"], words].concat()).json();
        match result["error"]["message"].as_str().unwrap() {
            "0" => "javascript",
            "0.0" => "nodus",
            other => panic!("{other}"),
        }
    };
    let by_file = || ["a.js", "a.mjs", "a.nd", "a.txt"].map(|file| language(&[file]));
    assert_eq!(by_file(), ["javascript", "javascript", "nodus", "nodus"]);
    assert_eq!(language(&["a.js", "--language", "nodus"]), "nodus");
    project.configure("script_language = 'javascript'");
    let expected = ["javascript", "javascript", "nodus", "javascript"];
    assert_eq!(by_file(), expected);

    let python = json!({"source": "1", "language": "python"});
    let refused = StdioClient::start(&project).call("run_script", python);
    assert_says(&refused["error"]["message"], "`nodus` or `javascript`");
    project.configure("script_language = 'python'");
    assert!(project.run(&["check"]).stdout.contains("\"javascript\""));
}

fn the_description_teaches_the_default_language() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    let mut description = || {
        let listing = client.ask("tools/list", json!({}));
        let mut tools = listing["result"]["tools"].as_array().unwrap().iter();
        let tool = tools.find(|tool| tool["name"] == "run_script").unwrap();
        let languages = &tool["inputSchema"]["properties"]["language"]["enum"];
        assert_eq!(languages, &json!(["nodus", "javascript"]));
        tool["description"].as_str().unwrap().to_owned()
    };
    assert!(description().starts_with("Runs a Nodus script"));
    project.configure("script_language = 'javascript'");
    let primer = description();
    assert!(primer.chars().count() < 1_000, "{primer}");

    project.allow("search | /bin/grep | GREEN | -rn {pattern:text} notes");
    project.write("notes/a", "TODO\nTODO\n");
    let example = primer.split("```").nth(1).unwrap().strip_prefix("js");
    let result = client.call("run_script", json!({"source": example}));
    assert_has(&result, json!({"output": "notes/a\n"}));
}

fn a_file_runs_however_it_was_saved() {
    let project = project("");
    let clean = "#!/usr/bin/env toolbound\nconsole.log(JSON.stringify(`é\nb`)) // note\nnull.x\n";
    let marked = format!("\u{feff}{clean}");
    for text in [
        clean,
        &marked,
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
    ] {
        project.write("a.js", text);
        let error = json!({"file": "a.js", "line": 4, "source_line": "null.x"});
        let expected = json!({"output": "\"é\\nb\"\n", "error": error});
        assert_has(&project.run(&["run", "--json", "a.js"]).json(), expected);
    }
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in [
        (&utf16[..], "UTF-16"),
        (b"'\xe9'", "UTF-8"),
        (b"1\0", "null"),
    ] {
        project.write("a.js", bytes);
        for verb in ["run", "check"] {
            let shown = project.run(&[verb, "a.js"]).transcript();
            assert!(
                shown.contains(cause) && shown.ends_with("[exit 1]"),
                "{shown}"
            );
        }
    }
}

fn values_are_printed_whole() {
    let source = r#"
        const loop = {name: "x"}; loop.self = loop;
        console.log("a", 1.5, null, undefined, [NaN, 2n, "b"], {a: {b: {c: {d: [1]}}}}, loop);
        console.error(new Map([[1, new Set("ab")]]), new Date(0), /a/g, Object.create(null));
        console.info(new RangeError("far", {cause: 7}), "\ud800");
        console.log("%s has %d%% of %j", "Ada", 5, "it", "more");
        console.log("100%d");
        console.table([{a: 1}, {a: 2}]);
        return {done: true};
    "#;
    let expected = r#"a 1.5 null undefined [NaN,2n,"b"] {"a":{"b":{"c":{"d":[1]}}}} {"name":"x","self":[Circular]}
Map {1:Set ["a","b"]} 1970-01-01T00:00:00.000Z /a/g {}
RangeError: far (caused by 7) �
Ada has 5% of "it" more
100%d
{"a":1}
{"a":2}
{"done":true}
"#;
    let project = project("max_output = 200000");
    assert_eq!(output(&project, source), expected);
    let long = output(&project, "return '€'.repeat(100000)");
    assert_eq!(long, "€".repeat(100_000) + "\n");
}

fn timers_run_in_order_and_keep_the_script_alive() {
    let source = "
        const order = [], now = performance.now();
        for (const n of [5, 1, 4, 2, 3]) setTimeout(n => order.push(n), n * 150, n);
        clearTimeout(setTimeout(() => order.push('cleared'), 1e9));
        let ticks = 0;
        const ticker = setInterval(() => { if (++ticks == 3) clearInterval(ticker) });
        for (let n = 0; n < 300; n++) setTimeout(() => { if (ticks < 0 || order.next++ != n) ticks = -9 });
        order.next = 0;
        setTimeout(() => console.log(order, ticks, performance.now() - now >= 900), 900);
    ";
    assert_eq!(output(&project(""), source), "[1,2,3,4,5] 3 true\n");
}

fn text_and_clones_behave_as_on_the_web() {
    let source = r#"
        const bytes = new TextEncoder().encode("€".repeat(50000)), stream = new TextDecoder();
        console.log(bytes.length, new TextDecoder().decode(bytes) == "€".repeat(50000));
        console.log(stream.decode(bytes.slice(0, 4), {stream: true}), stream.decode(bytes.slice(4, 6)));
        console.log(new TextDecoder("utf-16le").decode(Uint8Array.of(255, 254, 65, 0)), atob(btoa("é")));
        try { new TextDecoder("utf-8", {fatal: true}).decode(Uint8Array.of(255)) } catch (e) { console.log(e) }
        const a = {when: new Date(0), map: new Map([[1, [2]]]), bytes: Uint8Array.of(1)}; a.self = a;
        const b = structuredClone(a); a.map.get(1).push(3); a.bytes[0] = 9;
        console.log(b, b.self == b);
        console.log(["b", "É", "B", "a10", "e", "A", "_z", "a9", "f"].sort((a, b) => a.localeCompare(b)));
        console.log("a10".localeCompare("a9", "en", {numeric: true}), "a".localeCompare("Á", "en", {sensitivity: "base"}));
        console.log((-4549525.5).toLocaleString("en-US"), (0.256).toLocaleString("en", {style: "percent", maximumFractionDigits: 1}));
    "#;
    let expected = r#"150000 true
€ €
A é
TypeError: the bytes are not valid utf-8
{"when":"1970-01-01T00:00:00.000Z","map":Map {1:[2]},"bytes":Uint8Array [1],"self":[Circular]} true
["_z","A","a10","a9","b","B","e","É","f"]
1 0
-4,549,525.5 25.6%
"#;
    assert_eq!(output(&project(""), source), expected);
}

fn scripts_share_nothing() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    let source = "const seen = globalThis.mark ?? [].mark; globalThis.mark = Array.prototype.mark = 1; return [seen, Math.random()]";
    let [first, second] = [(); 2].map(|()| client.call("run_script", crate::javascript(source)));
    assert_says(&second["output"], "[undefined,0.");
    assert_ne!(first["output"], second["output"]);
}

fn the_embedders_functions_are_globals() {
    let source = r#"
        console.log(same(1, 1.5, "a", {b: [null, true]}, 2n ** 60n), describe(2, 2.5));
        try { refuse() } catch (error) { console.log(error.message) }
    "#;
    let project = project("");
    let result = project.feed(&mut library(&project, AS_LIBRARY, source), b"");
    let expected =
        "[1,1.5,\"a\",{\"b\":[null,true]},1152921504606846976n] [Int(2), Float(2.5)]\nnot today\n";
    assert_has(&result.json(), json!({"output": expected}));
    assert_has(&run(&project, source), json!({"error": {"kind": "name"}}));
}
