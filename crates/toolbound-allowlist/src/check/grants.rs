//! Warnings about `read=` and `write=`: an item that is not what it seems, or one that is lacking.

use std::path::{Path, PathBuf};

use limits_core::internal::quote;

use crate::param::ParamType;
use crate::problem::{Problem, SpannedProblem};
use crate::programs::git::{self, Repository};
use crate::programs::{Need, cargo, make, npm, option_item};
use crate::resolve::resolve_or_keep;
use crate::template::Argument;
use crate::{Row, Workspace};

/// Common files whose names have no extension.
const FILES_WITHOUT_EXTENSION: [&str; 14] = [
    ".coverage",
    ".env",
    ".eslintcache",
    ".gitattributes",
    ".gitconfig",
    ".gitignore",
    ".npmrc",
    ".tsbuildinfo",
    "CHANGELOG",
    "Dockerfile",
    "Gemfile",
    "LICENSE",
    "Makefile",
    "README",
];
/// Extensions that are usual for folders.
const FOLDER_EXTENSIONS: [&str; 6] = ["app", "cache", "d", "dist-info", "egg-info", "git"];
/// The system's folders that may hold a project's settings. Every sandbox can read them.
const ALWAYS_READABLE: [&str; 3] = ["/etc", "/nix/store", "/usr"];

pub(super) fn warnings<'a>(
    row: &Row<'a>,
    arguments: &[Argument<'a>],
    workspace: &Workspace,
    protects_git: &dyn Fn(&Row<'_>) -> bool,
) -> Vec<SpannedProblem<'a>> {
    let mut warnings = Vec::new();
    for (key, items) in [("read", &row.options.read), ("write", &row.options.write)] {
        for item in items {
            if let Some(problem) = misread_item(key, item, workspace) {
                warnings.push(problem.at(item));
            }
        }
    }
    warnings.extend(writable_git(row, workspace, protects_git));
    if row.is_sandboxed(workspace)
        && let Ok(folder) = row.working_folder_in(workspace)
    {
        for problem in lacking_grants(row, arguments, &folder, workspace) {
            warnings.push(problem.at(row.fields.program));
        }
    }
    warnings
}

/// An item is always one literal name, and a missing `write` item is made as a folder.
fn misread_item(key: &str, item: &str, workspace: &Workspace) -> Option<Problem> {
    // An empty folder proves nothing about the name, since an earlier call may have made it.
    let path = workspace.folder(item).ok()?;
    let has_entries = path
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    if has_entries || (path.exists() && !path.is_dir()) {
        return None;
    }
    let (looks_like, remedy) = if item.starts_with(['-', '^'])
        || item.split('/').any(|part| part.starts_with('!'))
    {
        (
            "an exclusion",
            "nothing can be excluded, so name only what the tool may reach",
        )
    } else if item.contains(['*', '?', '[', '{', '}']) {
        ("a pattern", "name each file or folder in full")
    } else if item.contains('$') {
        ("a variable", "write the path in full")
    } else if item.contains([':', ';']) {
        ("a list", "separate the items with commas")
    } else if key == "write" && looks_like_file(item) {
        let verb = if path.exists() {
            "is"
        } else {
            "will be made as"
        };
        return Some(Problem::new(
            format!("{} looks like a file, but {verb} a folder", quote(item)),
            "put a file there first, name the folder that holds it, or end a folder's name with `/`",
        ));
    } else {
        return None;
    };
    let cause = format!(
        "{} looks like {looks_like}, but `{key}` takes it for a name",
        quote(item)
    );
    Some(Problem::new(cause, remedy))
}

fn looks_like_file(item: &str) -> bool {
    let path = Path::new(item);
    if item.ends_with('/') {
        return false;
    }
    match path.extension().and_then(|extension| extension.to_str()) {
        // A folder's name often ends with a version, as in `python3.12`.
        Some(extension) => {
            extension.contains(char::is_alphabetic) && !FOLDER_EXTENSIONS.contains(&extension)
        }
        None => FILES_WITHOUT_EXTENSION
            .iter()
            .any(|name| path.ends_with(name)),
    }
}

fn writable_git<'a>(
    row: &Row<'a>,
    workspace: &Workspace,
    protects_git: &dyn Fn(&Row<'_>) -> bool,
) -> Option<SpannedProblem<'a>> {
    if row.options.write.is_empty() {
        return None;
    }
    let mut git_folders = vec![workspace.root().join(".git")];
    if let Some(repository) = Repository::find(workspace.root(), workspace.home.as_deref()) {
        git_folders.extend([repository.work_tree.join(".git"), repository.common_dir]);
    }
    git_folders.retain(|git| git.exists());
    if protects_git(row) {
        // The patterns do not reach a repository outside the workspace.
        git_folders.retain(|git| !git.starts_with(workspace.root()));
    }
    let touches_git = |folder: PathBuf| {
        (git_folders.iter()).any(|git| git.starts_with(&folder) || folder.starts_with(git))
    };
    let mut items = row.options.write.iter();
    let item = items.find(|item| workspace.folder(item).is_ok_and(touches_git))?;
    let problem = Problem::new(
        "this makes `.git` writable, and git runs the hooks and settings kept there outside any sandbox",
        "protect `.git`, or name only the folders that the tool needs, unless you trust it with `.git`",
    );
    Some(problem.at(item))
}

/// What the row's program needs in `folder`, and its sandbox does not give.
fn lacking_grants(
    row: &Row<'_>,
    arguments: &[Argument<'_>],
    folder: &Path,
    workspace: &Workspace,
) -> Vec<Problem> {
    let home = workspace.home.as_deref();
    let words = possible_words(arguments);
    let mut problems = Vec::new();
    let mut needs = Vec::new();
    match row.program().file_name().and_then(|name| name.to_str()) {
        _ if git::is_git(row) && !git::names_its_repository(row) => {
            if let Some(repository) = Repository::find(folder, home) {
                needs = repository.needs();
                needs.extend(repository.named_files(home));
            }
        }
        Some("cargo") => {
            if let Some(package) = cargo_package(row, folder, home) {
                needs = package.reading_needs();
                let builds = words
                    .iter()
                    .any(|word| ["build", "check", "test"].contains(word));
                let has_own_target = words.iter().any(|word| word.starts_with("--target-dir"))
                    || row
                        .env()
                        .iter()
                        .any(|&(name, _)| name == "CARGO_TARGET_DIR");
                if builds && !has_own_target {
                    needs.push(package.target_need());
                }
                let is_locked = words.contains(&"--frozen") || words.contains(&"--locked");
                if is_locked && !package.has_lock_file() {
                    let cause = "there is no `Cargo.lock`, and this row forbids Cargo to make one";
                    problems.push(Problem::new(cause, "run `cargo fetch` once"));
                } else if builds {
                    needs.extend(package.lock_file_need());
                }
            }
        }
        Some("npm" | "pnpm" | "yarn") => {
            for script in words
                .iter()
                .filter_map(|word| npm::Script::find(folder, word))
            {
                needs.extend(script.needs());
            }
        }
        Some("make" | "gmake") => {
            if let Some(makefile) = make::Makefile::find(folder) {
                needs = makefile.needs(&words);
            }
        }
        _ => {}
    }
    problems.extend(unmet(needs, row, workspace));
    problems
}

/// The row's literal arguments, and each word that a caller can choose from an `enum`.
fn possible_words<'a>(arguments: &[Argument<'a>]) -> Vec<&'a str> {
    let mut words = Vec::new();
    for argument in arguments {
        words.push(argument.source);
        for placeholder in argument.placeholders() {
            if let ParamType::Enum(choices) = &placeholder.param.kind {
                words.extend(choices);
            }
        }
    }
    words
}

fn cargo_package(row: &Row<'_>, folder: &Path, home: Option<&Path>) -> Option<cargo::Package> {
    let cargo_home = match row.env().iter().find(|&&(name, _)| name == "CARGO_HOME") {
        Some((_, Some(value))) => folder.join(value),
        Some((name, None)) => std::env::var_os(name)?.into(),
        None => home?.join(".cargo"),
    };
    cargo::Package::find(folder, &cargo_home)
}

fn unmet(needs: Vec<Need>, row: &Row<'_>, workspace: &Workspace) -> Vec<Problem> {
    let mut writable = row.write_folders(workspace).unwrap_or_default();
    let mut readable = row.read_folders(workspace).unwrap_or_default();
    readable.push(workspace.root().to_owned());
    readable.extend(ALWAYS_READABLE.map(PathBuf::from));
    let mut problems = Vec::new();
    for need in needs {
        let path = resolve_or_keep(&need.path).target;
        let covers = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        if covers(&writable) || (!need.writes && covers(&readable)) {
            continue;
        }
        problems.push(lacking(&need, workspace));
        // One grant may meet several needs, and is asked for once.
        if need.writes {
            writable.push(path);
        } else {
            readable.push(path);
        }
    }
    problems
}

fn lacking(need: &Need, workspace: &Workspace) -> Problem {
    let key = if need.writes { "write" } else { "read" };
    let item = option_item(&need.path, workspace.root(), workspace.home.as_deref());
    let shown = item
        .clone()
        .unwrap_or_else(|| need.path.to_string_lossy().into_owned());
    let grant = match item {
        Some(item) => format!("add `{key}={item}`"),
        None => format!("make a link to it with a plainer path, and name that in `{key}=`"),
    };
    Problem::new(
        format!(
            "{}, and the sandbox cannot {key} {}",
            need.reason,
            quote(&shown)
        ),
        match need.alternative {
            Some(alternative) => format!("{alternative}, or {grant}"),
            None => grant,
        },
    )
}
