//! What a call changed in the workspace, as its result tells it.

use limits_core::internal::escape_controls;
use serde::{Deserialize, Serialize};

/// The fields `change_id`, `changes` and `total_changes` of a result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Changes {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) change_id: Option<String>,
    #[serde(default, rename = "changes", skip_serializing_if = "Vec::is_empty")]
    pub(crate) paths: Vec<PathChange>,
    /// How many paths there are, if `paths` has only the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) total_changes: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PathChange {
    pub(crate) path: String,
    /// `added`, `modified` or `deleted`.
    pub(crate) change: String,
}

impl Changes {
    /// Keeps no more than `count` paths, and none from the first that is longer than `bytes`.
    pub(crate) fn cut(&mut self, count: usize, bytes: usize) {
        let is_short = |changed: &&PathChange| changed.path.len() <= bytes;
        let kept = self.paths.iter().take(count).take_while(is_short).count();
        if kept < self.paths.len() {
            self.total_changes.get_or_insert(self.paths.len());
            self.paths.truncate(kept);
        }
    }

    /// The same in words, unless nothing was changed.
    pub(crate) fn remark(&self) -> Option<String> {
        let id = self.change_id.as_ref()?;
        let mut parts = Vec::new();
        for PathChange { path, change } in &self.paths {
            parts.push(format!("{change} {}", escape_controls(path)));
        }
        parts.extend(
            self.total_changes
                .map(|total| format!("{total} paths in all")),
        );
        Some(format!("change_id {id}: {}", parts.join(", ")))
    }
}
