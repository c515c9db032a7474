//! Sets up the loopback of a new network namespace, by the requests of `rtnetlink(7)`.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use super::NetworkNamespace;

/// The loopback is the first interface of every namespace.
const LOOPBACK_INDEX: u32 = 1;

/// Starts the loopback, and gives it the spare addresses. `routes` is a netlink socket.
///
/// Those also make the C library take the network for one that has IPv4, which 127.0.0.1 does not.
pub(super) fn set_up_loopback(routes: &OwnedFd) -> io::Result<()> {
    let index = LOOPBACK_INDEX.to_ne_bytes();
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    // An `ifinfomsg`: any family and type, the interface, its flags, and which of those to change.
    request(routes, libc::RTM_SETLINK, &[[0; 4], index, up, up])?;

    // An `ifaddrmsg` and one attribute. On a loopback, every address of the prefix becomes local.
    let family = libc::AF_INET as u8;
    let prefix = NetworkNamespace::SPARE_PREFIX;
    let address = NetworkNamespace::SPARE_ADDRESSES.octets();
    let attribute = two_halves(size_of::<[[u8; 4]; 2]>() as u16, libc::IFA_LOCAL);
    let head = [family, prefix, 0, libc::RT_SCOPE_UNIVERSE];
    request(
        routes,
        libc::RTM_NEWADDR,
        &[head, index, attribute, address],
    )
}

/// Sends one request. The kernel has answered by the time that the send returns.
fn request(routes: &OwnedFd, kind: u16, body: &[[u8; 4]]) -> io::Result<()> {
    let length = (size_of::<libc::nlmsghdr>() + size_of_val(body)) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let header = [
        length.to_ne_bytes(),
        two_halves(kind, flags),
        [0; 4],
        [0; 4],
    ];
    let message = [header.as_flattened(), body.as_flattened()].concat();
    net::send(routes, &message, SendFlags::empty())?;

    // The answer is a header, and then zero or a negative error number.
    let mut answer = [[0; 4]; 5];
    net::recv(routes, answer.as_flattened_mut(), RecvFlags::empty())?;
    let [.., code] = answer;
    match i32::from_ne_bytes(code) {
        0 => Ok(()),
        code => Err(Errno::from_raw_os_error(-code).into()),
    }
}

fn two_halves(first: u16, second: u16) -> [u8; 4] {
    let ([a, b], [c, d]) = (first.to_ne_bytes(), second.to_ne_bytes());
    [a, b, c, d]
}
