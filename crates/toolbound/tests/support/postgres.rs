//! A PostgreSQL server in a temporary folder. The tests and the benchmark both use this file.
#![allow(dead_code, reason = "each uses its own part")]

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// The folder of PostgreSQL's programs. Debian keeps them off `PATH`.
pub(crate) fn find_programs() -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let debian = debian.flatten().map(|version| version.path().join("bin"));
    let mut folders = Vec::from_iter(env::split_paths(&env::var_os("PATH")?));
    folders.extend(debian);
    let has_all = |folder: &PathBuf| {
        ["initdb", "psql"]
            .iter()
            .all(|name| folder.join(name).exists())
    };
    folders.into_iter().find(has_all)
}

/// It listens only on a Unix socket, unless its settings say more. Dropping it ends it.
pub(crate) struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    settings: Vec<String>,
    server: Option<Child>,
}

impl Postgres {
    /// Makes a database, with `settings` as `name=value`. It is not started yet.
    pub(crate) fn new(settings: &[&str]) -> io::Result<Self> {
        let missing = "PostgreSQL's server is not installed; `cargo xtask ci test` installs it";
        let postgres = Self {
            programs: find_programs().ok_or(io::Error::other(missing))?,
            folder: tempfile::tempdir()?,
            settings: settings.iter().map(|&setting| setting.to_owned()).collect(),
            server: None,
        };
        hand_over(postgres.folder.path())?;
        let mut initdb = postgres.program("initdb");
        initdb.args([
            "--no-sync",
            "--auth=trust",
            "--username=toolbound",
            "--no-locale",
            "-EUTF8",
            "data",
        ]);
        output_of(&mut initdb)?;
        Ok(postgres)
    }

    pub(crate) fn start(&mut self) -> io::Result<()> {
        let mut server = self.program("postgres");
        server
            .args(["-D", "data", "-c", "listen_addresses=", "-k"])
            .arg(self.folder.path());
        for setting in &self.settings {
            server.args(["-c", setting]);
        }
        let log = self.folder.path().join("log");
        self.server = Some(server.stderr(fs::File::create(&log)?).spawn()?);
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.sql("SELECT").is_err() {
            let has_ended = self
                .server
                .as_mut()
                .is_none_or(|server| !matches!(server.try_wait(), Ok(None)));
            if has_ended || Instant::now() > deadline {
                return Err(io::Error::other(fs::read_to_string(&log)?));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// As a crash would: it must recover from its log when it is started again.
    pub(crate) fn stop(&mut self) {
        if let Some(mut server) = self.server.take()
            && matches!(server.try_wait(), Ok(None))
        {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    pub(crate) fn process_id(&self) -> Option<u32> {
        self.server.as_ref().map(Child::id)
    }

    pub(crate) fn url(&self) -> String {
        let socket_folder = self.folder.path().to_string_lossy().replace('/', "%2F");
        format!(
            "postgres://toolbound@{socket_folder}:{}/postgres",
            self.port()
        )
    }

    fn port(&self) -> &str {
        let port = self
            .settings
            .iter()
            .find_map(|setting| setting.strip_prefix("port="));
        port.unwrap_or("5432")
    }

    /// What `psql` prints for `statement`, without headings.
    pub(crate) fn sql(&self, statement: &str) -> io::Result<String> {
        output_of(self.program("psql").args(["-XAtc", statement, &self.url()]))
    }

    /// Writes a file of the server's own, such as `pg_hba.conf`.
    pub(crate) fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, content)?;
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        hand_over(&path)
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command
            .current_dir(self.folder.path())
            .env_clear()
            .stdin(Stdio::null());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn hand_over(path: &Path) -> io::Result<()> {
    if geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}

fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
