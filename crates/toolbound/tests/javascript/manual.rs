//! The examples of `docs/javascript.md`, run as they are written.

use crate::scene::project;

crate::tests![each_example_prints_what_the_manual_shows];

const PAGE: &str = include_str!("../../../../docs/javascript.md");

fn each_example_prints_what_the_manual_shows() {
    let project = project("");
    project.allow(
        "search | /bin/grep | GREEN | -n {pattern:text} README.md src/main.rs\n\
         seq | /usr/bin/seq | GREEN | {last:int}\n",
    );
    project.write("README.md", "TODO\n");
    project.write("src/main.rs", "// TODO\n// TODO\n");
    let examples: Vec<&str> = PAGE.split("```js\n").skip(1).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        let (source, rest) = example.split_once("```\n\n```text\n").unwrap();
        let shown = project.run(&["run", "--language", "javascript", "-e", source]);
        assert_eq!(
            shown.stdout + &shown.stderr,
            rest.split_once("```").unwrap().0
        );
    }
}
