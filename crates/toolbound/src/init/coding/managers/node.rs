//! The settings of npm, pnpm and Yarn.

use std::fmt::Write as _;

use serde_json::{Map, Value};
use toolbound_runtime::internal::query_program;

use super::{allow_hosts, warn_of_silence};
use crate::init::coding::environment::Environment;
use crate::init::machine::on_path;
use crate::init::secrets::npmrc_lines;

/// What is carried over besides the registries: trust, and how packages are chosen and recorded.
const SETTINGS: [&str; 9] = [
    "cafile",
    "ignore-scripts",
    "legacy-peer-deps",
    "min-release-age",
    "nodedir",
    "omit-lockfile-registry-resolved",
    "save-exact",
    "save-prefix",
    "strict-ssl",
];

/// Corepack's stand-ins for pnpm and Yarn would otherwise download them in order to answer.
const WITHOUT_DOWNLOADS: [(&str, &str); 1] = [("COREPACK_ENABLE_NETWORK", "0")];

pub(super) fn add_to(environment: &mut Environment) {
    let project = environment.project.clone();
    let Some(manager) = on_path("npm", &project).or_else(|| on_path("pnpm", &project)) else {
        return;
    };
    let listing = query_program(&manager, &["config", "list", "--json"], &WITHOUT_DOWNLOADS);
    let Some(Ok(settings)) = listing.map(|(json, _)| serde_json::from_str::<Map<_, _>>(&json))
    else {
        return warn_of_silence(&manager);
    };
    let mut npmrc = String::from("update-notifier=false\n");
    for (key, value) in &settings {
        let value = match value {
            Value::String(text) if names_a_registry(key) => allow_hosts(text, environment),
            Value::String(text) => text.clone(),
            Value::Null => continue,
            other => other.to_string(),
        };
        if key == "cafile" {
            environment.allow_reading(&value);
        } else if key == "registry" {
            environment.set("COREPACK_NPM_REGISTRY", value.trim_end_matches('/'));
        }
        if names_a_registry(key) || SETTINGS.contains(&key.as_str()) {
            let _ = writeln!(npmrc, "{key}={value}");
        }
    }
    // The project's own file is hidden if it holds a token, so its registries are repeated here.
    for line in &npmrc_lines(&project) {
        if line
            .split_once('=')
            .is_some_and(|(key, _)| names_a_registry(key.trim()))
        {
            let _ = writeln!(npmrc, "{}", allow_hosts(line, environment));
        }
    }
    let npmrc = environment.add_settings_file("npmrc", npmrc);
    environment.set_path("npm_config_userconfig", &npmrc);
    environment.set("COREPACK_ENABLE_DOWNLOAD_PROMPT", "0");
    environment.set_when_offline("npm_config_offline", "true");
    environment.set_when_offline("pnpm_config_offline", "true");

    if project.join("yarn.lock").exists()
        && let Some(yarn) = on_path("yarn", &project)
        && let Some((registry, _)) =
            query_program(&yarn, &["config", "get", "registry"], &WITHOUT_DOWNLOADS)
    {
        allow_hosts(&registry, environment);
    }
}

fn names_a_registry(key: &str) -> bool {
    key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))
}
