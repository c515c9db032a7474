//! Reads a `postgres://` URL, and the variables that `psql` would read beside it.

use std::error::Error as _;
use std::path::PathBuf;
use std::{env, fmt};

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

const EXAMPLE: &str = "write it as postgres://USER@HOST:PORT/DATABASE";

/// Where a database is, and how to reach it. It displays without its password.
#[derive(Clone)]
pub struct Address {
    pub(crate) config: Config,
    pub(crate) trust: Trust,
}

/// Which certificates a server may show.
#[derive(Clone)]
pub(crate) enum Trust {
    Any,
    SystemRoots,
    RootsIn(PathBuf),
}

/// Whether `url` holds a password, even if it has some other fault.
pub fn has_password(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (before_query, query) = rest.split_once('?').unwrap_or((rest, ""));
    let user = before_query.rsplit_once('@').map_or("", |(user, _)| user);
    user.contains(':') || pairs_of(query).any(|(key, _)| key == "password")
}

fn pairs_of(query: &str) -> impl Iterator<Item = (String, &str)> {
    query.split('&').filter_map(|pair| {
        let (key, value) = pair.split_once('=')?;
        Some((decoded(key), value))
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Address {
    /// # Errors
    /// The cause and the remedy. They never quote `url`, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(format!("it is not a PostgreSQL URL; {EXAMPLE}"));
        }
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let (mut mode, mut roots) = (variable("PGSSLMODE"), variable("PGSSLROOTCERT"));
        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let mut kept = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(decoded(value)),
                Some(("sslrootcert", value)) => roots = Some(decoded(value)),
                _ => kept.push(pair),
            }
        }
        let parsed = format!("{start}?{}", kept.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| match error.source() {
            Some(cause) if !has_password(url) => format!("{cause}; {EXAMPLE}"),
            _ => format!("it cannot be read; {EXAMPLE}, with any special character as %XX"),
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(format!("it names no host; {EXAMPLE}"));
        }
        if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
            config.user(user);
        }
        if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
            config.password(password);
        }

        let (ssl_mode, verifies) = match mode.as_deref().unwrap_or("prefer") {
            "disable" => (SslMode::Disable, false),
            "allow" | "prefer" if roots.is_none() => (SslMode::Prefer, false),
            "allow" | "prefer" | "require" => (SslMode::Require, roots.is_some()),
            "verify-ca" | "verify-full" => (SslMode::Require, true),
            _ => return Err("`sslmode` must be disable, prefer, require or verify-full".to_owned()),
        };
        config.ssl_mode(ssl_mode);
        let trust = match roots {
            _ if !verifies => Trust::Any,
            Some(file) if file != "system" => Trust::RootsIn(file.into()),
            _ => Trust::SystemRoots,
        };
        Ok(Self { config, trust })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        if let Some(user) = self.config.get_user() {
            write!(f, "{user}@")?;
        }
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => f.write_str(name)?,
            Some(Host::Unix(folder)) => {
                f.write_str(&folder.to_string_lossy().replace('/', "%2F"))?
            }
            None => {}
        }
        if let Some(port) = self.config.get_ports().first() {
            write!(f, ":{port}")?;
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_and_never_shown() {
        for url in [
            "postgres://ada:hunter2@db:5433/work",
            "postgres://ada@db:5433/work?sslmode=require&pass%77ord=hunter2",
        ] {
            assert!(has_password(url));
            let shown = Address::parse(url).unwrap().to_string();
            assert_eq!(shown, "postgres://ada@db:5433/work");
        }
        assert!(!has_password("postgres://ada@db:5433/work?user=a:b@c"));
        for url in ["postgres://a:hunter2@db:x/w", "host=db password=hunter2"] {
            assert!(!Address::parse(url).unwrap_err().contains("hunter2"));
        }
    }
}
