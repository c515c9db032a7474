//! What make needs, as far as the plain rules of a makefile show it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Need, removal, text_in};

/// The rules of a makefile. Includes are not followed and variables are not expanded.
#[derive(Debug)]
pub struct Makefile {
    folder: PathBuf,
    text: String,
    rules: Vec<Rule>,
    /// The positions in `rules` of those that make each target.
    by_target: HashMap<String, Vec<usize>>,
    default_target: Option<String>,
}

#[derive(Debug)]
struct Rule {
    prerequisites: String,
    recipe: String,
}

impl Makefile {
    /// The makefile that make would use in `folder`.
    pub fn find(folder: &Path) -> Option<Self> {
        let names = ["GNUmakefile", "makefile", "Makefile"];
        let text = names.iter().find_map(|name| text_in(&folder.join(name)))?;
        let mut makefile = Self {
            folder: folder.to_owned(),
            text: String::new(),
            rules: Vec::new(),
            by_target: HashMap::new(),
            default_target: None,
        };
        for line in text.replace("\\\n", " ").lines() {
            makefile.read_line(line);
        }
        makefile.text = text;
        Some(makefile)
    }

    fn read_line(&mut self, line: &str) {
        if line.starts_with('\t') {
            if let Some(rule) = self.rules.last_mut() {
                rule.recipe.push('\n');
                rule.recipe.push_str(line);
            }
            return;
        }
        let Some((targets, rest)) = line.split_once(':') else {
            return;
        };
        if targets.contains(['#', '=']) || rest.trim_start_matches(':').starts_with('=') {
            return;
        }
        for target in targets.split_whitespace() {
            if self.default_target.is_none() && !target.starts_with(['.', '%']) {
                self.default_target = Some(target.to_owned());
            }
            let positions = self.by_target.entry(target.to_owned()).or_default();
            positions.push(self.rules.len());
        }
        let (prerequisites, recipe) = rest.split_once(';').unwrap_or((rest, ""));
        self.rules.push(Rule {
            prerequisites: prerequisites.to_owned(),
            recipe: recipe.to_owned(),
        });
    }

    /// Whether a rule makes `target`.
    pub fn has_target(&self, target: &str) -> bool {
        self.by_target.contains_key(target)
    }

    /// Whether `target` is made even when a file has its name.
    pub fn is_phony(&self, target: &str) -> bool {
        let positions = self.by_target.get(".PHONY").into_iter().flatten();
        positions
            .flat_map(|&position| self.rules[position].prerequisites.split_whitespace())
            .any(|listed| listed == target)
    }

    /// What make needs for `targets` and for its default target.
    pub fn needs(&self, targets: &[&str]) -> Vec<Need> {
        let mut pending = targets.to_vec();
        pending.extend(self.default_target.as_deref());
        let mut seen_targets = HashSet::new();
        let mut seen_rules = HashSet::new();
        let mut recipes = String::new();
        while let Some(target) = pending.pop() {
            if !seen_targets.insert(target) {
                continue;
            }
            for &position in self.by_target.get(target).into_iter().flatten() {
                if !seen_rules.insert(position) {
                    continue;
                }
                let rule = &self.rules[position];
                pending.extend(rule.prerequisites.split_whitespace());
                for line in rule.recipe.lines().filter(|line| line.contains("$(MAKE)")) {
                    pending.extend(line.split_whitespace());
                }
                recipes.push_str(&rule.recipe);
                recipes.push('\n');
            }
        }
        Vec::from_iter(removal::need(&self.folder, &recipes, &self.text))
    }
}
