//! Building the JSON Schema of a tool's arguments.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Audience;
use crate::model::{Description, Hints};

/// A flat object. `additionalProperties` is left open for `_limits`; an unknown name is refused
/// when it comes.
#[derive(Default)]
pub(super) struct Schema {
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl Schema {
    pub(super) fn required(self, name: &str, json_type: &str, help: &str) -> Self {
        self.with(name, json!({"type": json_type, "description": help}), true)
    }

    pub(super) fn optional(self, name: &str, json_type: &str, help: &str) -> Self {
        self.with(name, json!({"type": json_type, "description": help}), false)
    }

    pub(super) fn with(mut self, name: &str, schema: Value, is_required: bool) -> Self {
        self.properties.insert(name.to_owned(), schema);
        if is_required {
            self.required.push(name.to_owned());
        }
        self
    }

    /// Adds `_async`, if `audience` has jobs.
    pub(super) fn with_async_for(self, audience: Audience) -> Self {
        let help = "Run as a job, for long work: answers at once with a job_id.";
        match audience {
            Audience::Remote => self.optional("_async", "boolean", help),
            Audience::Local => self,
        }
    }

    /// The description of a tool that takes these arguments, and has no title or hints.
    pub(super) fn describe(self, text: impl Into<String>) -> Description {
        let mut schema = Map::new();
        schema.insert("type".to_owned(), "object".into());
        schema.insert("properties".to_owned(), self.properties.into());
        if !self.required.is_empty() {
            schema.insert("required".to_owned(), self.required.into());
        }
        Description {
            title: None,
            text: text.into(),
            input_schema: Arc::new(schema),
            hints: Hints::default(),
            is_interactive: false,
        }
    }

    /// The same for a tool that changes nothing.
    pub(super) fn describe_read_only(self, text: &str) -> Description {
        let mut description = self.describe(text);
        description.hints.read_only = Some(true);
        description
    }
}
