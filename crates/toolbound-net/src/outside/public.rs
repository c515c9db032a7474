//! Tells the addresses of the internet from those of this machine and of the networks around it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub(super) fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => is_public_v4(ip),
        IpAddr::V6(ip) => is_public_v6(ip),
    }
}

fn is_public_v4(ip: Ipv4Addr) -> bool {
    match ip.octets() {
        // "This network", then multicast, the reserved block and broadcast.
        [0 | 224.., ..] => false,
        // Shared by carriers, and used by VPNs and some clouds (RFC 6598).
        [100, 64..=127, ..] => false,
        // For protocols (RFC 6890), and for benchmarks (RFC 2544).
        [192, 0, 0, _] | [198, 18..=19, ..] => false,
        _ => !(ip.is_loopback() || ip.is_private() || ip.is_link_local()),
    }
}

fn is_public_v6(ip: Ipv6Addr) -> bool {
    match ip.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_public_v4(
            Ipv4Addr::from_bits(u32::from(high) << u16::BITS | u32::from(low)),
        ),
        // Teredo tunnels to any IPv4 address.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
