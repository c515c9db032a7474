//! Which TCP ports of a loopback are listened on, from the kernel's tables in `/proc`.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use toolbound_exec::internal::NetworkNamespace;

/// IPv4 comes first, so that its address is the one kept where both families listen.
const TABLES: [&CStr; 2] = [c"/proc/self/net/tcp", c"/proc/self/net/tcp6"];

const LISTENING: &str = "0A";

/// For each port, a loopback address at which its listener can be reached.
pub(crate) type Listeners = BTreeMap<u16, IpAddr>;

pub(crate) fn on_this_machine() -> Listeners {
    read(|path| File::open(&*path.to_string_lossy()))
}

pub(crate) fn in_namespace(namespace: &NetworkNamespace) -> Listeners {
    read(|path| namespace.open_table(path))
}

fn read(open: impl Fn(&CStr) -> io::Result<File>) -> Listeners {
    let mut listeners = Listeners::new();
    // A kernel without IPv6 has no table for it.
    for table in TABLES.into_iter().flat_map(open) {
        let rows = BufReader::new(table).lines().map_while(Result::ok).skip(1);
        // A table has its listeners before all other sockets.
        for address in rows.map_while(|row| listening_address(&row)) {
            let ip = match address.ip().to_canonical() {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
                ip => ip,
            };
            if ip.is_loopback() {
                listeners.entry(address.port()).or_insert(ip);
            }
        }
    }
    listeners
}

/// Reads a row such as `0: 0100007F:0BB8 00000000:0000 0A ...`.
fn listening_address(row: &str) -> Option<SocketAddr> {
    let [_, local, _, LISTENING, ..] = Vec::from_iter(row.split_whitespace())[..] else {
        return None;
    };
    let (digits, port) = local.split_once(':')?;
    // The address is printed as 32-bit numbers in the processor's own byte order.
    let mut bytes = Vec::new();
    for word in digits.as_bytes().chunks(8) {
        let word = u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(bytes) {
        Ok(four) => IpAddr::from(four),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
