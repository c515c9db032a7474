//! How to switch off a host's own shell and file tools, which no policy of Toolbound's binds.

pub(in crate::init) const HOW_TO_SWITCH_OFF: &str =
    r#"Then switch off the host's own shell and file tools, which this policy does not bind."#;
