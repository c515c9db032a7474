//! What a row's hosts allow.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use toolbound_allowlist::Host;
use toolbound_allowlist::internal::{WEB_PORTS, is_host_name};

use crate::tally::RefusedHost;

/// Where a program wants to connect.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Destination {
    /// The name is well formed and in lower case.
    Name(String, u16),
    Address(SocketAddr),
}

/// A destination that the row allows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Allowed {
    pub(crate) name: String,
    pub(crate) port: u16,
    /// Whether the row spells the name out. Only then may it lead to a private address.
    pub(crate) is_exact: bool,
}

pub(crate) struct Rules(pub(crate) Vec<Host>);

impl Rules {
    /// Whether `name` is allowed on any port.
    pub(crate) fn lists(&self, name: &str) -> bool {
        self.0.iter().any(|host| host.matches(name))
    }

    pub(crate) fn check(&self, destination: &Destination) -> Result<Allowed, RefusedHost> {
        let allowed = match *destination {
            Destination::Name(ref name, port) => self.allow_name(name, port),
            Destination::Address(address) if is_localhost(address.ip()) => {
                let mut names = self.0.iter().filter_map(Host::exact_name);
                names.find_map(|name| {
                    let allowed = self.allow_name(name, address.port());
                    allowed.filter(|_| is_local_name(name))
                })
            }
            Destination::Address(_) => None,
        };
        allowed.ok_or_else(|| destination.refusal())
    }

    fn allow_name(&self, name: &str, port: u16) -> Option<Allowed> {
        let matching = self
            .0
            .iter()
            .filter(|host| host.matches(name) && host.ports().contains(&port));
        let is_exact = matching.map(|host| host.exact_name().is_some()).max()?;
        Some(Allowed {
            name: name.to_owned(),
            port,
            is_exact,
        })
    }
}

impl Destination {
    /// Reads `host` or `host:port`, as in a URL.
    pub(crate) fn parse(authority: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
            _ => (authority, default_port),
        };
        if let Ok(ip) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Some(Self::Address(SocketAddr::new(ip.to_canonical(), port)));
        }
        let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        is_host_name(&name).then_some(Self::Name(name, port))
    }

    pub(crate) fn refusal(&self) -> RefusedHost {
        let (name, allow) = match self {
            Self::Name(name, port) if WEB_PORTS.contains(port) => return refusal_of_name(name),
            Self::Name(..) => (self.to_string(), format!("net={self}")),
            Self::Address(address) if is_localhost(address.ip()) => (
                self.to_string(),
                format!("net=localhost:{}", address.port()),
            ),
            Self::Address(_) => (self.to_string(), "net=on".to_owned()),
        };
        RefusedHost { name, allow }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name, port) => write!(f, "{name}:{port}"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

impl Allowed {
    pub(crate) fn destination(&self) -> Destination {
        Destination::Name(self.name.clone(), self.port)
    }
}

/// The refusal of a name on the usual ports, or on a port that is not known.
pub(crate) fn refusal_of_name(name: &str) -> RefusedHost {
    // A row takes a name without a dot only together with a port.
    let port = if name.contains('.') || is_local_name(name) {
        ""
    } else {
        ":80"
    };
    RefusedHost {
        name: name.to_owned(),
        allow: format!("net={name}{port}"),
    }
}

/// Whether `name` always means the loopback (RFC 6761). Some programs do not look such a name up.
pub(crate) fn is_local_name(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

/// Whether `ip` is an address of `localhost`. Linux takes "any address" for one too.
fn is_localhost(ip: IpAddr) -> bool {
    ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST || ip.is_unspecified()
}

#[cfg(test)]
mod tests {
    use toolbound_allowlist::{Allowlist, Limits, Network, Verdict};

    use super::*;

    fn check(net: &str, authority: &str) -> String {
        let file = format!("a\t/bin/true\tGREEN\tx\tsandbox=on net={net}");
        let allowlist = Allowlist::parse(file.as_bytes(), &Limits::default()).unwrap();
        let Verdict::Allowed(row) = allowlist.lookup("a") else {
            panic!("{net} is a fault");
        };
        let Network::Hosts(hosts) = row.network() else {
            panic!("{net} lists no host");
        };
        let Some(destination) = Destination::parse(authority, 80) else {
            return "malformed".to_owned();
        };
        match Rules(hosts.clone()).check(&destination) {
            Ok(Allowed {
                name,
                is_exact: true,
                ..
            }) => format!("exactly {name}"),
            Ok(Allowed { name, .. }) => format!("by wildcard {name}"),
            Err(RefusedHost { name, allow }) => format!("{name} needs {allow}"),
        }
    }

    #[test]
    fn a_name_is_allowed_whole_and_on_its_own_ports() {
        let net = "pkg.test,*.cdn.test,eu.cdn.test,git.test:22,localhost:5432";
        for (authority, expected) in [
            ("pkg.test", "exactly pkg.test"),
            ("PKG.Test.:443", "exactly pkg.test"),
            ("pkg.test:22", "pkg.test:22 needs net=pkg.test:22"),
            ("a.pkg.test", "a.pkg.test needs net=a.pkg.test"),
            (
                "pkg.test.other.test",
                "pkg.test.other.test needs net=pkg.test.other.test",
            ),
            ("a.b.cdn.test", "by wildcard a.b.cdn.test"),
            ("eu.cdn.test", "exactly eu.cdn.test"),
            ("cdn.test", "cdn.test needs net=cdn.test"),
            ("mycdn.test", "mycdn.test needs net=mycdn.test"),
            ("git.test:22", "exactly git.test"),
            ("git.test:443", "git.test needs net=git.test"),
            ("intranet", "intranet needs net=intranet:80"),
            ("127.0.0.1:5432", "exactly localhost"),
            ("[::1]:5432", "exactly localhost"),
            (
                "[::ffff:127.0.0.1]:22",
                "127.0.0.1:22 needs net=localhost:22",
            ),
            ("192.0.2.1:5432", "192.0.2.1:5432 needs net=on"),
            ("[2001:db8::1]", "[2001:db8::1]:80 needs net=on"),
            ("2130706433", "malformed"),
            ("0x7f.0x1", "malformed"),
            ("other.test\0.cdn.test", "malformed"),
            ("other.test#.cdn.test", "malformed"),
            (".cdn.test", "malformed"),
            ("pkg.test:65536", "malformed"),
        ] {
            assert_eq!(check(net, authority), expected, "{authority}");
        }
    }
}
