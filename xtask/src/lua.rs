//! Lints the Lua programs that the benchmarks compare with, and checks their types.

use anyhow::Result;

use crate::shell::{Run, command, source_files};
use crate::tools;

const SELENE_VERSION: &str = "0.29.0";
const TYPE_CHECKER: &str = "lua-language-server";

pub(crate) fn lint() -> Result<()> {
    command(tools::rust_program("selene", SELENE_VERSION)?)
        .args(source_files("lua")?)
        .run()?;
    let checker = tools::packaged_program(TYPE_CHECKER, "lua-language-server=3.17.1", None)?;
    command(checker)
        .args(["--check=fixtures/bench", "--logpath=target/scratch/lua"])
        .run()
}
