//! The settings of Go, and the modules that the user has downloaded.

use std::collections::BTreeMap;
use std::path::Path;

use toolbound_runtime::internal::query_program;

use super::{allow_hosts, warn_of_silence};
use crate::init::coding::environment::Environment;
use crate::init::machine::on_path;

const SETTINGS: [&str; 5] = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"];

pub(super) fn add_to(environment: &mut Environment) {
    let Some(go) = on_path("go", &environment.project) else {
        return;
    };
    let listing = query_program(&go, &["env", "-json"], &[]);
    let parse = |(json, _): (String, _)| serde_json::from_str::<BTreeMap<String, String>>(&json);
    let Some(Ok(settings)) = listing.map(parse) else {
        return warn_of_silence(&go);
    };
    let setting = |name: &str| settings.get(name).map_or("", String::as_str);
    for name in SETTINGS
        .into_iter()
        .filter(|name| !setting(name).is_empty())
    {
        let value = allow_hosts(setting(name), environment);
        environment.set(name, value);
    }
    // The database of checksums is named without a scheme, perhaps with its key after a `+`.
    if let Some(name) = setting("GOSUMDB")
        .split(['+', ' '])
        .next()
        .filter(|name| name.contains('.'))
    {
        allow_hosts(&format!("https://{name}"), environment);
    }
    environment.allow_reading(setting("GOROOT"));
    // Go otherwise makes its folders read-only, and the project's home could not be deleted.
    environment.set(
        "GOFLAGS",
        format!("-modcacherw {}", setting("GOFLAGS")).trim_end(),
    );

    // The user's downloads are laid out as a proxy is, and Go has checked them already.
    let downloads = Path::new(setting("GOMODCACHE")).join("cache/download");
    let mut proxy = "off".to_owned();
    if downloads.is_dir() {
        proxy = format!("file://{},off", downloads.display());
        environment.allow_reading(downloads);
    }
    environment.set_when_offline("GOPROXY", proxy);
    environment.set_when_offline("GONOPROXY", "none");
    environment.set_when_offline("GOSUMDB", "off");
}
