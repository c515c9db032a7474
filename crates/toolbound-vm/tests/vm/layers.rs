//! The crate's top modules import each other in one direction only.

use std::fs;
use std::path::Path;

use crate::read;

/// A module may import those of its own layer and of the layers after it.
const LAYERS: &[&[&str]] = &[
    &["lib"],
    &["inventory"],
    &["script"],
    &["compiler"],
    &["library"],
    &["machine"],
    &["inputs"],
    &["hints"],
    &["outcome"],
    &["bytecode"],
    &["meter"],
    &["host"],
    &["data"],
    // A value is a handle to an object, an object holds values, and an error is an object.
    &["heap", "value", "unwind"],
    &["cost"],
];

fn layer_of(module: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| layer.contains(&module));
    layer
        .unwrap_or_else(|| panic!("`{module}` is in no layer; import items from their own modules"))
}

fn check_imports(module: &str, path: &Path) {
    if path.is_dir() {
        for entry in fs::read_dir(path).expect("the folder is readable") {
            check_imports(module, &entry.expect("the entry is readable").path());
        }
        return;
    }
    for line in read(path).lines() {
        let code = line.split("//").next().unwrap_or_default();
        for rest in code.split("crate::").skip(1) {
            let mut words = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
            let imported = words.next().unwrap_or_default();
            assert!(
                layer_of(imported) >= layer_of(module),
                "{} imports `{imported}`",
                path.display()
            );
        }
    }
}

#[test]
fn no_module_imports_one_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in fs::read_dir(source).expect("the folder is readable") {
        let path = entry.expect("the entry is readable").path();
        if path.extension().is_none_or(|extension| extension == "rs") {
            let module = path.file_stem().and_then(|stem| stem.to_str());
            check_imports(module.expect("the name is text"), &path);
        }
    }
}
