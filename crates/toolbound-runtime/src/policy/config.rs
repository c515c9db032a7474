//! `toolbound.toml`: limits, the workspace, and what tools say about themselves.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use limits_core::internal::{is_utf16, nearest, quote};
use limits_core::{Key, Limits, Overrides};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toolbound_allowlist::internal::pattern_fault;

use super::masks::PatternLists;
use super::{Diagnostic, Severity, places};
use crate::model::{Hints, Language};

/// Keys that some hosts add to every call: the default of `ignore_arguments`.
pub const HOSTS_OWN_ARGUMENTS: [&str; 3] = ["wait_for_previous", "toolCallId", "_sessionID"];

const TOP_LEVEL_KEYS: &[&str] = &[
    "workspace",
    "sandbox",
    "hide",
    "protect",
    "unscanned",
    "undo",
    "script_lane",
    "script_language",
    "exit_is_error",
    "ignore_arguments",
    "limits",
    "tools",
];

#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) sandbox: bool,
    pub(crate) masks: PatternLists,
    /// Whether changes are recorded for the rows that do not say.
    pub(crate) undo: bool,
    pub(crate) scripts_outlive_sync: bool,
    /// The language of a script whose call and file name do not say.
    pub(crate) script_language: Language,
    /// Whether MCP reports it as an error when a program exits with a code that is not accepted.
    pub(crate) exit_is_error: bool,
    /// Arguments that are dropped, unless the tool has a parameter of that name.
    pub(crate) ignore_arguments: Vec<String>,
    pub(crate) limits: Overrides,
    pub(crate) tools: BTreeMap<String, ToolConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            workspace: None,
            sandbox: false,
            masks: PatternLists::default(),
            undo: false,
            scripts_outlive_sync: false,
            script_language: Language::Nodus,
            exit_is_error: true,
            ignore_arguments: HOSTS_OWN_ARGUMENTS.map(str::to_owned).into(),
            limits: Overrides::new(),
            tools: BTreeMap::new(),
        }
    }
}

/// One table of `[tools]`.
#[derive(Debug, Clone, Default)]
pub(crate) struct ToolConfig {
    pub(crate) text: Option<String>,
    pub(crate) title: Option<String>,
    pub(crate) params: BTreeMap<String, String>,
    pub(crate) hints: Hints,
}

impl Config {
    /// The settings in `bytes` as far as they can be read, and every fault in them.
    pub(super) fn parse(path: &Path, bytes: &[u8]) -> (Self, Vec<Diagnostic>) {
        if is_utf16(bytes) {
            let fault = Diagnostic::new(
                Severity::Error,
                path,
                "the file is UTF-16",
                "save it as UTF-8",
            );
            return (Self::default(), vec![fault]);
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let text = String::from_utf8_lossy(bytes);
        let mut reader = Reader {
            path,
            text: &text,
            config: Self::default(),
            faults: Vec::new(),
        };
        if let Err(error) = str::from_utf8(bytes) {
            let start = error.valid_up_to();
            reader.fault(
                start..start + 1,
                "this is not UTF-8",
                "save the file as UTF-8",
            );
        } else {
            match DeTable::parse(&text) {
                Ok(table) => reader.top_level(table.get_ref()),
                Err(error) => reader.syntax_fault(&error),
            }
        }
        reader.faults.sort_by_key(Diagnostic::order);
        (reader.config, reader.faults)
    }
}

type Node<'a> = Spanned<DeValue<'a>>;

/// Walks the file by hand, so that every fault is found in one pass and has a place.
struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    config: Config,
    faults: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn top_level(&mut self, table: &DeTable<'_>) {
        for (key, node) in table {
            match key.get_ref().as_ref() {
                "workspace" => {
                    let folder = self.path.parent().unwrap_or(self.path);
                    self.config.workspace =
                        self.string(node).map(|path| places::expand(&path, folder));
                }
                "sandbox" => self.config.sandbox = self.switch(node),
                "undo" => self.config.undo = self.switch(node),
                "script_lane" => {
                    self.config.scripts_outlive_sync = self.choice(node, "sync", "auto")
                }
                "script_language" => {
                    if self.choice(node, Language::Nodus.name(), Language::JavaScript.name()) {
                        self.config.script_language = Language::JavaScript;
                    }
                }
                "limits" => {
                    for (key, node) in self.table(node) {
                        self.limit(key, node);
                    }
                }
                "tools" => {
                    for (name, node) in self.table(node) {
                        let description = self.description(node);
                        self.config
                            .tools
                            .insert(name.get_ref().to_string(), description);
                    }
                }
                "hide" => self.config.masks.hide = self.patterns(node),
                "protect" => self.config.masks.protect = self.patterns(node),
                "unscanned" => self.config.masks.unscanned = self.patterns(node),
                "exit_is_error" => self.config.exit_is_error = self.boolean(node).unwrap_or(true),
                "ignore_arguments" => self.config.ignore_arguments = self.strings(node),
                _ => self.unknown(key, TOP_LEVEL_KEYS),
            }
        }
    }

    fn limit(&mut self, key: &Spanned<impl AsRef<str>>, node: &Node<'_>) {
        let name = key.get_ref().as_ref();
        let value = match node.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
            DeValue::Float(number) => number.as_str().parse().unwrap_or(f64::NAN).to_string(),
            _ => self.text.get(node.span()).unwrap_or_default().to_owned(),
        };
        match self.config.limits.clone().set(name, value.as_str()) {
            Ok(limits) => self.config.limits = limits,
            Err(error) if name.parse::<Key>().is_ok() => self.fault(node.span(), error, ""),
            Err(_) if TOP_LEVEL_KEYS.contains(&name) => self.unknown(key, &[]),
            Err(error) => self.fault(key.span(), error, ""),
        }
    }

    fn description(&mut self, node: &Node<'_>) -> ToolConfig {
        const KEYS: &[&str] = &[
            "description",
            "title",
            "params",
            "read_only",
            "destructive",
            "idempotent",
            "open_world",
        ];
        let mut description = ToolConfig::default();
        for (key, node) in self.table(node) {
            match key.get_ref().as_ref() {
                "description" => description.text = self.string(node),
                "title" => description.title = self.string(node),
                "params" => {
                    for (name, help) in self.table(node) {
                        let help = self.string(help).unwrap_or_default();
                        description.params.insert(name.get_ref().to_string(), help);
                    }
                }
                "read_only" => description.hints.read_only = self.boolean(node),
                "destructive" => description.hints.destructive = self.boolean(node),
                "idempotent" => description.hints.idempotent = self.boolean(node),
                "open_world" => description.hints.open_world = self.boolean(node),
                _ => self.unknown(key, KEYS),
            }
        }
        description
    }

    fn table<'n, 'i>(
        &mut self,
        node: &'n Node<'i>,
    ) -> impl Iterator<Item = <&'n DeTable<'i> as IntoIterator>::Item> + use<'n, 'i> {
        self.expect(node, node.get_ref().as_table(), "a table")
            .into_iter()
            .flatten()
    }

    fn string(&mut self, node: &Node<'_>) -> Option<String> {
        self.expect(node, node.get_ref().as_str(), "text in double quotes")
            .map(str::to_owned)
    }

    fn strings(&mut self, node: &Node<'_>) -> Vec<String> {
        let wanted = "a list in square brackets, such as [\"a\", \"b\"]";
        let mut strings = Vec::new();
        if let Some(items) = self.expect(node, node.get_ref().as_array(), wanted) {
            for item in items {
                strings.extend(self.string(item));
            }
        }
        strings
    }

    fn patterns(&mut self, node: &Node<'_>) -> Vec<String> {
        for item in node.get_ref().as_array().into_iter().flatten() {
            if let Some((cause, remedy)) = item.get_ref().as_str().and_then(pattern_fault) {
                self.fault(item.span(), cause, remedy);
            }
        }
        self.strings(node)
    }

    fn boolean(&mut self, node: &Node<'_>) -> Option<bool> {
        self.expect(
            node,
            node.get_ref().as_bool(),
            "true or false, without quotes",
        )
    }

    fn switch(&mut self, node: &Node<'_>) -> bool {
        let boolean = node.get_ref().as_bool();
        boolean.unwrap_or_else(|| self.choice(node, "off", "on"))
    }

    /// Whether the value is `other` rather than `usual`.
    fn choice(&mut self, node: &Node<'_>, usual: &str, other: &str) -> bool {
        let word = node
            .get_ref()
            .as_str()
            .filter(|word| [usual, other].contains(word));
        self.expect(node, word, &format!("\"{usual}\" or \"{other}\"")) == Some(other)
    }

    fn expect<T>(&mut self, node: &Node<'_>, value: Option<T>, wanted: &str) -> Option<T> {
        if value.is_none() {
            let message = format!("its key does not take this {}", node.get_ref().type_str());
            self.fault(node.span(), message, format!("write {wanted}"));
        }
        value
    }

    fn unknown(&mut self, key: &Spanned<impl AsRef<str>>, known: &[&str]) {
        let name = key.get_ref().as_ref();
        let remedy = match nearest(name, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if name.parse::<Key>().is_ok() => "limits go under `[limits]`".to_owned(),
            None if TOP_LEVEL_KEYS.contains(&name) => "move it above the first table".to_owned(),
            None => format!("the keys here are {}", known.join(", ")),
        };
        self.fault(key.span(), format!("unknown key {}", quote(name)), remedy);
    }

    fn syntax_fault(&mut self, error: &toml::de::Error) {
        let span = error.span().unwrap_or_default();
        let (before, after) = self
            .text
            .split_at(self.text.floor_char_boundary(span.start));
        let line = self.text[before.rfind('\n').map_or(0, |newline| newline + 1)..]
            .lines()
            .next();
        let line = line.unwrap_or(after);
        let remedy = if line.contains(['“', '”', '‘', '’']) {
            "this line has curly quotes; type straight ones (\")"
        } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "this line has a non-breaking or other special space; type a plain one"
        } else if line.contains('\r') {
            "this file ends its lines with CR alone; save it with LF or CRLF"
        } else {
            "write `key = value`, with text, durations and sizes in double quotes"
        };
        self.fault(
            span,
            format!("this is not valid TOML: {}", error.message()),
            remedy,
        );
    }

    fn fault(&mut self, span: Range<usize>, message: impl Display, remedy: impl Display) {
        // Each fault holds a copy of its line, so a file of nothing but faults needs a bound.
        if self.faults.len() < Limits::default().max_config_faults() {
            let fault = Diagnostic::new(Severity::Error, self.path, message, remedy);
            self.faults.push(fault.at_span(self.text, span));
        }
    }
}
