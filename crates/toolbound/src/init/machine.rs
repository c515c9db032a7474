//! Finding programs on this machine, and the folders that a sandbox must see for them to work.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The program `name` on `PATH`. One inside the project is passed over, since an agent could change it.
pub(super) fn on_path(name: &str, project: &Path) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .filter(|folder| folder.is_absolute() && !folder.starts_with(project))
        .map(|folder| folder.join(name))
        .find(|program| is_runnable(program))
}

/// The system's own copy of `name`, which every sandbox can read, or else the one on `PATH`.
pub(super) fn system_program(name: &str, project: &Path) -> Option<PathBuf> {
    for folder in ["/usr/bin", "/bin"] {
        let program = Path::new(folder).join(name);
        if is_runnable(&program) {
            return Some(program);
        }
    }
    on_path(name, project)
}

pub(super) fn is_runnable(program: &Path) -> bool {
    let fits_a_row = program
        .to_str()
        .is_some_and(|text| !text.contains(char::is_control));
    fits_a_row
        && program
            .metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Where `program` and the file that it links to are installed, such as a version of Python.
pub(super) fn installations(program: &Path, project: &Path) -> Vec<PathBuf> {
    let mut files = vec![program.to_owned()];
    files.extend(program.canonicalize());
    let mut folders = Vec::new();
    for file in files {
        if file.starts_with("/usr") || file.starts_with("/bin") || file.starts_with(project) {
            continue;
        }
        let (Some(bin), Some(prefix)) = (file.parent(), file.ancestors().nth(2)) else {
            continue;
        };
        if !bin.ends_with("bin") && !bin.ends_with("shims") {
            // The folder may be anything, such as `~/Downloads`, unless it has the program's name.
            let is_own_folder = bin.file_name() == program.file_name();
            folders.push(if is_own_folder { bin } else { &file }.to_owned());
        } else if holds_users_files(prefix) || project.starts_with(prefix) {
            // A prefix such as `~` or `~/.local` holds far more than one program, Toolbound's state too.
            folders.extend([bin.to_owned(), prefix.join("lib")]);
        } else {
            folders.push(prefix.to_owned());
        }
    }
    folders
}

fn holds_users_files(folder: &Path) -> bool {
    let home = env::home_dir().unwrap_or_default();
    let real_home = home.canonicalize().unwrap_or_default();
    let mut places = [".local/share", ".config", ".cache"].iter();
    places.any(|place| {
        home.join(place).starts_with(folder) || real_home.join(place).starts_with(folder)
    })
}

/// An XDG base folder. The specification says to ignore a relative one.
pub(super) fn base_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    match env::var_os(variable).map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => Some(folder),
        _ => Some(env::home_dir()?.join(under_home)),
    }
}
