//! What a caller is told about a tool.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

/// A tool that can be called. It serializes with its hints, as `toolbound tools --json` shows it.
#[derive(Debug, Clone, Serialize)]
pub struct Tool {
    name: String,
    #[serde(flatten)]
    description: Arc<Description>,
}

/// All that is said of a tool besides its name.
#[derive(Debug, Serialize)]
pub(crate) struct Description {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) title: Option<String>,
    #[serde(rename = "description")]
    pub(crate) text: String,
    pub(crate) input_schema: Arc<Map<String, Value>>,
    #[serde(flatten)]
    pub(crate) hints: Hints,
    #[serde(skip)]
    pub(crate) is_interactive: bool,
}

impl Tool {
    pub(crate) fn new(name: &str, description: Description) -> Self {
        Self {
            name: name.to_owned(),
            description: Arc::new(description),
        }
    }

    pub(crate) fn is_interactive(&self) -> bool {
        self.description.is_interactive
    }

    /// What [`Call::tool`](crate::Call::tool) takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A name for people, if the operator gave one.
    pub fn title(&self) -> Option<&str> {
        self.description.title.as_deref()
    }

    /// The operator's description, or one made from the tool's row.
    pub fn description(&self) -> &str {
        &self.description.text
    }

    /// The JSON Schema of its arguments: a flat object, valid in draft-07 and 2020-12.
    pub fn input_schema(&self) -> &impl Serialize {
        &*self.description.input_schema
    }
}

/// What the operator says of a tool's effects.
pub fn hints(tool: &Tool) -> Hints {
    tool.description.hints
}

/// The tool's JSON Schema, without a copy.
pub fn shared_schema(tool: &Tool) -> Arc<Map<String, Value>> {
    Arc::clone(&tool.description.input_schema)
}

/// What the operator says of a tool's effects. Hosts use these to decide when to ask their user.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Hints {
    /// It changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    /// It may delete or overwrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    /// A second call with the same arguments changes nothing more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// It reaches beyond this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
}
