//! A sandbox's network link, with the test in the place of the runner.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::thread;

use toolbound_exec::internal::{NetworkEvent, NetworkLink, NetworkNamespace, with_network_link};
use toolbound_exec::{Capture, Command};

use crate::sandbox::{Site, unavailable_reason};
use crate::sandbox_tools::python;
use crate::support::{LONG_WAIT, descendants, holds_within, limits, printed};

pub(crate) const CASES: crate::Cases = cases![only_a_connection_that_is_handed_over_works];

pub(crate) const NAMESPACE_CASES: crate::Cases =
    cases![a_namespace_is_shared_by_its_links_and_closed_to_the_machine];

/// Prints the name of each way out that works.
const CLIENT: &str = r#"
import sys
from socket import MSG_FASTOPEN, SOCK_DGRAM, create_connection, create_server, socket

first, other, udp = (("127.0.0.1", int(port)) for port in sys.argv[1:4])

def connect_twice() -> None:
    connected = create_connection(first)
    print(connected.recv(9).decode())
    connected.connect(other)

for name, attempt in {
    "twice": connect_twice,
    "other": lambda: socket().connect(other),
    "udp": lambda: socket(type=SOCK_DGRAM).sendto(b"x", udp),
    "listen": lambda: create_server(other),
    "fast_open": lambda: socket().sendto(b"x", MSG_FASTOPEN, other),
    "multipath": lambda: socket(proto=262).connect(other),
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"#;

/// Sockets on the machine's loopback, which nothing may reach.
struct Targets {
    tcp: [TcpListener; 2],
    udp: UdpSocket,
}

impl Targets {
    fn new() -> Self {
        Self {
            tcp: [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()),
            udp: UdpSocket::bind("127.0.0.1:0").unwrap(),
        }
    }

    fn addresses(&self) -> [SocketAddr; 3] {
        let [first, other] = self.tcp.each_ref().map(TcpListener::local_addr);
        [first, other, self.udp.local_addr()].map(Result::unwrap)
    }

    /// What `script` prints when it is given the three ports.
    fn aim(&self, script: &str, link: &Arc<NetworkLink>) -> String {
        let (site, (python, home)) = (Site::new(), python());
        let command = Command::new(python, &limits())
            .args(["-I", "-c", script])
            .args(self.addresses().map(|address| address.port().to_string()))
            .cwd(site.path("work"))
            .capture(Capture::Window)
            .sandbox(site.sandbox().read(home));
        printed(with_network_link(command, link)).replace('\n', " ")
    }

    fn assert_untouched(&self) {
        for listener in &self.tcp {
            listener.set_nonblocking(true).unwrap();
            listener.accept().unwrap_err();
        }
        self.udp.set_nonblocking(true).unwrap();
        self.udp.recv(&mut [0]).unwrap_err();
    }
}

fn events(link: &NetworkLink) -> Vec<String> {
    let events = std::iter::from_fn(|| link.next_event());
    events.map(|event| format!("{event:?}")).collect()
}

fn only_a_connection_that_is_handed_over_works() {
    let targets = Targets::new();
    let [first, other, _] = targets.addresses();
    let link = Arc::new(NetworkLink::handing_over(vec![first]).unwrap());
    let answer = || {
        let mut event = None;
        holds_within(LONG_WAIT * 10, || {
            event = link.next_event();
            event.is_some()
        });
        let Some(NetworkEvent::Connection(address, mut socket)) = event else {
            panic!("{event:?}");
        };
        assert_eq!(address, first);
        socket.write_all(b"runner").unwrap();
    };
    thread::scope(|scope| {
        scope.spawn(answer);
        assert_eq!(targets.aim(CLIENT, &link), "runner ");
    });
    assert_eq!(events(&link)[0], format!("Connect({other})"));
    targets.assert_untouched();
}

fn a_namespace_is_shared_by_its_links_and_closed_to_the_machine() {
    assert_eq!(unavailable_reason("private_network"), None);
    let namespace = Arc::new(NetworkNamespace::new(&limits()).unwrap().unwrap());
    let files = vec![("/etc/passwd".into(), "replaced\n".to_owned())];
    let link = Arc::new(NetworkLink::in_namespace(Arc::clone(&namespace), files).unwrap());
    let targets = Targets::new();
    let [first, other, _] = targets.addresses();
    assert_eq!(targets.aim(CLIENT, &link), "udp listen ");
    let bind = format!("Bind({})", other.port());
    let expected = [
        format!("Connect({first})"),
        format!("Connect({other})"),
        bind,
    ];
    assert_eq!(events(&link)[..3], expected);
    targets.assert_untouched();

    let look = "import os; print(open('/etc/passwd').read(4), os.readlink('/proc/self/ns/net'))";
    let seen = targets.aim(look, &link);
    let second = Arc::new(NetworkLink::in_namespace(namespace, Vec::new()).unwrap());
    assert_eq!(targets.aim(look, &second), seen.replace("repl", "root"));
    assert!(seen.starts_with("repl net:"), "{seen}");

    // Each link has one idle supervisor, which must go with it.
    let others = descendants().len() - 2;
    drop((link, second));
    assert_eq!(descendants().len(), others);
}
