//! Git: where its repository is, how its settings are written, and how it reads a path.

mod pathspec;
mod repository;
mod settings;

pub(crate) use pathspec::{literal_pathspec, pathspec_positions};
pub use repository::Repository;
pub use settings::{Setting, expand_path, read_settings};

use crate::Row;
use crate::built_in::is_git_commit;
use crate::template::Argument;

/// Git's own options that take their value as the next argument.
const OPTIONS_WITH_VALUE: [&str; 6] = [
    "-c",
    "-C",
    "--config-env",
    "--git-dir",
    "--namespace",
    "--work-tree",
];

/// Whether `row` runs git.
pub fn is_git(row: &Row<'_>) -> bool {
    row.program().ends_with("git") || is_git_commit(row)
}

/// Whether `row` is `git grep --no-index`, which works without a repository.
pub fn searches_without_index(row: &Row<'_>) -> bool {
    let arguments = row.arguments();
    let has = |word: &str| arguments.iter().any(|argument| argument.source == word);
    let subcommand = subcommand_position(&arguments).map(|position| arguments[position].source);
    is_git(row) && subcommand == Some("grep") && has("--no-index")
}

/// Whether `row` itself says which repository git is to use.
pub fn names_its_repository(row: &Row<'_>) -> bool {
    let arguments = row.arguments();
    let own_options = &arguments[..subcommand_position(&arguments).unwrap_or(arguments.len())];
    let names_one = |option: &Argument<'_>| {
        let option = option.source.trim_start_matches('{');
        option.starts_with("-C") || option.starts_with("--git-dir")
    };
    own_options.iter().any(names_one) || row.env().iter().any(|&(name, _)| name == "GIT_DIR")
}

/// The position of the first argument that is neither one of git's own options nor the value of one.
fn subcommand_position(arguments: &[Argument<'_>]) -> Option<usize> {
    let mut position = 0;
    while let Some(argument) = arguments.get(position) {
        let is_option = argument.prefix().starts_with('-')
            || argument
                .placeholders()
                .any(|placeholder| placeholder.must_stand_alone());
        if !is_option {
            return Some(position);
        }
        position += if OPTIONS_WITH_VALUE.contains(&argument.source) {
            2
        } else {
            1
        };
    }
    None
}
