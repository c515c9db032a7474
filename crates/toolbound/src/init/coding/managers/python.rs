//! The settings of pip and uv.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use toolbound_allowlist::internal::text_in;
use toolbound_runtime::internal::query_program;

use super::urls::{hosts_in, values_in, without_credentials};
use super::{allow_hosts, warn_of_silence};
use crate::init::coding::environment::Environment;
use crate::init::machine::{base_folder, on_path};

const ASK_PIP: &str = include_str!("ask_pip.py");

/// The settings that are carried over, each with the variable that does so.
const PIP_SETTINGS: [(&str, &str); 6] = [
    ("index-url", "PIP_INDEX_URL"),
    ("extra-index-url", "PIP_EXTRA_INDEX_URL"),
    ("find-links", "PIP_FIND_LINKS"),
    ("no-index", "PIP_NO_INDEX"),
    ("trusted-host", "PIP_TRUSTED_HOST"),
    ("cert", "PIP_CERT"),
];

const UV_VARIABLES: [&str; 7] = [
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_INSECURE_HOST",
    "UV_NATIVE_TLS",
];

pub(super) fn add_to(environment: &mut Environment) {
    let project = environment.project.clone();
    let uv_needs_default = on_path("uv", &project).is_some() && !add_uv(environment);
    add_project_indexes(environment);
    // The project's own interpreter is not asked, since an agent may have chosen it.
    let Some(python) = on_path("python3", &project).or_else(|| python_of_uv(&project)) else {
        return;
    };
    let Some(settings) = pip_settings(&python) else {
        return warn_of_silence(&python);
    };
    for (key, variable) in PIP_SETTINGS {
        let mut sections = [":env:", "install", "global"].iter();
        if let Some(value) = sections.find_map(|section| settings.get(&format!("{section}.{key}")))
        {
            let value = allow_hosts(value, environment);
            for word in value.split(' ') {
                environment.allow_reading(word.trim_start_matches("file://"));
            }
            environment.set(variable, value);
        }
    }
    let default_hosts = &settings["default.hosts"];
    // The usual index keeps its files on a second host, so naming the first needs both.
    let names_default =
        |host: Result<String, _>| host.is_ok_and(|it| environment.hosts.contains(&it));
    if uv_needs_default
        || !settings.keys().any(|key| key.ends_with(".index-url"))
        || hosts_in(default_hosts).into_iter().any(names_default)
    {
        allow_hosts(default_hosts, environment);
    }
    environment.set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
    environment.set_when_offline("PIP_RETRIES", "0");
}

fn python_of_uv(project: &Path) -> Option<PathBuf> {
    let arguments = ["python", "find", "--system", "--offline"];
    let (path, _) = query_program(&on_path("uv", project)?, &arguments, &[])?;
    Some(path.lines().next()?.into())
}

/// By keys such as `global.index-url`.
fn pip_settings(python: &Path) -> Option<BTreeMap<String, String>> {
    let (listing, _) = query_program(python, &["-E", "-c", ASK_PIP], &[])?;
    let mut settings = BTreeMap::new();
    for (key, value) in listing.lines().filter_map(|line| line.split_once('=')) {
        let value = value.trim_matches(['\'', '"']).replace("\\n", " ");
        settings.insert(key.to_owned(), value.trim().to_owned());
    }
    settings.contains_key("default.hosts").then_some(settings)
}

/// Returns whether the user has given uv an index in place of its usual one.
fn add_uv(environment: &mut Environment) -> bool {
    let mut has_own_default = false;
    for name in UV_VARIABLES {
        if let Ok(value) = env::var(name) {
            has_own_default |= matches!(name, "UV_DEFAULT_INDEX" | "UV_INDEX_URL");
            let value = allow_hosts(&value, environment);
            environment.set(name, value);
        }
    }
    let own_file = base_folder("XDG_CONFIG_HOME", ".config")
        .unwrap_or_default()
        .join("uv/uv.toml");
    let system_files = ["/etc/xdg/uv/uv.toml", "/etc/uv/uv.toml"].map(PathBuf::from);
    if let Some(text) = [own_file]
        .iter()
        .chain(&system_files)
        .find_map(|file| text_in(file))
    {
        allow_hosts(&values_in(&text, |_, key| names_an_index(key)), environment);
        has_own_default |=
            !values_in(&text, |_, key| matches!(key, "index-url" | "default")).is_empty();
        environment.add_settings_file("uv/uv.toml", without_credentials(&text));
        let folders = format!("{}:/etc/xdg", environment.settings().display());
        environment.set("XDG_CONFIG_DIRS", folders);
    }
    let pythons = match env::var_os("UV_PYTHON_INSTALL_DIR") {
        Some(folder) => folder.into(),
        None => base_folder("XDG_DATA_HOME", ".local/share")
            .unwrap_or_default()
            .join("uv/python"),
    };
    if pythons.is_dir() {
        environment.set_path("UV_PYTHON_INSTALL_DIR", &pythons);
        environment.allow_reading(pythons);
    }
    environment.set_path("UV_CACHE_DIR", &environment.home().join(".cache/uv"));
    // The cache and the project may be separate mounts in the sandbox, where hard links fail.
    environment.set("UV_LINK_MODE", "copy");
    environment.set_when_offline("UV_OFFLINE", "1");
    has_own_default
}

fn add_project_indexes(environment: &mut Environment) {
    let read = |name| text_in(&environment.project.join(name)).unwrap_or_default();
    let is_of_a_manager = |table: &str| {
        [
            "tool.uv",
            "tool.uv.index",
            "tool.uv.pip",
            "tool.poetry.source",
            "tool.pdm.source",
        ]
        .contains(&table)
    };
    let mut urls = values_in(&read("pyproject.toml"), |table, key| {
        is_of_a_manager(table) && names_an_index(key)
    });
    urls += &values_in(&read("uv.toml"), |_, key| names_an_index(key));
    for line in read("requirements.txt").lines() {
        if ["-i", "--index-url", "--extra-index-url"]
            .iter()
            .any(|flag| line.starts_with(flag))
        {
            urls = urls + line + "\n";
        }
    }
    allow_hosts(&urls, environment);
}

fn names_an_index(key: &str) -> bool {
    matches!(
        key,
        "url" | "index" | "index-url" | "extra-index-url" | "find-links"
    )
}
