//! Each real client fetches from an allowed name, and is refused everything else.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;

use crate::machine::{BOTH_WAYS, Machine, assert_note, denied, printed, project};
use crate::scene::shell;
use crate::stand_ins::{LOCAL, REMOTE, Server};

/// A folder of files, served both under a made-up name and on the machine's own loopback.
struct Site {
    folder: TempDir,
    remote: Server,
    local: Server,
}

impl Site {
    /// `script` fills the folder. It finds the allowed host and port in `$HOST`.
    fn new(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let site = Self {
            remote: Server::of_files(REMOTE, folder.path().to_owned()),
            local: Server::of_files(LOCAL, folder.path().to_owned()),
            folder,
        };
        let mut fill = Command::new("sh");
        fill.args(["-ec", script]).current_dir(site.folder.path());
        output_of(fill.env("HOST", site.allowed()));
        site
    }

    fn allowed(&self) -> String {
        format!("pkg.test:{}", self.remote.port)
    }

    /// The options of a row that reaches this site with the programs installed in `homes`.
    fn options(&self, homes: &[PathBuf]) -> String {
        let mut options = format!("net={}", self.allowed());
        let mut path = String::new();
        for home in homes {
            options += &format!(" read={}", home.display());
            path += &format!("{}/bin:", home.display());
        }
        options + &format!(" env=PATH={path}/usr/local/bin:/usr/bin:/bin")
    }

    /// `fetch` must end by printing `hello` from the host and port in `$HOST`.
    fn check(&self, machine: Machine, homes: &[PathBuf], fetch: &str) {
        let project = project(&[("sh", &self.options(homes))], "");
        let mut client = machine.serve(&project);
        let from = |host: &str| format!("cd $TMPDIR; export HOME=$PWD HOST={host}\n{fetch}");
        let output = printed(&mut client, "sh", &from(&self.allowed()));
        assert!(output.ends_with("hello\n"), "{machine:?}: {output}");

        let requests = self.remote.log().len();
        let (port, local) = (self.remote.port, self.local.port);
        // With namespaces a name is refused when it is looked up, before its port is known.
        let other = match machine {
            Machine::NoNamespaces => format!("other.test:{port}"),
            _ => "other.test".to_owned(),
        };
        for (host, denial) in [
            (format!("other.test:{port}"), format!("{other} net={other}")),
            (
                format!("{REMOTE}:{port}"),
                format!("{REMOTE}:{port} net=on"),
            ),
            (
                format!("{LOCAL}:{local}"),
                format!("{LOCAL}:{local} net=localhost:{local}"),
            ),
        ] {
            let result = client.call("sh", shell(&from(&host)));
            assert_eq!(result["ok"], false, "{machine:?}: {result}");
            assert_eq!(denied(&result), [denial], "{machine:?}: {result}");
        }
        assert_eq!(self.remote.log().len(), requests);
        assert_eq!(self.local.log(), [""; 0]);
    }

    fn check_both_ways(&self, homes: &[PathBuf], fetch: &str) {
        for machine in BOTH_WAYS {
            self.check(machine, homes, fetch);
        }
    }
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The folder above the `bin` in which `PATH` has `program`.
fn home_of(program: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let found = env::split_paths(&path).find(|folder| folder.join(program).exists());
    let bin = found.unwrap_or_else(|| panic!("`{program}` is not installed"));
    fs::canonicalize(bin).unwrap().parent().unwrap().to_owned()
}

fn node_home() -> PathBuf {
    let node = output_of(Command::new("node").args(["-p", "process.execPath"]));
    Path::new(&node).ancestors().nth(2).unwrap().to_owned()
}

#[test]
fn curl_fetches_from_an_allowed_name_only() {
    let site = Site::new("echo hello > file");
    for machine in [Machine::Root, Machine::User, Machine::NoNamespaces] {
        site.check(machine, &[home_of("curl")], "curl -fsS http://$HOST/file");
    }
    let through_a_tunnel = "curl -fsS --proxytunnel http://$HOST/file";
    site.check(Machine::NoNamespaces, &[home_of("curl")], through_a_tunnel);
}

#[test]
fn git_clones_from_an_allowed_name_only() {
    let site = Site::new(
        "export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
         git init -q; echo hello > file; git add file
         git -c user.name=a -c user.email=a@pkg.test commit -qm first; git update-server-info",
    );
    let clone = "GIT_CONFIG_NOSYSTEM=1 git clone -q http://$HOST/.git copy && cat copy/file";
    site.check_both_ways(&[home_of("git")], clone);
}

#[test]
fn pip_installs_from_an_allowed_name_only() {
    let site = Site::new(
        r#"mkdir -p simple/demo demo-1.0.dist-info; echo hello > demo.txt; cd demo-1.0.dist-info
        printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' > METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
        : > RECORD; cd ..; wheel=demo-1.0-py3-none-any.whl
        python3 -m zipfile -c $wheel demo.txt demo-1.0.dist-info
        echo "<!DOCTYPE html><a href='/$wheel'>$wheel</a>" > simple/demo/index.html"#,
    );
    let ask = "import sys; print(sys.prefix); print(sys.base_prefix)";
    let prefixes = output_of(Command::new("python3").args(["-c", ask]));
    let install = "PIP_CONFIG_FILE=/dev/null python3 -m pip install -q --disable-pip-version-check \
                   --retries 0 --trusted-host $HOST --index-url http://$HOST/simple --target here demo \
                   && cat here/demo.txt";
    site.check_both_ways(
        &Vec::from_iter(prefixes.lines().map(PathBuf::from)),
        install,
    );
}

#[test]
fn npm_installs_from_an_allowed_name_only() {
    let site = Site::new(
        r#"mkdir package; echo hello > package/file
        echo '{"name": "demo", "version": "1.0.0"}' > package/package.json; tar czf demo.tgz package"#,
    );
    let tarball = format!("http://{}/demo.tgz", site.allowed());
    let version = json!({"name": "demo", "version": "1.0.0", "dist": {"tarball": tarball}});
    let listing =
        json!({"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
    fs::write(site.folder.path().join("demo"), listing.to_string()).unwrap();
    let install = "echo {} > package.json; npm install --globalconfig=$PWD/none --no-audit --no-fund \
                   --no-update-notifier --fetch-retries=0 --registry=http://$HOST/ demo \
                   && cat node_modules/demo/file";
    site.check_both_ways(&[node_home(), home_of("npm")], install);
}

#[test]
fn cargo_fetches_from_an_allowed_name_only() {
    let site = Site::new(
        r#"mkdir -p de/mo demo-1.0.0/src; echo hello > demo-1.0.0/src/lib.rs
        printf '[package]\nname = "demo"\nversion = "1.0.0"\n' > demo-1.0.0/Cargo.toml
        tar czf demo.crate demo-1.0.0; sum=$(sha256sum demo.crate | cut -c1-64)
        printf '{"name":"demo","vers":"1.0.0","deps":[],"features":{},"cksum":"%s"}' $sum > de/mo/demo
        printf '{"dl":"http://%s/{crate}.crate"}' $HOST > config.json"#,
    );
    let toolchain = output_of(Command::new("rustc").args(["--print", "sysroot"]));
    let fetch = r#"mkdir src; : > src/lib.rs
        printf '[package]\nname = "app"\n[dependencies]\ndemo = { version = "1", registry = "own" }' > Cargo.toml
        CARGO_NET_RETRY=0 CARGO_REGISTRIES_OWN_INDEX=sparse+http://$HOST/ cargo fetch -q \
        && cat .cargo/registry/src/*/demo-1.0.0/src/lib.rs"#;
    site.check_both_ways(&[toolchain.into()], fetch);
}

#[test]
fn node_fetches_from_an_allowed_name_only() {
    let site = Site::new("echo hello > file");
    let fetch = "node --input-type=module -e \"const answer = await fetch('http://$HOST/file');
                 if (!answer.ok) process.exit(1); process.stdout.write(await answer.text())\"";
    let homes = [node_home()];
    site.check(Machine::User, &homes, fetch);

    let ask = "parseInt(process.versions.node) >= 24 \
               || process.allowedNodeEnvironmentFlags.has('--use-env-proxy')";
    if output_of(Command::new("node").args(["-p", ask])) == "true" {
        return site.check(Machine::NoNamespaces, &homes, fetch);
    }
    // This Node cannot be told of a proxy.
    let project = project(&[("sh", &site.options(&homes))], "");
    let script = format!("HOST={}\n{fetch}", site.allowed());
    let result = Machine::NoNamespaces
        .serve(&project)
        .call("sh", shell(&script));
    assert_eq!(result["ok"], false, "{result}");
    assert_note(&result, "only through the proxy variables");
}

#[test]
fn java_fetches_from_an_allowed_name() {
    let site = Site::new("echo hello > file");
    let java = fs::canonicalize(home_of("javac").join("bin/java")).unwrap();
    let homes = [
        java.ancestors().nth(2).unwrap().to_owned(),
        home_of("javac"),
    ];
    let project = project(&[("sh", &site.options(&homes))], "");
    project.write(
        "Fetch.java",
        "class Fetch {
            public static void main(String[] urls) throws Exception {
                java.net.URI.create(urls[0]).toURL().openStream().transferTo(System.out);
            }
        }",
    );
    output_of(project.program("javac").arg("Fetch.java"));
    for machine in BOTH_WAYS {
        let fetch = format!("java Fetch http://{}/file", site.allowed());
        let output = printed(&mut machine.serve(&project), "sh", &fetch);
        assert!(output.ends_with("hello\n"), "{machine:?}: {output}");
    }
}
