//! The spare addresses that stand for names during one call.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use limits_core::internal::fixed::net::MOST_NAMES;
use toolbound_exec::internal::NetworkNamespace;

use crate::rules::Destination;

/// The first spare address is the loopback's own, and stands for no name.
const FIRST_NAMED_ADDRESS: u32 = NetworkNamespace::SPARE_ADDRESSES.to_bits() + 1;

#[derive(Default)]
pub(crate) struct Names {
    in_order: Vec<String>,
    addresses: HashMap<String, Ipv4Addr>,
}

impl Names {
    /// The address of `name`, unless the call has had too many.
    pub(crate) fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        if !self.addresses.contains_key(name) && self.in_order.len() < MOST_NAMES {
            let address = Ipv4Addr::from_bits(FIRST_NAMED_ADDRESS + self.in_order.len() as u32);
            self.addresses.insert(name.to_owned(), address);
            self.in_order.push(name.to_owned());
        }
        self.addresses.get(name).copied()
    }

    /// What a program means by `address`.
    pub(crate) fn destination(&self, address: SocketAddr) -> Destination {
        let ip = address.ip().to_canonical();
        if let IpAddr::V4(ip) = ip
            && let Some(name) = self
                .in_order
                .get(ip.to_bits().wrapping_sub(FIRST_NAMED_ADDRESS) as usize)
        {
            return Destination::Name(name.clone(), address.port());
        }
        Destination::Address(SocketAddr::new(ip, address.port()))
    }
}

/// Whether `ip` is one of the spare addresses, which all lead to a sandbox's own loopback.
pub(crate) fn is_spare(ip: IpAddr) -> bool {
    let block =
        |ip: Ipv4Addr| ip.to_bits() >> (u32::BITS - u32::from(NetworkNamespace::SPARE_PREFIX));
    matches!(ip, IpAddr::V4(ip) if block(ip) == block(NetworkNamespace::SPARE_ADDRESSES))
}
