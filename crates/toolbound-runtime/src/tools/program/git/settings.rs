//! Copies the user's git settings, without those that a tool must not see.
//!
//! Only the keys listed here are copied. Everything else is left out: credentials and their helpers,
//! URL rewrites, remotes, aliases, hooks and signing.
//!
//! An `[include]` is copied in its place. An `[includeIf]` keeps its condition and points at a copy
//! of its own file, so git itself decides whether it applies to a repository or a branch.

use std::cell::OnceCell;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io, mem};

use limits_core::internal::fixed::allowlist::PROJECT_FILE_BYTES;
use limits_core::internal::fixed::runtime::GIT_SETTINGS_FILES;
use limits_core::internal::{escape_controls, format_size, resolve_links_with};
use sha2::{Digest, Sha256};
use toolbound_allowlist::internal::git::{Setting, expand_path, read_settings};
use toolbound_allowlist::internal::read_start;

use super::lfs;

/// Identity, line endings, the way that files are compared, and trust.
const PLAIN_KEYS: [&str; 26] = [
    "author.email",
    "author.name",
    "committer.email",
    "committer.name",
    "core.autocrlf",
    "core.checkroundtripencoding",
    "core.checkstat",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.safecrlf",
    "core.symlinks",
    "core.trustctime",
    "core.whitespace",
    "i18n.commitencoding",
    "i18n.logoutputencoding",
    "init.defaultbranch",
    "lfs.storage",
    "log.mailmap",
    "merge.renormalize",
    "safe.barerepository",
    "safe.directory",
    "user.email",
    "user.name",
    "user.useconfigonly",
];
/// Keys that name a file, which the sandbox is then allowed to read.
const FILE_KEYS: [&str; 3] = ["core.attributesfile", "core.excludesfile", "mailmap.file"];
/// Files in `~/.config/git` that git reads unless the key beside them is set.
const USUAL_FILES: [(&str, &str); 2] =
    [("attributes", "attributesfile"), ("ignore", "excludesfile")];

/// Every sandbox can read this file, so git gets the machine's settings by itself.
const SYSTEM_FILE: &str = "/etc/gitconfig";
/// Git follows no more includes than this within each other.
const GIT_INCLUDE_DEPTH: usize = 10;

/// What a sandbox may know of the user's settings.
#[derive(Default)]
pub(super) struct UserSettings {
    /// The last one is the global file, and may include the others. There is none if nothing is set.
    pub(super) copies: Vec<SettingsCopy>,
    /// The files that the copies name.
    pub(super) reads: Vec<PathBuf>,
    pub(super) problems: Vec<String>,
}

pub(super) struct SettingsCopy {
    pub(super) name: String,
    pub(super) text: Vec<u8>,
}

impl UserSettings {
    pub(super) fn read(home: &Path, workspace: &Path) -> Self {
        let mut copier = Copier {
            home,
            workspace,
            result: Self::default(),
            text: Vec::new(),
            open_files: Vec::new(),
            files_named: 0,
            lfs_program: OnceCell::new(),
        };
        let folder = match env::var_os("XDG_CONFIG_HOME") {
            Some(folder) if Path::new(&folder).is_absolute() => Path::new(&folder).join("git"),
            _ => home.join(".config/git"),
        };
        copier.copy_defaults(&folder);
        if let Some(file) = env::var_os("GIT_CONFIG_GLOBAL") {
            copier.copy_file(file.as_ref());
        } else {
            copier.copy_file(&folder.join("config"));
            copier.copy_file(&home.join(".gitconfig"));
        }
        let text = mem::take(&mut copier.text);
        copier.keep(text);
        copier.result
    }
}

struct Copier<'a> {
    home: &'a Path,
    workspace: &'a Path,
    result: UserSettings,
    /// The copy that is being written.
    text: Vec<u8>,
    /// The file that is being read, after those that include it.
    open_files: Vec<PathBuf>,
    files_named: usize,
    lfs_program: OnceCell<Option<PathBuf>>,
}

impl Copier<'_> {
    /// Writes what holds unless the user's files say otherwise.
    fn copy_defaults(&mut self, folder: &Path) {
        let mut usual_files = USUAL_FILES.to_vec();
        let system = read_start(SYSTEM_FILE.as_ref()).unwrap_or_default();
        // Git reads this file too, and reports a faulty line itself.
        let _ = read_settings(&system, |setting| {
            if lfs::is_filter(&setting) {
                self.copy_lfs(setting);
            } else if FILE_KEYS.iter().any(|key| setting.is(key)) {
                usual_files.retain(|&(_, key)| key != setting.name);
                self.allow_named_file(setting);
            }
        });
        for (name, key) in usual_files {
            let file = folder.join(name);
            if self.allow_reading(&file) {
                self.write(Setting {
                    section: "core",
                    subsection: None,
                    name: key,
                    value: Some(file.as_os_str().as_bytes()),
                });
            }
        }
    }

    fn copy_file(&mut self, file: &Path) {
        use io::ErrorKind::{NotADirectory, NotFound};
        let bytes = match read_start(file) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return,
            Err(error) => return self.note(file, &format!("cannot be read ({error})")),
        };
        if bytes.len() == PROJECT_FILE_BYTES {
            let most = format_size(PROJECT_FILE_BYTES as u64);
            return self.note(file, &format!("is not smaller than {most}"));
        }
        self.open_files.push(file.to_owned());
        if let Err(line) = read_settings(&bytes, |setting| self.copy_setting(setting, file)) {
            self.note(file, &format!("has a fault on line {line}"));
        }
        self.open_files.pop();
    }

    fn copy_setting(&mut self, setting: Setting<'_>, file: &Path) {
        if PLAIN_KEYS.iter().any(|key| setting.is(key)) {
            self.write(setting);
        } else if FILE_KEYS.iter().any(|key| setting.is(key)) {
            self.allow_named_file(setting);
            self.write(setting);
        } else if lfs::is_filter(&setting) {
            self.copy_lfs(setting);
        } else if setting.is("include.path") {
            self.copy_included(setting, file);
        } else if setting.section == "includeif" && setting.name == "path" {
            self.copy_conditional(setting, file);
        }
    }

    fn copy_included(&mut self, setting: Setting<'_>, file: &Path) {
        let folder = file.parent().unwrap_or(file);
        let value = setting.value.unwrap_or_default();
        if let Some(included) = expand_path(value, folder, Some(self.home))
            && self.open_files.len() <= GIT_INCLUDE_DEPTH
            && self.count_file(file)
        {
            self.copy_file(&included);
        }
    }

    fn copy_conditional(&mut self, setting: Setting<'_>, file: &Path) {
        let outer = mem::take(&mut self.text);
        self.copy_included(setting, file);
        let inner = mem::replace(&mut self.text, outer);
        if let Some(name) = self.keep(inner) {
            let condition = absolute_condition(setting.subsection.unwrap_or_default(), file);
            self.write(Setting {
                subsection: Some(&condition),
                value: Some(name.as_bytes()),
                ..setting
            });
        }
    }

    fn copy_lfs(&mut self, setting: Setting<'_>) {
        // An empty command switches off an earlier one.
        if setting.name == "required" || setting.value == Some(b"") {
            return self.write(setting);
        }
        if lfs::command_name(&setting).is_none() {
            return;
        }
        let program = self.lfs_program.get_or_init(|| {
            let program = lfs::find_program(self.workspace)?;
            self.result.reads.push(program.clone());
            Some(program)
        });
        let value = setting.value.unwrap_or_default();
        if let Some(command) = lfs::sandboxed_command(value, program.as_deref()) {
            self.write(Setting {
                value: Some(command.as_bytes()),
                ..setting
            });
        }
    }

    fn allow_named_file(&mut self, setting: Setting<'_>) {
        let value = setting.value.unwrap_or_default();
        if let Some(file) = expand_path(value, self.workspace, Some(self.home))
            && self.count_file(&file)
        {
            self.allow_reading(&file);
        }
    }

    /// Lets the sandbox read `file`, and says whether there is such a file.
    ///
    /// A tool may be able to change a settings file or a link that lies in the workspace. Nothing
    /// is granted because of one, or the tool could have it name a private key.
    fn allow_reading(&mut self, file: &Path) -> bool {
        if !file.is_file() {
            return false;
        }
        let mut sources = self.open_files.iter().map(PathBuf::as_path).chain([file]);
        if !sources.any(|source| passes_through(source, self.workspace)) {
            self.result.reads.push(file.to_owned());
        }
        true
    }

    /// Counts one more file that the settings name, and says whether it is within the bound.
    fn count_file(&mut self, file: &Path) -> bool {
        self.files_named += 1;
        if self.files_named == GIT_SETTINGS_FILES + 1 {
            self.note(
                file,
                &format!("comes after {GIT_SETTINGS_FILES} other files"),
            );
        }
        self.files_named <= GIT_SETTINGS_FILES
    }

    fn note(&mut self, file: &Path, problem: &str) {
        self.result.problems.push(format!(
            "git ran without some of the user's settings, since `{}` {problem}",
            escape_controls(&file.to_string_lossy())
        ));
    }

    fn write(&mut self, setting: Setting<'_>) {
        self.text.push(b'[');
        self.text.extend(setting.section.bytes());
        if let Some(subsection) = setting.subsection {
            self.text.push(b' ');
            push_quoted(&mut self.text, subsection);
        }
        self.text.extend(b"]\n\t");
        self.text.extend(setting.name.bytes());
        if let Some(value) = setting.value {
            self.text.extend(b" = ");
            push_quoted(&mut self.text, value);
        }
        self.text.push(b'\n');
    }

    /// Adds a finished copy to the result unless it is empty, and gives its name.
    fn keep(&mut self, text: Vec<u8>) -> Option<String> {
        if text.is_empty() {
            return None;
        }
        let name = hex::encode(&Sha256::digest(&text)[..16]);
        self.result.copies.push(SettingsCopy {
            name: name.clone(),
            text,
        });
        Some(name)
    }
}

fn push_quoted(text: &mut Vec<u8>, value: &[u8]) {
    text.push(b'"');
    for &byte in value {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'"' | b'\\' => text.extend([b'\\', byte]),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
}

/// A condition such as `gitdir:./work/` counts from the folder of `file`, and the copy lies elsewhere.
fn absolute_condition(condition: &[u8], file: &Path) -> Vec<u8> {
    for kind in [&b"gitdir:"[..], b"gitdir/i:"] {
        if let Some([b'.', rest @ ..]) = condition.strip_prefix(kind)
            && rest.starts_with(b"/")
            && let Ok(file) = file.canonicalize()
            && let Some(folder) = file.parent()
        {
            let mut absolute = kind.to_vec();
            for &byte in folder.as_os_str().as_bytes() {
                if b"*?[\\".contains(&byte) {
                    absolute.push(b'\\');
                }
                absolute.push(byte);
            }
            absolute.extend(rest);
            return absolute;
        }
    }
    condition.to_vec()
}

/// Whether the way to `path` has an entry inside `folder`, such as a link.
pub(super) fn passes_through(path: &Path, folder: &Path) -> bool {
    let mut is_inside = false;
    resolve_links_with(Path::new("/"), path, |entry| {
        is_inside |= entry.starts_with(folder)
    });
    is_inside
}
