//! Lints the repository's Python.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::shell::{Run, command, source_files};
use crate::tools;

pub(crate) fn lint() -> Result<()> {
    let files = source_files("py")?;
    if files.is_empty() {
        return Ok(());
    }
    let bin = tools::venv("lint")?;
    command(bin.join("ruff")).arg("check").args(&files).run()?;
    command(bin.join("ruff"))
        .args(["format", "--check"])
        .args(&files)
        .run()?;

    // A folder at a time, since mypy takes two scripts of one name for one module.
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in files.iter().map(Path::new).filter(|file| !is_test(file)) {
        folders.entry(file.parent()).or_default().push(file);
    }
    folders
        .values()
        .try_for_each(|files| command(bin.join("mypy")).args(files).run())
}

fn is_test(file: &Path) -> bool {
    (file.iter().filter_map(|part| part.to_str()))
        .any(|part| matches!(part, "tests" | "conftest.py") || part.starts_with("test_"))
}
