//! Carries the user's package managers' settings into the sandbox, without their credentials.
//!
//! Each manager is asked which registries it uses, so mirrors work and no host is written down here.
//! A manager is never run in the project, whose files could name a program for it to start. The
//! project's own settings are read as text instead.

mod cargo;
mod cargo_downloads;
mod go;
mod node;
mod python;
mod urls;

use std::env;
use std::path::Path;

use super::environment::Environment;
use crate::terminal;

/// These name the certificates that the user trusts, as a company's network needs.
const CERTIFICATE_VARIABLES: [&str; 6] = [
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

pub(super) fn add_to(environment: &mut Environment) -> Result<(), String> {
    for name in CERTIFICATE_VARIABLES {
        if let Ok(path) = env::var(name) {
            environment.allow_reading(&path);
            environment.set(name, path);
        }
    }
    python::add_to(environment);
    node::add_to(environment);
    go::add_to(environment);
    cargo::add_to(environment).map_err(|error| environment.unwritable(&error))
}

/// Lets `install` reach the host of each URL in `text`, and returns `text` without their credentials.
fn allow_hosts(text: &str, environment: &mut Environment) -> String {
    let text = urls::without_credentials(text);
    for host in urls::hosts_in(&text) {
        match host {
            Ok(host) => drop(environment.hosts.insert(host)),
            Err(url) => terminal::warning(format!(
                "`install` cannot reach the registry {url:?}, since `net=` takes only host names; give it a name"
            )),
        }
    }
    text
}

fn warn_of_silence(program: &Path) {
    terminal::warning(format!(
        "{} did not tell its registry, so `install` may not reach it; add the host to that row's `net=`",
        program.display()
    ));
}
