//! The operator's own proxy, which `HTTPS_PROXY` names in Toolbound's environment.
//!
//! No message here shows the variable's value, since that may hold a password.

use std::net::TcpStream;
use std::{env, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use limits_core::internal::fixed::net::MOST_HEADERS;
use percent_encoding::percent_decode_str;

use crate::http;
use crate::rules::{Allowed, Destination, is_local_name};
use crate::stop::Patience;

const UNUSABLE: &str = "Toolbound's `HTTPS_PROXY` is not of the form `http://HOST:PORT`; correct \
                        it, or unset it";

#[derive(Debug, PartialEq)]
pub(super) struct Upstream {
    proxy: Destination,
    /// `user:password` in Base64.
    credentials: Option<String>,
}

/// The host and port of the proxy that allowed connections go through, or why it cannot be used.
pub fn upstream_proxy() -> Option<Result<String, &'static str>> {
    let upstream = Upstream::parse(&variable("HTTPS_PROXY")?);
    Some(
        upstream
            .map(|upstream| upstream.proxy.to_string())
            .ok_or(UNUSABLE),
    )
}

/// The variable in upper case, or else in lower case. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    let values = [name, &name.to_ascii_lowercase()].map(env::var_os);
    let value = values
        .into_iter()
        .flatten()
        .find(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

impl Upstream {
    /// The proxy for `host`, if it needs one. One that cannot be used is never gone around.
    pub(super) fn for_host(host: &Allowed) -> io::Result<Option<Self>> {
        let Some(url) = variable("HTTPS_PROXY") else {
            return Ok(None);
        };
        if is_local_name(&host.name) || is_exempt(host, &variable("NO_PROXY").unwrap_or_default()) {
            return Ok(None);
        }
        Self::parse(&url)
            .map(Some)
            .ok_or(io::Error::other(UNUSABLE))
    }

    fn parse(url: &str) -> Option<Self> {
        let authority = match url.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
            Some(_) => return None,
            None => url.trim(),
        };
        let mut credentials = None;
        let mut address = authority;
        if let Some((user, rest)) = authority.rsplit_once('@') {
            let mut pair = Vec::from_iter(percent_decode_str(user));
            if !user.contains(':') {
                pair.push(b':');
            }
            credentials = Some(STANDARD.encode(pair));
            address = rest;
        }
        Some(Self {
            proxy: Destination::parse(address.trim_end_matches('/'), 80)?,
            credentials,
        })
    }

    /// Asks the proxy for a tunnel by name, so that Toolbound need not be able to look `host` up.
    pub(super) fn tunnel_to(
        &self,
        host: &Allowed,
        connect: impl FnOnce(&str, u16) -> io::Result<TcpStream>,
        patience: Patience<'_>,
    ) -> io::Result<TcpStream> {
        let target = host.destination();
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if let Some(credentials) = &self.credentials {
            request += &format!("Proxy-Authorization: Basic {credentials}\r\n");
        }
        request += "\r\n";
        let open = || {
            let socket = match &self.proxy {
                Destination::Name(name, port) => connect(name, *port)?,
                Destination::Address(address) => {
                    connect(&address.ip().to_string(), address.port())?
                }
            };
            http::write_all(&socket, request.as_bytes(), patience)?;
            check_answer(&http::read_head(&socket, patience)?)?;
            Ok(socket)
        };
        open().map_err(|cause: io::Error| {
            io::Error::new(
                cause.kind(),
                format!("the proxy of `HTTPS_PROXY` failed: {cause}"),
            )
        })
    }
}

fn check_answer(head: &[u8]) -> io::Result<()> {
    let mut fields = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut answer = httparse::Response::new(&mut fields);
    answer.parse(head).map_err(io::Error::other)?;
    match answer.code.unwrap_or_default() {
        200..300 => Ok(()),
        code => Err(io::Error::other(format!(
            "it answered with the status {code}"
        ))),
    }
}

/// Whether `list`, the value of `NO_PROXY`, has the host, a domain above it, or `*`.
fn is_exempt(host: &Allowed, list: &str) -> bool {
    list.split([',', ' ']).any(|entry| {
        let domain = entry.trim_start_matches(['*', '.']);
        match Destination::parse(domain, host.port) {
            Some(Destination::Name(domain, port)) if port == host.port => {
                host.name == domain || host.name.ends_with(&format!(".{domain}"))
            }
            _ => entry == "*",
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_read_as_people_write_it() {
        let read = |url| {
            let upstream = Upstream::parse(url)?;
            Some(format!(
                "{} {}",
                upstream.proxy,
                upstream.credentials.unwrap_or_default()
            ))
        };
        assert_eq!(read("http://Proxy.test:3128/").unwrap(), "proxy.test:3128 ");
        assert_eq!(read(" proxy:8080\n").unwrap(), "proxy:8080 ");
        assert_eq!(read("HTTP://[::1]").unwrap(), "[::1]:80 ");
        assert_eq!(
            read("http://me:p%40ss@10.0.0.1:1").unwrap(),
            "10.0.0.1:1 bWU6cEBzcw=="
        );
        for url in [
            "socks5://proxy.test:1080",
            "https://proxy.test",
            "http://",
            "proxy:port",
        ] {
            assert_eq!(read(url), None, "{url}");
        }
    }

    #[test]
    fn no_proxy_matches_whole_labels() {
        let host = Allowed {
            name: "a.pkg.test".to_owned(),
            port: 443,
            is_exact: true,
        };
        for list in [
            "*",
            "a.pkg.test",
            "x, PKG.test",
            ".pkg.test",
            "*.pkg.test",
            "pkg.test:443",
        ] {
            assert!(is_exempt(&host, list), "{list}");
        }
        for list in [
            "",
            ",",
            "kg.test",
            "b.a.pkg.test",
            "pkg.test:80",
            "10.0.0.0/8",
        ] {
            assert!(!is_exempt(&host, list), "{list}");
        }
    }
}
