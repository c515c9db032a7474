//! The variables that a program starts with. Nothing is inherited unless it is named.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Command;

const INHERITED: [&str; 2] = ["LANG", "TZ"];

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Nobody is there to answer a pager, an editor or a prompt.
const PRESETS: [(&str, &str); 13] = [
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("EDITOR", "true"),
    ("GCM_INTERACTIVE", "never"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LANG", "C.UTF-8"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("PIP_NO_INPUT", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
    ("VISUAL", "true"),
];

/// The variables that a caller has asked for.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    values: BTreeMap<OsString, OsString>,
    secret_names: Vec<OsString>,
}

impl Variables {
    pub(crate) fn set(&mut self, name: OsString, value: OsString) {
        self.values.insert(name, value);
    }

    pub(crate) fn pass(&mut self, name: OsString) {
        if let Some(value) = env::var_os(&name) {
            self.set(name, value);
        }
    }

    /// A value that the caller has set stays, and is the one that is masked.
    pub(crate) fn keep_secret(&mut self, name: OsString) {
        if !self.values.contains_key(&name) {
            self.pass(name.clone());
        }
        self.secret_names.push(name);
    }

    pub(crate) fn secrets(&self) -> Vec<&[u8]> {
        let values = self
            .secret_names
            .iter()
            .filter_map(|name| self.values.get(name));
        values.map(|value| value.as_bytes()).collect()
    }
}

impl Command<'_> {
    /// The whole environment, given the sandbox's temporary folder.
    pub(crate) fn environment_with(&self, temp: Option<&Path>) -> BTreeMap<OsString, OsString> {
        let mut all = BTreeMap::from(PRESETS.map(|(name, value)| (name.into(), value.into())));
        all.insert("PATH".into(), search_path(&self.program));
        let own_home = self.variables.values.get(OsStr::new("HOME"));
        let home = own_home.map(PathBuf::from).or_else(env::home_dir);
        all.extend(home.clone().map(|home| ("HOME".into(), home.into())));
        for name in INHERITED {
            all.extend(env::var_os(name).map(|value| (name.into(), value)));
        }
        if let (Some(sandbox), Some(temp)) = (&self.sandbox, temp) {
            let variables = sandbox.variables(temp, home.as_deref());
            all.extend(variables.map(|(name, value)| (name.into(), value.into())));
        }
        all.extend(self.variables.values.clone());
        all
    }
}

fn search_path(program: &Path) -> OsString {
    // A colon would split the folder's name, and its second half would be a relative entry.
    let own = program.parent().map(Path::as_os_str);
    let own = own.filter(|folder| !folder.as_bytes().contains(&b':'));
    let system = SYSTEM_PATH.split(':').map(OsStr::new);
    let others = system.filter(|&folder| Some(folder) != own);
    let folders: Vec<&OsStr> = own.into_iter().chain(others).collect();
    folders.join(OsStr::new(":"))
}
