//! What a model is told of the file tools, where the operator has written nothing else.

use toolbound_allowlist::internal::FileTool;

use crate::policy::ToolConfig;

const GLOB: (&str, &str) = (
    "glob",
    "Only paths that match, such as *.rs or src/**/*.{c,h}. With ! in front, all others.",
);

/// `written`, with the usual description, help and hints in its gaps.
pub(super) fn with_usual_words(tool: FileTool, written: Option<&ToolConfig>) -> ToolConfig {
    let mut config = written.cloned().unwrap_or_default();
    let (text, params) = usual_words(tool);
    config.text.get_or_insert_with(|| text.to_owned());
    for &(name, help) in params {
        let entry = config.params.entry(name.to_owned());
        entry.or_insert_with(|| help.to_owned());
    }
    config.hints.read_only.get_or_insert(!tool.writes());
    config.hints.open_world.get_or_insert(false);
    if tool == FileTool::Move {
        config.hints.destructive.get_or_insert(false);
    }
    config
}

fn usual_words(tool: FileTool) -> (&'static str, &'static [(&'static str, &'static str)]) {
    match tool {
        FileTool::Read => (
            "Shows part of a file: the first 200 lines, unless `from` and `more` say otherwise. A note says \
             if more follow. It also shows PNG, JPEG, GIF and WebP images. In a script, it gives the whole \
             file by default.",
            &[
                ("from", "The first line to show."),
                ("more", "How many lines to show after it."),
                ("numbers", "Start each line with its number and a tab."),
            ],
        ),
        FileTool::List => (
            "Lists a folder. The names of folders end with /. With `glob` or `depth` it finds paths in \
             the whole tree, skipping ignored files.",
            &[GLOB, ("depth", "How many levels to list.")],
        ),
        FileTool::Search => (
            "Finds the lines that match a pattern, as file:line:text, skipping ignored and binary files. \
             Exit code 1 means that none match.",
            &[
                ("pattern", "A regular expression, as for ripgrep."),
                ("path", "A file or folder to search, even an ignored one."),
                ("ignore_case", "Match either case."),
                ("literal", "Take the pattern as plain text."),
                GLOB,
                ("context", "Lines to show on each side of a match."),
                ("files_only", "Show only the files that match."),
            ],
        ),
        FileTool::Edit => (
            "Replaces exact text in a file, and shows the changed lines. The file keeps its line endings.",
            &[
                (
                    "old",
                    "The text to replace, with its indentation and without line numbers. It must occur once.",
                ),
                ("new", "What takes its place."),
                ("all", "Replace every occurrence."),
            ],
        ),
        FileTool::Write => (
            "Creates a file and its folders, or replaces a whole file.",
            &[("text", "All that the file is to hold.")],
        ),
        FileTool::Move => (
            "Moves or renames a file or folder. It overwrites nothing.",
            &[("to", "The whole new path. Its folders are made.")],
        ),
        FileTool::Delete => (
            "Deletes a file, a link or a folder.",
            &[("recursive", "Delete a folder with all that it holds.")],
        ),
        FileTool::Undo => (
            "Takes back what one of your calls changed in the workspace.",
            &[("change_id", "The change. By default, the latest.")],
        ),
    }
}
