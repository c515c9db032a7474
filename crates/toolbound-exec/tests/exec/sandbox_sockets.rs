//! A sandbox's own Unix sockets work on every kernel, and other programs' stay out of reach.

use std::fs;
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use toolbound_exec::Network;
use toolbound_exec::internal::{assume_landlock_version, remarks};

use crate::sandbox::{Site, unavailable_reason};
use crate::sandbox_tools::{python, python_in};
use crate::support::printed;

pub(crate) const CASES: crate::Cases = cases![
    own_sockets_behave_as_they_do_outside,
    no_swap_leads_to_another_programs_socket,
    a_refused_datagram_socket_is_explained,
    interfaces_can_be_listed_but_not_set_up,
];
pub(crate) const BAREST_CASES: crate::Cases = cases![what_needs_a_listener_is_explained];

const OWN_SOCKETS: &str = r#"
import errno, os, stat, struct
from socket import *

def fails_with(code, attempt):
    try:
        attempt()
    except OSError as error:
        return error.errno == code

def talk(name, kind=SOCK_STREAM):
    server, client = socket(AF_UNIX, kind), socket(AF_UNIX, kind)
    server.bind(name)
    server.listen()
    client.connect(name or server.getsockname())
    client.send(b"hello")
    assert server.accept()[0].recv(9) == b"hello", name
    return server

os.chdir("out")
os.umask(0o077)
unique = f"\0{os.getcwd()}".encode()
for name in "relative", os.environ["TMPDIR"] + "/absolute", unique:
    assert talk(name).getsockname() == name
assert stat.S_IMODE(os.stat("relative").st_mode) == 0o700
talk("")
talk("/proc/self/cwd/by_folder")
talk("packets", SOCK_SEQPACKET)
talk(f"/proc/self/fd/{os.open('.', os.O_PATH)}/by_descriptor")

# A daemon's parent has gone, and its socket has been renamed, by the time that a client comes.
if os.fork() == 0:
    server = create_server("draft", family=AF_UNIX)
    os.rename("draft", "daemon")
    if os.fork() == 0:
        server.accept()[0].send(b"served")
    os._exit(0)
os.wait()
client = socket(AF_UNIX)
client.setsockopt(SOL_SOCKET, SO_RCVTIMEO, struct.pack("qq", 60, 0))
client.set_inheritable(True)
assert fails_with(errno.ENOENT, lambda: client.connect("missing"))
client.connect("daemon")
assert client.recv(9) == b"served" and client.get_inheritable() and os.get_blocking(client.fileno())
assert client.getsockopt(SOL_SOCKET, SO_RCVTIMEO, 16) == struct.pack("qq", 60, 0)

server, client = create_server("quiet", family=AF_UNIX), socket(AF_UNIX)
client.setblocking(False)
client.connect("quiet")
assert fails_with(errno.EAGAIN, lambda: client.recv(1)) and not client.get_inheritable()

for name in "relative", "stale", unique:
    assert fails_with(errno.ECONNREFUSED, lambda: socket(AF_UNIX).connect(name)), name
assert fails_with(errno.EADDRINUSE, lambda: socket(AF_UNIX).bind("stale"))
os.symlink("../../outside", "link")
for name in "../new", "link/new":
    assert fails_with(errno.EACCES, lambda: socket(AF_UNIX).bind(name)), name
"#;

fn own_sockets_behave_as_they_do_outside() {
    let site = Site::new();
    assert_eq!(unavailable_reason("own_unix_sockets"), None);
    fs::create_dir(site.path("work/out")).unwrap();
    drop(UnixListener::bind(site.path("work/out/stale")).unwrap());
    printed(python_in(&site, OWN_SOCKETS));
}

/// Connects while a thread and a process keep changing what the address and the descriptor mean.
const SWAPPER: &str = r#"
import ctypes, os, struct, sys, threading
from socket import *

libc = ctypes.CDLL(None)
os.chdir("out")
targets = [b"../../outside/socket", b"../socket", b"foreign", b"\0" + sys.argv[1].encode()]
address = lambda name: struct.pack("H", AF_UNIX) + name

# No state of a socket lets it connect anew.
for name in targets:
    server, client, unused = create_server("", family=AF_UNIX), socket(AF_UNIX), socket(AF_UNIX)
    client.connect(server.getsockname())
    server.accept()[0].close()
    for each in server, client, unused, socketpair()[0]:
        for _ in range(2):
            libc.connect(each.fileno(), bytes(16), 16)
            assert each.connect_ex(name) != 0, name
            libc.shutdown(each.fileno(), SHUT_RDWR)

own = create_server("own", family=AF_UNIX, backlog=1000)
buffer = ctypes.create_string_buffer(address(b"link"), 110)
tcp, unix = socket(), socket(AF_UNIX)
slot = os.dup(tcp.fileno())

def swap_memory_and_descriptor():
    while True:
        for name, source in (targets[0], unix), (b"link", tcp):
            ctypes.memmove(buffer, address(name) + b"\0", len(name) + 3)
            libc.dup2(source.fileno(), slot)

os.symlink("own", "link")
if (swapper := os.fork()) == 0:
    while True:
        for name in targets[0], b"own", b"foreign", b"own":
            os.symlink(name, "next")
            os.rename("next", "link")
threading.Thread(target=swap_memory_and_descriptor, daemon=True).start()
for _ in range(300):
    with socket(AF_UNIX) as client:
        libc.connect(client.fileno(), buffer, 110)
    libc.connect(slot, buffer, 110)
os.kill(swapper, 9)
socket(AF_UNIX).connect("own")
"#;

fn no_swap_leads_to_another_programs_socket() {
    let site = Site::new();
    fs::create_dir(site.path("work/out")).unwrap();
    let name = format!("toolbound-swap-{}", std::process::id());
    let mut listeners = Vec::new();
    for path in ["outside/socket", "work/socket", "work/out/foreign"] {
        listeners.push(UnixListener::bind(site.path(path)).unwrap());
    }
    let address = SocketAddr::from_abstract_name(&name).unwrap();
    listeners.push(UnixListener::bind_addr(&address).unwrap());

    let sandbox = site.sandbox().read(python().1).network(Network::On);
    printed(python_in(&site, SWAPPER).arg(name).sandbox(sandbox));
    for listener in listeners {
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

/// A program has every right over the network of namespaces that it has made.
const ROUTER: &str = r#"
import ctypes
from socket import *

assert if_nameindex()
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
if ctypes.CDLL(None).unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0:
    try:
        socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)
        print("opened")
    except PermissionError:
        pass
"#;

fn interfaces_can_be_listed_but_not_set_up() {
    assert_eq!(printed(python_in(&Site::new(), ROUTER)), "");
}

/// Whether the sandbox had something with these words to say about the run.
fn is_remarked(command: toolbound_exec::Command<'_>, words: &str) -> bool {
    let outcome = command.run().unwrap();
    remarks(&outcome)
        .iter()
        .any(|remark| remark.contains(words))
}

fn a_refused_datagram_socket_is_explained() {
    assume_landlock_version(8);
    let site = Site::new();
    let run = |script: &str| python_in(&site, &format!("from socket import *\n{script}"));
    assert!(is_remarked(run("socket(AF_UNIX, SOCK_DGRAM)"), "datagram"));
    assert!(!is_remarked(run("socket(AF_UNIX); exit(1)"), "socket"));
    let copes = "try: socket(AF_UNIX, SOCK_DGRAM)\nexcept OSError: pass";
    assert!(!is_remarked(run(copes), "socket"));
    // Only a program that may trace any other can read one that is not dumpable.
    let hides = "import ctypes; ctypes.CDLL(None).prctl(4, 0); socket(AF_UNIX)";
    assert!(is_remarked(run(hides), "memory"));
}

fn what_needs_a_listener_is_explained() {
    let site = Site::new();
    assert!(unavailable_reason("own_unix_sockets").is_some());
    let unix_socket = python_in(&site, "import socket; socket.socket(socket.AF_UNIX)");
    assert!(is_remarked(unix_socket, "Unix sockets"));
    // A linker ignores the failure, so this build succeeds.
    let build = site.sh("echo 'int main() {}' >out/a.c; cc -o out/a out/a.c");
    assert!(is_remarked(build, "executable"));
    let reader = site.sh("true").sandbox(toolbound_exec::Sandbox::new());
    assert!(!is_remarked(reader, "listener"));
}
