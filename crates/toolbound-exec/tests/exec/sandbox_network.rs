//! What a sandbox allows of the network, tried on sockets that the test itself has opened.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use toolbound_exec::{Capture, Command, ErrorKind, Network};

use crate::sandbox::{Site, unavailable_reason};
use crate::sandbox_tools::python;
use crate::support::{limits, printed};

pub(crate) const CASES: crate::Cases = cases![each_setting_opens_only_what_it_names];

/// Prints the name of each way out that works.
const CLIENT: &str = r#"
import sys
from socket import AF_UNIX, MSG_FASTOPEN, SOCK_DGRAM, create_server, socket, socketpair

listed, other, udp = (("127.0.0.1", int(port)) for port in sys.argv[1:4])
abstract = "\0" + sys.argv[4]

def own_socket() -> None:
    server = create_server("out/own" + sys.argv[5], family=AF_UNIX)
    socket(AF_UNIX).connect(server.getsockname())

for name, attempt in {
    "listed": lambda: socket().connect(listed),
    "other": lambda: socket().connect(other),
    "udp": lambda: socket(type=SOCK_DGRAM).sendto(b"x", udp),
    "listen": lambda: socket().listen(),
    "fast_open": lambda: socket().sendto(b"x", MSG_FASTOPEN, other),
    "multipath": lambda: socket(proto=262).connect(other),
    "unix": lambda: socket(AF_UNIX).connect("out/stream"),
    "datagram": lambda: socketpair(type=SOCK_DGRAM)[0].sendto(b"x", "out/datagram"),
    "abstract": lambda: socket(AF_UNIX).connect(abstract),
    "pair": socketpair,
    "own": own_socket,
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"#;

fn each_setting_opens_only_what_it_names() {
    let site = Site::new();
    std::fs::create_dir(site.path("work/out")).unwrap();
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [listed, other] = servers
        .each_ref()
        .map(|server| server.local_addr().unwrap().port());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let name = format!("toolbound-test-{}", std::process::id());
    let _unix = (
        UnixListener::bind(site.path("work/out/stream")).unwrap(),
        UnixDatagram::bind(site.path("work/out/datagram")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
    );
    let (python, home) = python();
    let ports = [listed, other, udp.local_addr().unwrap().port()].map(|port| port.to_string());
    let client = Command::new(python, &limits())
        .args(["-I", "-c", CLIENT])
        .args(ports)
        .arg(name);
    let client = client.cwd(site.path("work")).capture(Capture::Window);
    let confined = |run: &str, network| {
        client
            .clone()
            .arg(run)
            .sandbox(site.sandbox().read(&home).network(network))
    };
    let open = |command| printed(command).replace('\n', " ");

    // These two depend on how the kernel was built, so the unconfined client shows what it has.
    let unconfined = open(client.clone().arg("0"));
    let extras: String = ["fast_open ", "multipath "]
        .into_iter()
        .filter(|&way| unconfined.contains(way))
        .collect();
    assert_eq!(
        unconfined,
        format!("listed other udp listen {extras}unix datagram abstract pair own ")
    );

    let own = if unavailable_reason("own_unix_sockets").is_none() {
        "own "
    } else {
        ""
    };
    assert_eq!(open(confined("1", Network::Off)), format!("pair {own}"));
    assert_eq!(
        open(confined("2", Network::On)),
        format!("listed other udp listen {extras}pair {own}")
    );
    let one_port = confined("3", Network::Ports(vec![listed]));
    if unavailable_reason("network_ports").is_none() {
        assert_eq!(open(one_port.clone()), "listed pair ");
    }
    toolbound_exec::internal::assume_landlock_version(3);
    assert_eq!(
        one_port.run().unwrap_err().kind(),
        ErrorKind::SandboxUnavailable
    );
    assert_eq!(open(confined("4", Network::Off)), "pair own ");
}
