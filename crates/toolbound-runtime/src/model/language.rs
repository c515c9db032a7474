//! The languages of scripts.

use std::path::Path;

/// What a script is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Nodus,
    JavaScript,
}

impl Language {
    /// Its value for `language` and `script_language`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Nodus => "nodus",
            Self::JavaScript => "javascript",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "nodus" => Some(Self::Nodus),
            "javascript" | "js" => Some(Self::JavaScript),
            _ => None,
        }
    }

    pub(crate) fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "nd" => Some(Self::Nodus),
            "js" | "mjs" | "cjs" => Some(Self::JavaScript),
            _ => None,
        }
    }
}
