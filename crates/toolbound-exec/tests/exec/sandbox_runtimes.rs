//! The runtimes of other languages work inside a sandbox.

use std::path::{Path, PathBuf};
use std::{fs, process};

use toolbound_exec::{Capture, Command};

use crate::sandbox::{Site, unavailable_reason};
use crate::sandbox_tools::python;
use crate::support::{find_program, limits, printed, write_file};

/// These use programs of whoever runs the tests, which another user may not reach.
pub(crate) const CASES: crate::Cases = cases![
    python_has_a_manager_and_a_forkserver,
    node_lists_interfaces_and_serves_on_a_unix_socket,
    the_jvm_serves_on_a_unix_socket_and_can_be_attached_to,
    a_static_musl_program_runs,
    go_builds_and_runs_a_static_program,
];

/// The real file of a program, and the folder that it is installed in.
fn installation(name: &str) -> (PathBuf, PathBuf) {
    let program = find_program(name).canonicalize().unwrap();
    let home = program.ancestors().nth(2).unwrap().to_owned();
    (program, home)
}

/// A site with this source file in `work/out`.
fn site_with(name: &str, source: &str) -> Site {
    let site = Site::new();
    write_file(site.path("work/out").join(name), source);
    site
}

fn run_in(site: &Site, (program, home): &(PathBuf, PathBuf)) -> Command<'static> {
    Command::new(program, &limits())
        .cwd(site.path("work/out"))
        .capture(Capture::Window)
        .sandbox(site.sandbox().read(home))
}

fn python_has_a_manager_and_a_forkserver() {
    let source = r#"
import multiprocessing

def double(numbers):
    numbers.append(numbers[0] * 2)

if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    with context.Manager() as manager:
        numbers = manager.list([21])
        worker = context.Process(target=double, args=(numbers,))
        worker.start()
        worker.join()
        print(numbers)
"#;
    let site = site_with("main.py", source);
    assert_eq!(
        printed(run_in(&site, &python()).arg("main.py")),
        "[21, 42]\n"
    );
}

fn node_lists_interfaces_and_serves_on_a_unix_socket() {
    let source = r#"
const http = require("node:http");
console.log(require("node:os").networkInterfaces().lo[0].address);
const server = http.createServer((_, response) => response.end("served\n"));
server.listen("socket", () =>
  http.get({ socketPath: "socket", agent: false }, (response) => {
    response.pipe(process.stdout);
    server.close();
  }),
);
"#;
    let site = site_with("main.js", source);
    let node = run_in(&site, &installation("node")).arg("main.js");
    assert_eq!(printed(node), "127.0.0.1\nserved\n");
}

fn the_jvm_serves_on_a_unix_socket_and_can_be_attached_to() {
    let source = r#"
import java.net.*;
import java.nio.ByteBuffer;
import java.nio.channels.*;
import java.nio.file.*;

class Main {
    public static void main(String[] arguments) throws Exception {
        var address = UnixDomainSocketAddress.of("daemon");
        var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(address);
        var selector = Selector.open();
        server.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
        SocketChannel.open(address).write(ByteBuffer.allocate(7));
        selector.select();
        System.out.println(server.accept().read(ByteBuffer.allocate(9)));

        Files.delete(Files.createTempFile("scratch", null));
        var jcmd = Path.of(System.getProperty("java.home"), "bin", "jcmd").toString();
        var self = Long.toString(ProcessHandle.current().pid());
        var patience = "-J-Dsun.tools.attach.attachTimeout=120000";
        System.exit(new ProcessBuilder(jcmd, patience, self, "VM.version").inheritIO().start().waitFor());
    }
}
"#;
    let site = site_with("Main.java", source);
    let (java, home) = installation("java");
    let mut sandbox = site.sandbox().read(&home);
    // The JVM ignores `TMPDIR`, and without namespaces there is no private `/tmp`.
    if unavailable_reason("namespaces").is_some() {
        sandbox = sandbox.write("/tmp");
    }
    let java = run_in(&site, &(java, home)).sandbox(sandbox);
    let output = printed(java.args(["-XX:TieredStopAtLevel=1", "Main.java"]));
    assert!(
        output.starts_with("7\n") && output.contains("JDK"),
        "{output}"
    );
}

fn a_static_musl_program_runs() {
    let source = r#"
#include <assert.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void *wait_for_ever(void *unused) { for (;;) pause(); }

int main(void) {
    FILE *file = fopen("made", "w");
    assert(file && fputs("content", file) >= 0 && fclose(file) == 0);
    assert(truncate("made", 3) == 0 && fchmodat(AT_FDCWD, "made", 0640, AT_SYMLINK_NOFOLLOW) == 0);
    assert(truncate("../file", 0) != 0 && !fopen("../../outside/secret", "r"));

    struct ifaddrs *interfaces;
    assert(getifaddrs(&interfaces) == 0 && getpwuid(0));
    pthread_t thread;
    assert(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
    assert(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);

    struct sockaddr_un address = {AF_UNIX, "socket"};
    int server = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    assert(bind(server, (void *)&address, sizeof address) == 0 && listen(server, 1) == 0);
    assert(connect(client, (void *)&address, sizeof address) == 0 && accept(server, NULL, NULL) >= 0);
    return system("stat -c '%a %s' made");
}
"#;
    let site = site_with("main.c", source);
    let built = process::Command::new(find_program("musl-gcc"))
        .args(["-static", "-o", "main", "main.c"])
        .current_dir(site.path("work/out"))
        .status();
    assert!(built.unwrap().success());
    assert_eq!(printed(site.sh("cd out; ./main")), "640 3\n");
}

fn go_builds_and_runs_a_static_program() {
    let source = r#"
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	server := must(net.Listen("unix", "socket"))
	go func() {
		peer := must(server.Accept())
		fmt.Fprintln(peer, must(net.Interfaces())[0].Name)
		peer.Close()
	}()
	must(io.Copy(os.Stdout, must(net.Dial("unix", "socket"))))

	must(must(os.OpenRoot(".")).Create("made"))
	child := exec.Command("/bin/sleep", "60")
	fmt.Println(os.Chmod("made", 0o600), child.Start(), child.Process.Kill(), child.Wait())
}
"#;
    let site = site_with("main.go", source);
    // Compiling the standard library takes a while, so the cases share what has been compiled.
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
    fs::create_dir_all(&cache).unwrap();
    let (go, home) = installation("go");
    let sandbox = site.sandbox().read(&home).write(&cache);
    let build = run_in(&site, &(go, home))
        .sandbox(sandbox)
        .env("GOCACHE", cache)
        .env("CGO_ENABLED", "0");
    printed(build.args(["build", "main.go"]));
    assert_eq!(
        printed(site.sh("cd out; ./main")),
        "lo\n<nil> <nil> <nil> signal: killed\n"
    );
}
