//! The variables that a program starts with. Nothing is inherited unless it is named.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Command;

const INHERITED: [&str; 2] = ["LANG", "TZ"];

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Nobody is there to answer a pager, an editor or a prompt. And output that waits in a program's
/// buffer would come out of order, or be lost if the program is killed.
const PRESETS: [(&str, &str); 15] = [
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("EDITOR", "true"),
    ("GCM_INTERACTIVE", "never"),
    ("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LANG", "C.UTF-8"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("PIP_NO_INPUT", "1"),
    ("PYTHONUNBUFFERED", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
    ("VISUAL", "true"),
];

/// The presets that a program on a terminal goes without, since its prompts can be answered.
const AGAINST_PROMPTS: [&str; 3] = ["GCM_INTERACTIVE", "GIT_TERMINAL_PROMPT", "PIP_NO_INPUT"];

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

    /// Passes the variable on, unless the caller has set it. Either way its value is masked.
    pub(crate) fn keep_secret(&mut self, name: OsString) {
        if !self.values.contains_key(&name) {
            self.pass(name.clone());
        }
        self.secret_names.push(name);
    }

    pub(crate) fn secrets(&self) -> Vec<&[u8]> {
        self.secret_names
            .iter()
            .filter_map(|name| self.values.get(name))
            .map(|value| value.as_bytes())
            .collect()
    }
}

impl Command<'_> {
    /// The whole environment, given the sandbox's temporary folder.
    pub(crate) fn environment_with<'a>(
        &'a self,
        temp: Option<&'a Path>,
    ) -> BTreeMap<&'a OsStr, Cow<'a, OsStr>> {
        let mut all = BTreeMap::new();
        let mut set = |name: &'a str, value| {
            all.insert(OsStr::new(name), value);
        };
        let has_terminal = (self.input_queue.as_ref()).is_some_and(|queue| queue.is_terminal());
        for (name, value) in PRESETS {
            if !(has_terminal && AGAINST_PROMPTS.contains(&name)) {
                set(name, OsStr::new(value).into());
            }
        }
        set("PATH", search_path(&self.program).into());
        for name in INHERITED {
            if let Some(value) = env::var_os(name) {
                set(name, value.into());
            }
        }
        let own_home = self.variables.values.get(OsStr::new("HOME"));
        let home = own_home.map(PathBuf::from).or_else(env::home_dir);
        if let (Some(sandbox), Some(temp)) = (&self.sandbox, temp) {
            for (name, value) in sandbox.variables(temp, home.as_deref()) {
                set(name, value.into());
            }
        }
        if let Some(home) = home {
            set("HOME", home.into_os_string().into());
        }
        for (name, value) in &self.variables.values {
            all.insert(name.as_os_str(), value.into());
        }
        all
    }
}

/// The program's own folder, and then the system's.
fn search_path(program: &Path) -> OsString {
    let mut folders = Vec::new();
    // A colon would split the folder's name, and its second half would be a relative entry.
    if let Some(own) = program.parent().map(Path::as_os_str)
        && !own.as_bytes().contains(&b':')
    {
        folders.push(own);
    }
    for folder in SYSTEM_PATH.split(':').map(OsStr::new) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.join(OsStr::new(":"))
}
