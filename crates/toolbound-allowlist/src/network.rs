//! The forms of `net=`, and how they go with `listen=`.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;

use limits_core::internal::quote;

use crate::options::numbers;
use crate::problem::Problem;

/// The ports of a host that is listed without one.
pub const WEB_PORTS: [u16; 2] = [80, 443];

/// The longest name that DNS can carry, and the longest part between two dots (RFC 1035).
const DNS_NAME_BYTES: usize = 253;
const DNS_LABEL_BYTES: usize = 63;

const FORMS: &str =
    "write `on`, `off`, `private`, ports such as `443,53`, or hosts such as `pkg.example`";

/// What a sandboxed row may reach: `net=`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Network {
    /// Nothing.
    #[default]
    Off,
    /// The whole network.
    On,
    /// These TCP ports.
    Ports(Vec<u16>),
    /// A loopback that only the same caller's calls share. `listen=` alone gives this too.
    Private,
    /// These hosts, and a loopback that the call shares with no other.
    Hosts(Vec<Host>),
}

/// One of the hosts of `net=`. It displays as it would be written there.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Host {
    /// In lower case. For a wildcard, what follows the `*`.
    name: String,
    port: Option<u16>,
}

impl Host {
    /// Whether this stands for `name`, which is in lower case and has no dot at its end.
    pub fn matches(&self, name: &str) -> bool {
        match self.exact_name() {
            Some(exact) => name == exact,
            None => name.len() > self.name.len() && name.ends_with(&self.name),
        }
    }

    /// The one name that this stands for, unless it starts with `*.`.
    pub fn exact_name(&self) -> Option<&str> {
        if self.name.starts_with('.') {
            None
        } else {
            Some(&self.name)
        }
    }

    /// The port that is written after the name, or else 80 and 443.
    pub fn ports(&self) -> &[u16] {
        match &self.port {
            Some(port) => std::slice::from_ref(port),
            None => &WEB_PORTS,
        }
    }

    /// Reads one item of the list. The error is the remedy.
    fn parse(item: &str) -> Result<Self, &'static str> {
        const NO_ADDRESS: &str =
            "give the host's name, not its address; for this machine, write `localhost:PORT`";
        if item.contains(['/', '@']) {
            return Err("write the host's name alone, such as `pkg.example` or `git.example:22`");
        }
        let bare = item.trim_matches(['[', ']']);
        if bare.parse::<IpAddr>().is_ok() || item.parse::<SocketAddr>().is_ok() {
            return Err(NO_ADDRESS);
        }
        let (name, port) = match item.split_once(':') {
            Some((name, port)) => {
                let port = port.parse::<NonZeroU16>();
                let port = port.map_err(|_| "give one port from 1 to 65535 after the `:`")?;
                (name, Some(port.get()))
            }
            None => (item, None),
        };
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        let domain = name.strip_prefix("*.").unwrap_or(&name);
        if domain.contains('*') || domain.starts_with('.') {
            return Err("write a wildcard as in `*.cdn.example`, or `net=on` for every host");
        }
        if !domain.is_ascii() {
            return Err("write an international name in its `xn--` form");
        }
        if !is_host_name(domain) {
            return Err(
                "a host's name is letters, digits, `-` and `_` between single dots, and does not \
                 end in a number",
            );
        }
        // A lone word is far more often a slip for `on` or `private` than a host.
        if !name.contains('.') && port.is_none() && name != "localhost" {
            return Err(FORMS);
        }
        let name = name.trim_start_matches('*').to_owned();
        Ok(Self { name, port })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.exact_name().is_none() {
            f.write_str("*")?;
        }
        f.write_str(&self.name)?;
        match self.port {
            Some(port) => write!(f, ":{port}"),
            None => Ok(()),
        }
    }
}

/// As it would be written after `net=`.
impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = match self {
            Self::Off => return f.write_str("off"),
            Self::On => return f.write_str("on"),
            Self::Private => return f.write_str("private"),
            Self::Ports(ports) => ports.iter().map(u16::to_string).collect(),
            Self::Hosts(hosts) => hosts.iter().map(Host::to_string).collect(),
        };
        f.write_str(&items.join(","))
    }
}

impl Network {
    /// Takes in the value of one `net=`.
    pub(crate) fn add(&mut self, value: &str) -> Result<(), Problem> {
        match value {
            "on" => *self = Self::On,
            "off" => *self = Self::Off,
            _ if is_port_list(value) => {
                let remedy = "write `on`, `off`, or ports from 1 to 65535, such as `80,443`";
                let wrong = || Problem::new(format!("`net` cannot be {}", quote(value)), remedy);
                *self = Self::Ports(numbers::<NonZeroU16, _>(value).ok_or_else(wrong)?);
            }
            _ => {
                for item in value.split(',') {
                    self.add_item(item)?;
                }
            }
        }
        Ok(())
    }

    fn add_item(&mut self, item: &str) -> Result<(), Problem> {
        if item.is_empty() {
            let remedy = "remove the comma, or the space after it";
            return Err(Problem::new("`net` has an empty item", remedy));
        }
        if stands_alone(item) {
            let cause = format!("`net` cannot list {} beside another form", quote(item));
            let remedy = "keep one form; a host takes its port as in `git.example:22`";
            return Err(Problem::new(cause, remedy));
        }
        if item == "private" {
            if *self == Self::Off {
                *self = Self::Private;
            }
            return Ok(());
        }
        let host = Host::parse(item)
            .map_err(|remedy| Problem::new(format!("`net` cannot be {}", quote(item)), remedy))?;
        match self {
            Self::Hosts(hosts) => hosts.push(host),
            _ => *self = Self::Hosts(vec![host]),
        }
        Ok(())
    }

    /// Takes in the ports of `listen=`. `written` is the row's first `net=`.
    pub(crate) fn add_listening(
        &mut self,
        ports: &mut Vec<u16>,
        written: Option<&str>,
    ) -> Result<(), Problem> {
        ports.sort_unstable();
        ports.dedup();
        if let Some(written) = written.filter(|written| !can_be_repeated(written)) {
            let cause = format!("`listen` cannot go with {}", quote(written));
            let remedy = "remove one of them; `listen` gives the tool a private loopback";
            return Err(Problem::new(cause, remedy));
        }
        let Self::Hosts(hosts) = self else {
            *self = Self::Private;
            return Ok(());
        };
        // Toolbound itself listens on a host's ports in the sandbox.
        for host in hosts {
            let is_listed = |port: &&u16| ports.binary_search(port).is_ok();
            if let Some(port) = host.ports().iter().find(is_listed) {
                let cause = format!("`listen` has the port {port}, which `net={host}` takes");
                return Err(Problem::new(cause, "listen on another port"));
            }
        }
        Ok(())
    }
}

/// Whether `word` is a `net=` of the forms that add up: hosts, and `private`.
pub(crate) fn can_be_repeated(word: &str) -> bool {
    word.strip_prefix("net=")
        .is_some_and(|value| !stands_alone(value))
}

fn stands_alone(value: &str) -> bool {
    matches!(value, "on" | "off") || is_port_list(value)
}

fn is_port_list(value: &str) -> bool {
    value
        .chars()
        .all(|c| c.is_ascii_digit() || ",+".contains(c))
}

/// Whether `name` is a well-formed name in lower case, which no resolver would take for an address.
pub fn is_host_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    let is_label =
        |label: &str| (1..=DNS_LABEL_BYTES).contains(&label.len()) && label.chars().all(is_allowed);
    // The C library reads `2130706433`, `127.1` and `0x7f.0x1` as addresses.
    let last = name.rsplit('.').next().unwrap_or_default();
    let is_number = match last.strip_prefix("0x") {
        Some(digits) => digits.chars().all(|c| c.is_ascii_hexdigit()),
        None => last.chars().all(|c| c.is_ascii_digit()),
    };
    name.len() <= DNS_NAME_BYTES && name.split('.').all(is_label) && !is_number
}
