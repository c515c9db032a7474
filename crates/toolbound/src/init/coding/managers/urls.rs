//! The URLs in a package manager's settings.

use http::Uri;
use toolbound_allowlist::internal::{WEB_PORTS, is_host_name};

fn ends_url(character: char) -> bool {
    character.is_whitespace() || "\"'<>,|".contains(character)
}

/// `text` with the name and password taken out of each URL.
pub(super) fn without_credentials(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut cleaned = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let ends_authority = |c: char| c == '/' || c == '"' || c.is_whitespace();
        let authority = piece.split(ends_authority).next().unwrap_or_default();
        cleaned.push_str("://");
        cleaned.push_str(&piece[authority.rfind('@').map_or(0, |at| at + 1)..]);
    }
    cleaned
}

/// The item of `net=` for each web address in `text`, or the address itself if none can name it.
pub(super) fn hosts_in(text: &str) -> Vec<Result<String, &str>> {
    let mut hosts = Vec::new();
    for word in text.split(ends_url) {
        // Cargo writes `sparse+https://`, and a setting may have no space after its `=`.
        if let Some(start) = word.find("https://").or(word.find("http://")) {
            let url = word[start..].trim_end_matches('`');
            hosts.push(host_of(url).ok_or(url));
        }
    }
    hosts
}

fn host_of(url: &str) -> Option<String> {
    // The path may hold what a URI may not, such as Cargo's `{crate}`.
    let origin = Vec::from_iter(url.split('/').take(3)).join("/");
    let uri: Uri = origin.parse().ok()?;
    let usual_port = if uri.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    let port = uri.port_u16().unwrap_or(usual_port);
    let host = match uri.host()? {
        "127.0.0.1" | "[::1]" => "localhost".to_owned(),
        host => host.to_ascii_lowercase(),
    };
    if !is_host_name(&host) {
        return None;
    }
    if WEB_PORTS.contains(&port) && host.contains('.') {
        return Some(host);
    }
    Some(format!("{host}:{port}"))
}

/// The values in a file of `key = value` lines for which `is_wanted` accepts the table and the key.
pub(super) fn values_in(text: &str, is_wanted: impl Fn(&str, &str) -> bool) -> String {
    let mut table = "";
    let mut values = String::new();
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            table = line.trim_matches(['[', ']']);
        } else if let Some((key, value)) = line.split_once('=')
            && !key.starts_with(['#', ';'])
            && is_wanted(table, key.trim())
        {
            let before_comment = value.split(" #").next().unwrap_or_default();
            values = values + before_comment + "\n";
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_gives_its_host_and_none_keeps_a_password() {
        let text = without_credentials(
            "a=https://me:p@s,s@Mirror.example/simple 'sparse+http://box:8080/{crate}/@x' \
             https://one.example:443,direct|http://127.0.0.1:81 https://box file:///x http://10.0.0.1/",
        );
        assert!(text.starts_with("a=https://Mirror.example/simple ") && text.contains("/@x"));
        let names = [
            "mirror.example",
            "box:8080",
            "one.example",
            "localhost:81",
            "box:443",
        ];
        let mut expected = Vec::from(names.map(|name| Ok(name.to_owned())));
        expected.push(Err("http://10.0.0.1/"));
        assert_eq!(hosts_in(&text), expected);
    }
}
