//! Boots one kernel under software emulation, and runs jobs in it one after another.
//!
//! The guest starts from an archive that holds BusyBox, the kernel's modules, the scripts in
//! `fixtures/kernels` and a file for each job. It prints on its first serial port, and writes each
//! job's exit code to its second.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Kernel;
use super::packages::Packages;
use crate::shell::{Run, command, root};

/// Several times what the longest run needs on an idle machine.
const TIME_LIMIT: Duration = Duration::from_secs(40 * 60);

/// `toolbound_guest` tells the tests that they may do harm here. The second line saves time. With
/// `norandmaps` a program is always at the same address, so QEMU need not translate it again.
const KERNEL_OPTIONS: &str = "toolbound_guest console=ttyS0 quiet loglevel=1 panic=-1 \
                              mitigations=off cryptomgr.notests norandmaps";

pub(super) struct Guest {
    pub(super) kernel: Kernel,
    pub(super) delegates_cgroup: bool,
    pub(super) allows_namespaces: bool,
    /// The folder of built programs. It is shared at its own path, and is first on `PATH`.
    pub(super) programs: PathBuf,
}

pub(super) struct Job {
    pub(super) as_root: bool,
    /// The program and its arguments.
    pub(super) words: Vec<String>,
}

pub(super) struct Report {
    /// One for each job.
    pub(super) exit_codes: Vec<u8>,
    /// The line with which each test program summed up its run.
    pub(super) test_summaries: Vec<String>,
}

impl Guest {
    /// Shows what the jobs print as they run.
    pub(super) fn run(&self, jobs: &[Job]) -> Result<Report> {
        let packages = Packages::fetch()?;
        let scratch = tempfile::tempdir()?;
        let [archive, disk, codes] = ["initrd", "disk", "codes"].map(|f| scratch.path().join(f));
        self.lay_out(&packages, jobs, &scratch.path().join("root"))?;
        command("sh")
            .args([
                "-c",
                r#"find . | "$0" cpio -o -H newc -R 0:0 >"$1" 2>/dev/null"#,
            ])
            .args([&packages.busybox(), &archive])
            .current_dir(scratch.path().join("root"))
            .read()?;
        File::create(&disk)?.set_len(512 << 20)?;
        command("/sbin/mkfs.ext4")
            .args(["-q", "-m", "0", "-O", "^has_journal"])
            .arg(&disk)
            .read()?;

        let mut qemu = packages.qemu()?;
        // With a thread for each processor, one of them can run stale code while the kernel patches
        // itself, and the guest then panics.
        qemu.args(["-accel", "tcg,thread=single"])
            .args("-smp 1 -m 3G -nodefaults -nic none -display none".split(' '))
            .args(["-no-reboot", "-append", KERNEL_OPTIONS, "-serial", "stdio"])
            .args(["-serial", &format!("file:{}", codes.display())])
            .arg("-kernel")
            .arg(packages.image(self.kernel))
            .arg("-initrd")
            .arg(archive)
            .arg("-drive")
            .arg(format!(
                "if=virtio,format=raw,cache=unsafe,file={}",
                option(&disk)
            ));
        for (number, folder) in self.shared_folders().iter().enumerate() {
            qemu.arg("-virtfs").arg(format!(
                "local,readonly=on,security_model=none,multidevs=remap,mount_tag=share{number},path={}",
                option(folder)
            ));
        }
        let test_summaries = watch(&mut qemu)?;

        let codes = fs::read_to_string(codes)?;
        let exit_codes = codes.split_whitespace().map(str::parse);
        let exit_codes = exit_codes.collect::<Result<Vec<u8>, _>>()?;
        ensure!(
            exit_codes.len() == jobs.len(),
            "the guest stopped before its work was done"
        );
        Ok(Report {
            exit_codes,
            test_summaries,
        })
    }

    fn shared_folders(&self) -> Vec<&Path> {
        let mut folders = vec![Path::new("/usr"), Path::new("/etc"), root()];
        if !self.programs.starts_with(root()) {
            folders.push(&self.programs);
        }
        folders
    }

    /// Fills `folder` with the files that the guest starts from.
    fn lay_out(&self, packages: &Packages, jobs: &[Job], folder: &Path) -> Result<()> {
        let boot = folder.join("boot");
        fs::create_dir_all(boot.join("jobs"))?;
        fs::copy(root().join("fixtures/kernels/init.sh"), folder.join("init"))?;
        command("cp")
            .args(["--recursive", "--target-directory"])
            .args([&boot, &packages.busybox(), &packages.modules(self.kernel)])
            .arg("fixtures/kernels/main.sh")
            .read()?;

        let shares = self.shared_folders().into_iter();
        let shares: String = shares.map(|path| format!("{}\n", path.display())).collect();
        fs::write(boot.join("shares"), shares)?;
        let settings = format!(
            "delegates_cgroup={}\nallows_namespaces={}\nprograms={}\n",
            self.delegates_cgroup,
            self.allows_namespaces,
            shlex::try_quote(&self.programs.to_string_lossy())?
        );
        fs::write(boot.join("settings"), settings)?;
        for (number, job) in jobs.iter().enumerate() {
            let user = if job.as_root { "root" } else { "tester" };
            let words = shlex::try_join(job.words.iter().map(String::as_str))?;
            let file = boot.join(format!("jobs/{number:02}"));
            fs::write(file, format!("run_as {user} {words}\n"))?;
        }
        Ok(())
    }
}

/// A path as the value of one of QEMU's options, which commas separate.
fn option(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// Runs QEMU within the time limit, passes its output on, and returns the test summaries in it.
fn watch(qemu: &mut Command) -> Result<Vec<String>> {
    let mut qemu = qemu.stdout(Stdio::piped()).spawn()?;
    let console = qemu.stdout.take().context("QEMU has no output")?;
    let (finished, wait) = mpsc::channel();
    thread::spawn(move || finished.send(pass_on(BufReader::new(console))));
    let summaries = wait.recv_timeout(TIME_LIMIT);
    // QEMU has exited by now, unless it ran out of time or our own output was closed.
    qemu.kill()?;
    qemu.wait()?;
    ensure!(
        !matches!(summaries, Err(RecvTimeoutError::Timeout)),
        "the guest still ran after {TIME_LIMIT:?}"
    );
    Ok(summaries??)
}

fn pass_on(console: impl BufRead) -> io::Result<Vec<String>> {
    let mut summaries = Vec::new();
    for line in console.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        writeln!(io::stdout(), "{line}")?;
        if line.starts_with("test result: ") {
            summaries.push(line.into_owned());
        }
    }
    Ok(summaries)
}
