//! The HTTP proxy through which a program reaches hosts where there are no namespaces.

use std::net::{IpAddr, SocketAddr};

use limits_core::internal::fixed::net::MOST_HEADERS;
use toolbound_exec::internal::NetworkNamespace;

use crate::rules::Destination;

/// Where a program believes the proxy to be. Nothing listens there, so no other program can use it.
pub(crate) const ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(NetworkNamespace::SPARE_ADDRESSES), 3128);

/// Java reads no proxy variable, but takes its properties from this one.
pub(crate) const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

pub(crate) const TUNNEL_IS_OPEN: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";

/// Fields that are meant for the proxy, or that would keep the connection open.
const DROPPED_FIELDS: [&str; 4] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
];

/// A program's request to the proxy.
#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) destination: Destination,
    /// The head to send to the host. `None` for `CONNECT`, which asks for a tunnel.
    pub(crate) head: Option<Vec<u8>>,
}

/// The variables that lead programs to the proxy. Some programs read only one of the two cases.
pub(crate) fn variables() -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    for name in ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"] {
        variables.push((name, format!("http://{ADDRESS}")));
    }
    for name in ["no_proxy", "NO_PROXY"] {
        variables.push((name, String::new()));
    }
    variables.push(("NODE_USE_ENV_PROXY", "1".to_owned()));
    let (host, port) = (ADDRESS.ip(), ADDRESS.port());
    let properties = ["http", "https"]
        .map(|scheme| format!("-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
    variables.push((JAVA_OPTIONS, properties.join(" ")));
    variables
}

/// An answer that ends the connection, with `text` for whoever reads it.
pub(crate) fn failure(status: &str, text: &str) -> Vec<u8> {
    let length = text.len() + 1;
    let fields =
        format!("Content-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    format!("HTTP/1.1 {status}\r\n{fields}\r\n\r\n{text}\n").into_bytes()
}

impl Request {
    pub(crate) fn parse(head: &[u8]) -> Option<Self> {
        let mut fields = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut fields);
        if !request.parse(head).ok()?.is_complete() {
            return None;
        }
        let (method, target, version) = (request.method?, request.path?, request.version?);
        if method == "CONNECT" {
            let destination = Destination::parse(target, 443)?;
            return Some(Self {
                destination,
                head: None,
            });
        }
        let url = target.strip_prefix("http://")?;
        let (authority, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
        let host = authority.rsplit('@').next()?;
        let root = if path.starts_with('/') { "" } else { "/" };
        let mut head = format!("{method} {root}{path} HTTP/1.{version}\r\n").into_bytes();
        // A program may send its next request, for any host, on the same connection. That one
        // would reach this host, so the host is asked to close the connection.
        let mut last_field = "Connection: close\r\n\r\n";
        for field in request.headers {
            let name = field.name.to_ascii_lowercase();
            if name == "upgrade" {
                last_field = "Connection: upgrade, close\r\n\r\n";
            }
            if !DROPPED_FIELDS.contains(&&*name) {
                head.extend([field.name.as_bytes(), b": ", field.value, b"\r\n"].concat());
            }
        }
        head.extend(last_field.as_bytes());
        Some(Self {
            destination: Destination::parse(host, 80)?,
            head: Some(head),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(head: &str) -> Option<(String, Option<String>)> {
        let request = Request::parse(head.as_bytes())?;
        let head = request.head.map(|head| String::from_utf8(head).unwrap());
        Some((request.destination.to_string(), head))
    }

    #[test]
    fn a_request_goes_to_the_host_of_its_url_without_the_fields_for_the_proxy() {
        let head = "GET http://pkg.test@other.test:81?q=/ HTTP/1.1\r\nHost: pkg.test\r\n\
                    Proxy-Authorization: x\r\nConnection: keep-alive\r\n\r\n";
        let sent = "GET /?q=/ HTTP/1.1\r\nHost: pkg.test\r\nConnection: close\r\n\r\n";
        assert_eq!(
            parse(head),
            Some(("other.test:81".into(), Some(sent.into())))
        );
        let tunnel = parse("CONNECT Pkg.Test:22 HTTP/1.0\n\n");
        assert_eq!(tunnel, Some(("pkg.test:22".into(), None)));
        for line in [
            "GET / HTTP/1.1",
            "GET https://pkg.test/ HTTP/1.1",
            "CONNECT :1 HTTP/1.1",
            "x",
        ] {
            assert_eq!(parse(&format!("{line}\r\n\r\n")), None);
        }
    }
}
