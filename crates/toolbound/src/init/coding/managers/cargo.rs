//! The settings of Cargo, and the home that the project's Cargo gets.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use toolbound_allowlist::internal::cargo::{Package, SETTINGS_FILES};
use toolbound_allowlist::internal::text_in;
use toolbound_runtime::internal::query_program;

use super::cargo_downloads::{download_settings, share_downloads, uses_cargo};
use super::urls::{hosts_in, values_in, without_credentials};
use super::{allow_hosts, warn_of_silence};
use crate::init::coding::environment::{CARGO_SETTINGS, Environment};
use crate::init::files::{exists, make_private_folder};
use crate::init::machine::on_path;
use crate::terminal;

/// Cargo has no command that prints its index. With a proxy that cannot exist, it names the index in
/// its error, and connects to nothing.
const REVEAL_INDEX: [&str; 6] = [
    "info",
    "any",
    "--config",
    "http.proxy='none://none'",
    "--config",
    "net.retry=0",
];

pub(super) fn add_to(environment: &mut Environment) -> io::Result<()> {
    let Some(cargo) = on_path("cargo", &environment.project) else {
        return Ok(());
    };
    let users_home = tool_home("CARGO_HOME", ".cargo", environment);
    let rustup_home = tool_home("RUSTUP_HOME", ".rustup", environment);
    if rustup_home.is_dir() {
        environment.set_path("RUSTUP_HOME", &rustup_home);
        environment.allow_reading(rustup_home);
    }
    // No tool can write here until it is renamed, so nothing in it can be a tool's link.
    let (home, draft) = (
        environment.cargo_home(),
        environment.cargo_home().with_extension("new"),
    );
    remove_if_present(&draft)?;
    make_private_folder(&draft)?;

    let settings = add_settings(&users_home, &draft, environment)?;
    add_registries(&cargo, &settings, &users_home, &draft, environment);
    if uses_cargo(&environment.project) {
        share_downloads(&users_home, &draft, environment)?;
    }
    remove_if_present(&home)?;
    fs::rename(draft, &home)?;
    environment.set_path("CARGO_HOME", &home);
    environment.set_when_offline("CARGO_NET_OFFLINE", "true");
    Ok(())
}

fn tool_home(variable: &str, usual: &str, environment: &Environment) -> PathBuf {
    environment.user_home.join(
        env::var_os(variable)
            .filter(|it| !it.is_empty())
            .unwrap_or(usual.into()),
    )
}

/// Gives the sandbox the settings files that the user's Cargo reads, and returns their text.
fn add_settings(
    users_home: &Path,
    draft: &Path,
    environment: &mut Environment,
) -> io::Result<String> {
    let project = environment.project.clone();
    let above = Vec::from_iter(project.ancestors().map(|folder| folder.join(".cargo")));
    let mut all = String::new();
    for file in above
        .iter()
        .flat_map(|folder| SETTINGS_FILES.map(|name| folder.join(name)))
    {
        let Some(text) = text_in(&file) else {
            continue;
        };
        // Cargo finds these by itself, and stops at one that it cannot open.
        if file.starts_with(&project) || without_secrets(&text).lines().eq(text.lines()) {
            environment.allow_reading(file);
        } else {
            terminal::warning(format!(
                "{} holds a credential, so the shells cannot read it and Cargo will fail in them; move \
                 that to credentials.toml, and run this again with `--replace`",
                file.display()
            ));
        }
        all = all + &text + "\n";
    }
    if !above.iter().any(|folder| folder == users_home) {
        for name in SETTINGS_FILES {
            if let Some(text) = text_in(&users_home.join(name)) {
                fs::write(draft.join(name), without_secrets(&text))?;
                all = all + &text + "\n";
            }
        }
        // Of two files, Cargo reads only the first.
        if let Some(text) = SETTINGS_FILES
            .iter()
            .find_map(|name| text_in(&draft.join(name)))
        {
            environment.add_settings_file(CARGO_SETTINGS, text);
        }
    }
    // A folder or a cache that the user's other projects share must stay out of the sandbox's reach.
    let package = Package::find(&project, users_home);
    let has = |wanted: &str| !values_in(&all, |_, key| key.ends_with(wanted)).is_empty();
    if has("target-dir")
        || has("build-dir")
        || package.as_ref().is_some_and(|it| it.root != project)
    {
        environment.set_path("CARGO_TARGET_DIR", &project.join("target"));
        environment.set_path("CARGO_BUILD_BUILD_DIR", &project.join("target"));
    }
    if has("rustc-wrapper") {
        environment.set("RUSTC_WRAPPER", "");
    }
    for need in package.iter().flat_map(Package::reading_needs) {
        if !SETTINGS_FILES.iter().any(|name| need.path.ends_with(name)) {
            environment.allow_reading(need.path);
        }
    }
    Ok(all)
}

/// The text of a settings file without its tokens, and without the passwords in its URLs.
fn without_secrets(settings: &str) -> String {
    let mut kept = String::new();
    for line in without_credentials(settings).lines() {
        // A key may also stand in an inline table, or in the table of variables.
        let keys = line.rsplit_once('=').map_or("", |(keys, _)| keys);
        let is_secret = |key: &str| {
            let key = key.trim_matches([' ', '"']).to_ascii_lowercase();
            ["token", "secret-key", "password"]
                .iter()
                .any(|word| key.ends_with(word))
        };
        if line.trim_start().starts_with('#') || !keys.split('=').any(is_secret) {
            kept = kept + line + "\n";
        }
    }
    kept
}

fn add_registries(
    cargo: &Path,
    settings: &str,
    users_home: &Path,
    draft: &Path,
    environment: &mut Environment,
) {
    let mut indexes = values_in(settings, |_, key| {
        key.ends_with("registry") || key.ends_with("index")
    });
    for (name, value) in env::vars_os() {
        if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
            && name.starts_with("CARGO_REGISTRIES_")
            && name.ends_with("_INDEX")
        {
            environment.set(name, without_credentials(value));
            indexes = indexes + value + "\n";
        }
    }
    let indexes = allow_hosts(&indexes, environment);
    for index in hosts_in(&indexes).into_iter().flatten() {
        allow_hosts(&download_settings(&index, users_home), environment);
    }
    if !values_in(settings, |_, key| key.ends_with("replace-with")).is_empty() {
        return;
    }
    let empty_home = draft.join("empty");
    let variables = [
        ("CARGO_HOME", &*empty_home.to_string_lossy()),
        ("no_proxy", ""),
        ("NO_PROXY", ""),
    ];
    let (_, error) = query_program(cargo, &REVEAL_INDEX, &variables).unwrap_or_default();
    let _ = fs::remove_dir_all(&empty_home);
    let line = error.lines().find(|line| line.contains("/config.json"));
    let Some(Ok(index)) = hosts_in(line.unwrap_or_default()).into_iter().next() else {
        return warn_of_silence(cargo);
    };
    let downloads = download_settings(&index, users_home);
    // Until Cargo has fetched the index, all that is known of the crates' host is that it is a sibling.
    if let ("", Some((_, domain))) = (&*downloads, index.split_once('.')) {
        environment.hosts.insert(format!("*.{domain}"));
    }
    allow_hosts(&downloads, environment);
    environment.hosts.insert(index);
}

fn remove_if_present(folder: &Path) -> io::Result<()> {
    if exists(folder) {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}
