//! The `std:` modules that only compute, and the texts that teach them.

mod additions;
mod bounds;
mod corrections;
mod data;
mod manual;
mod names;
mod reference;
mod regex;
mod time;

use std::cell::RefCell;
use std::time::Instant;

use toolbound_vm::{CallId, Data, Host, Script, ToolReply};

use crate::{run, transcript};

/// Each line is an expression, ` => `, and what it prints as within a list. An error that is
/// returned shows as its message, and one that is thrown as its kind and message.
#[track_caller]
fn check(modules: &[&str], cases: &str) {
    let import = |name| format!("import \"std:{name}\" as {name}\n");
    let imports: String = modules.iter().map(import).collect();
    for case in cases.trim().lines() {
        let (expression, expected) = case.split_once(" => ").expect("a case has a result");
        let printed = run(&format!("{imports}print([{expression}])"));
        let inner = printed
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        assert_eq!(inner.unwrap_or(&printed), expected.trim(), "{expression}");
    }
}

/// The tools of the manual: `search` prints `text`, and `seq` counts.
struct Tools<'t> {
    text: &'t str,
    replies: RefCell<Vec<(CallId, ToolReply)>>,
}

impl Host for Tools<'_> {
    fn start_tool(&self, call: CallId, name: &str, arguments: Data) {
        let arguments = serde_json::to_value(arguments).expect("data is JSON");
        let printed = |text: String| ToolReply::new(true, "exited").output(text.into(), Vec::new());
        let reply = match (name, arguments["last"].as_u64()) {
            ("search", _) if arguments["pattern"].is_string() => printed(self.text.to_owned()),
            ("seq", Some(last)) => {
                printed((1..=last).map(|number| format!("{number}\n")).collect())
            }
            _ => ToolReply::new(false, "refused").error("not_found", name),
        };
        self.replies.borrow_mut().push((call, reply));
    }

    fn wait(&self, _until: Option<Instant>) -> Option<(CallId, ToolReply)> {
        self.replies.borrow_mut().pop()
    }
}

/// The transcript and the steps of a script whose `search` finds `text`.
pub(crate) fn run_on(text: &str, source: &str) -> (String, u64) {
    let tools = Tools {
        text,
        replies: RefCell::default(),
    };
    let outcome = Script::new(source).host(&tools).run();
    (transcript(&outcome), outcome.steps())
}
