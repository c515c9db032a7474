//! The `Host` and `Origin` checks, which keep a web page from reaching the server through a browser.

use std::net::{IpAddr, SocketAddr};

use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use toolbound_runtime::internal::quote;

use super::reply::Rejection;
use crate::error::ServeError;

/// The names that the operator allows, besides the server's own.
#[derive(Debug)]
pub(super) struct HostPolicy {
    hosts: Vec<Host>,
    origins: Vec<Origin>,
}

#[derive(Debug, PartialEq, Eq)]
struct Host {
    name: String,
    port: Option<u16>,
}

#[derive(Debug, PartialEq, Eq)]
struct Origin {
    scheme: String,
    host: Host,
}

impl HostPolicy {
    pub(super) fn new(hosts: Vec<String>, origins: Vec<String>) -> Result<Self, ServeError> {
        let host = |text: String| Host::parse(&text).ok_or(ServeError::InvalidHost(text));
        let origin = |text: String| Origin::parse(&text).ok_or(ServeError::InvalidOrigin(text));
        Ok(Self {
            hosts: hosts.into_iter().map(host).collect::<Result<_, _>>()?,
            origins: origins.into_iter().map(origin).collect::<Result<_, _>>()?,
        })
    }

    /// Checks a request that came in at the address `local`.
    pub(super) fn check(&self, headers: &HeaderMap, local: SocketAddr) -> Result<(), Rejection> {
        let values = |name| {
            headers
                .get_all(name)
                .iter()
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
        };
        if values(HOST).count() != 1 {
            return Err(Rejection::new(
                StatusCode::BAD_REQUEST,
                "send exactly one `Host` header",
            ));
        }
        let forbidden = |what, value: &str| {
            let message = format!(
                "the {what} {} is not allowed; the operator can add it with `--allow-{what}`",
                quote(value)
            );
            Err(Rejection::new(StatusCode::FORBIDDEN, message))
        };
        if let Some(host) = values(HOST).find(|host| !self.allows_host(host, local)) {
            return forbidden("host", &host);
        }
        match values(ORIGIN).find(|origin| !self.allows_origin(origin, local)) {
            Some(origin) => forbidden("origin", &origin),
            None => Ok(()),
        }
    }

    fn allows_host(&self, text: &str, local: SocketAddr) -> bool {
        Host::parse(text).is_some_and(|host| {
            let matches = |allowed: &Host| {
                allowed.name == host.name && allowed.port.is_none_or(|port| host.port == Some(port))
            };
            host.is_this_machine(local) || self.hosts.iter().any(matches)
        })
    }

    fn allows_origin(&self, text: &str, local: SocketAddr) -> bool {
        Origin::parse(text).is_some_and(|origin| {
            let is_own = origin.scheme == "http" && origin.host.port == Some(local.port());
            (is_own && origin.host.is_this_machine(local)) || self.origins.contains(&origin)
        })
    }
}

impl Host {
    fn parse(text: &str) -> Option<Self> {
        let authority = text.parse::<Authority>().ok()?;
        if text.contains(['@', '*', ',']) || authority.host().is_empty() {
            return None;
        }
        let port = match &text[authority.host().len()..] {
            "" => None,
            _ => Some(authority.port_u16()?),
        };
        Some(Self {
            name: authority.host().to_ascii_lowercase(),
            port,
        })
    }

    /// Whether the name leads here without the help of DNS, which a hostile page could rebind.
    fn is_this_machine(&self, local: SocketAddr) -> bool {
        match self
            .name
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .map(|address| address.to_canonical())
        {
            Ok(address) => {
                address.is_loopback()
                    || address.is_unspecified()
                    || address == local.ip().to_canonical()
            }
            Err(_) => self.name == "localhost",
        }
    }
}

impl Origin {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, host) = text.strip_suffix('/').unwrap_or(text).split_once("://")?;
        let scheme = scheme.to_ascii_lowercase();
        let mut host = Host::parse(host)?;
        match scheme.as_str() {
            "http" => host.port = host.port.or(Some(80)),
            "https" => host.port = host.port.or(Some(443)),
            _ => {}
        }
        Some(Self { scheme, host })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> (HostPolicy, SocketAddr) {
        let hosts = vec![
            "Tools.example.com".to_owned(),
            "fixed.example.com:8443".to_owned(),
        ];
        let policy = HostPolicy::new(hosts, vec!["https://tools.example.com/".to_owned()]).unwrap();
        (policy, "192.0.2.1:8080".parse().unwrap())
    }

    #[test]
    fn hosts_match_whole() {
        let (policy, local) = policy();
        for host in [
            "localhost",
            "127.0.0.1:1",
            "[::1]:8080",
            "192.0.2.1:8080",
            "tools.example.com:9",
            "fixed.example.com:8443",
        ] {
            assert!(policy.allows_host(host, local), "{host}");
        }
        for host in [
            "",
            "192.0.2.2",
            "localhost.example.com",
            "a@localhost",
            "localhost:x",
            "fixed.example.com",
        ] {
            assert!(!policy.allows_host(host, local), "{host}");
        }
    }

    #[test]
    fn origins_match_by_scheme_name_and_port() {
        let (policy, local) = policy();
        for origin in [
            "http://localhost:8080",
            "https://tools.example.com",
            "https://tools.example.com:443",
        ] {
            assert!(policy.allows_origin(origin, local), "{origin}");
        }
        for origin in [
            "null",
            "http://localhost:3000",
            "http://tools.example.com",
            "https://tools.example.com:444",
        ] {
            assert!(!policy.allows_origin(origin, local), "{origin}");
        }
    }
}
