//! Everyday tools work inside a sandbox.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use toolbound_exec::{Capture, Command, Sandbox};

use crate::sandbox::Site;
use crate::support::{find_program, limits, printed, sh, write_file};

pub(crate) const CASES: crate::Cases =
    cases![git_and_grep_read_and_git_apply_writes, a_venvs_python_runs];
/// These use the toolchain of whoever runs the tests, which another user may not reach.
pub(crate) const TOOLCHAIN_CASES: crate::Cases = cases![cargo_builds_through_rustup];

/// The real interpreter behind `python3`, and the folder that it is installed in.
pub(crate) fn python() -> (PathBuf, PathBuf) {
    let script = "import os, sys; print(os.path.realpath(sys.executable)); print(sys.base_prefix)";
    let output = process::Command::new(find_program("python3"))
        .args(["-c", script])
        .output()
        .unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    let (program, home) = output.trim().split_once('\n').unwrap();
    (program.into(), home.into())
}

/// Python, about to run `script` in the site's sandbox.
pub(crate) fn python_in(site: &Site, script: &str) -> Command<'static> {
    let (python, home) = python();
    tool(site, &python, "-I -c", site.sandbox().read(home)).arg(script)
}

fn tool(site: &Site, program: &Path, args: &str, sandbox: Sandbox) -> Command<'static> {
    let command = Command::new(program, &limits()).args(args.split(' '));
    command
        .cwd(site.path("work"))
        .capture(Capture::Window)
        .sandbox(sandbox)
}

fn git_and_grep_read_and_git_apply_writes() {
    let site = Site::new();
    let git = find_program("git");
    write_file(
        site.path("outside/.gitconfig"),
        "[user]\nname = a\nemail = a@example.com\n",
    );
    write_file(site.path("outside/.config/git/ignore"), "*.tmp\n");
    let prepare =
        "git init -q && git add . && git commit -qm first && echo more >>file && chmod +x file &&
        git diff && git checkout -q file";
    let patch = printed(
        sh(prepare)
            .cwd(site.path("work"))
            .env("HOME", site.path("outside")),
    );

    let reading = || Sandbox::new().read(site.path("work"));
    let writing = || Sandbox::new().write(site.path("work"));
    let git = |args, sandbox| tool(&site, &git, args, sandbox).env("HOME", site.path("outside"));
    assert_eq!(printed(git("log --format=%s", reading())), "first\n");
    assert!(
        !git("apply", reading())
            .stdin(patch.as_bytes())
            .run()
            .unwrap()
            .success()
    );
    assert_eq!(printed(git("apply", writing()).stdin(patch.as_bytes())), "");
    assert_eq!(printed(git("status --short", reading())), " M file\n");
    assert_eq!(printed(git("diff", reading())), patch);
    assert_eq!(
        printed(tool(
            &site,
            &find_program("grep"),
            "-rn --exclude-dir=.git more .",
            reading()
        )),
        "./file:2:more\n"
    );
    assert_eq!(
        printed(git(
            "commit -qam second",
            writing().read(site.path("outside/.gitconfig"))
        )),
        ""
    );
}

fn a_venvs_python_runs() {
    let site = Site::new();
    let (python, home) = python();
    let venv = site.path("outside/venv");
    printed(
        Command::new(python, &limits())
            .args(["-m", "venv", "--without-pip"])
            .arg(&venv)
            .capture(Capture::Window),
    );
    let script = "import asyncio, shutil, sys, tempfile\n\
        asyncio.run(asyncio.sleep(0))\n\
        shutil.copy2('file', tempfile.mkdtemp())\n\
        print(sys.prefix)";
    let command = tool(
        &site,
        &venv.join("bin/python"),
        "-c",
        site.sandbox().read(&venv).read(home),
    );
    assert_eq!(Path::new(printed(command.arg(script)).trim()), venv);
}

fn cargo_builds_through_rustup() {
    let site = Site::new();
    write_file(
        site.path("work/Cargo.toml"),
        "[package]\nname = \"hello\"\nedition = \"2024\"\n",
    );
    write_file(site.path("work/build.rs"), "fn main() {}");
    write_file(
        site.path("work/src/main.rs"),
        "fn main() { println!(\"hello\"); }",
    );
    let folder = |variable, name| {
        env::var_os(variable).map_or(env::home_dir().unwrap().join(name), PathBuf::from)
    };
    let (cargo_home, rustup_home) = (
        folder("CARGO_HOME", ".cargo"),
        folder("RUSTUP_HOME", ".rustup"),
    );
    let proxy = Some(cargo_home.join("bin/cargo")).filter(|proxy| proxy.exists());
    let sandbox = Sandbox::new()
        .write(site.path("work"))
        .read(&cargo_home)
        .read(&rustup_home);

    let cargo = tool(
        &site,
        &proxy.unwrap_or_else(|| find_program("cargo")),
        "build --quiet --offline",
        sandbox,
    );
    printed(
        cargo
            .pass_env("CARGO_HOME")
            .pass_env("RUSTUP_HOME")
            .pass_env("RUSTUP_TOOLCHAIN"),
    );
    assert!(fs::exists(site.path("work/Cargo.lock")).unwrap());
    assert_eq!(printed(site.sh("target/debug/hello")), "hello\n");
}
