//! Workflows and goals, and the checks that the names in them refer to something.

use std::collections::{HashMap, HashSet};

use super::{Parsed, Parser, shown};
use crate::SyntaxError;
use crate::ast::{
    Action, Each, ExprKind, Fields, Flow, Name, Predicate, Pursuit, State, Step, StmtKind,
};
use crate::token::Kind;

const STEP_OPTIONS: &[&str] = &[
    "retries",
    "retry_delay_ms",
    "timeout_ms",
    "allow_failure",
    "on",
    "returns",
    "cache",
    "cache_key",
    "worker",
    "worker_timeout_ms",
];
const STATE_OPTIONS: &[&str] = &["merge", "durable", "barrier"];
const BUDGET_OPTIONS: &[&str] = &["max_iterations", "deadline_ms", "limits"];

type Labels = HashSet<Box<str>>;

/// What the parser remembers about flows.
#[derive(Default)]
pub(super) struct Context {
    /// The checkpoints seen so far in the flow being parsed, if there is one.
    recording: Option<Labels>,
    /// The checkpoints of each finished flow.
    recorded: HashMap<Box<str>, Labels>,
    /// Each `goal ... over`. Its workflow may be declared further down.
    pursuits: Vec<GoalReferences>,
}

/// A goal, and the checkpoints of a workflow that it names.
struct GoalReferences {
    goal: Name,
    workflow: Name,
    labels: Vec<Name>,
}

impl Context {
    pub(super) fn is_in_step(&self) -> bool {
        self.recording.is_some()
    }

    pub(super) fn check_pursuits(&self) -> Parsed<()> {
        for GoalReferences {
            goal,
            workflow,
            labels,
        } in &self.pursuits
        {
            if let Some(recorded) = self.recorded.get(&workflow.text) {
                check_labels(("goal", goal), labels, workflow, recorded)?;
            }
        }
        Ok(())
    }
}

impl Parser<'_> {
    pub(super) fn flow(&mut self) -> Parsed<StmtKind> {
        let keyword = self.advance().text;
        let name = self.name()?;
        if keyword == "goal" && self.eat("over") {
            return self.pursuit(name);
        }
        let params = if self.at("(") {
            self.params()?
        } else {
            Vec::new()
        };
        let mut flow = Box::new(Flow {
            is_goal: keyword == "goal",
            name,
            params,
            states: Vec::new(),
            steps: Vec::new(),
        });
        let outer = self.flows.recording.replace(Labels::new());
        self.nested(|parser| parser.braced(|parser| parser.flow_body(keyword, &mut flow)))?;
        let labels = std::mem::replace(&mut self.flows.recording, outer).unwrap_or_default();
        check_flow(keyword, &flow, &labels)?;
        self.flows
            .recorded
            .entry(flow.name.text.clone())
            .or_default()
            .extend(labels);
        Ok(StmtKind::Flow(flow))
    }

    fn flow_body(&mut self, keyword: &str, flow: &mut Flow) -> Parsed<()> {
        while !self.at("}") {
            if self.eat("state") {
                let name = self.name()?;
                self.expect("=")?;
                let value = self.expression()?;
                let options = self.with_options(keyword, "state", STATE_OPTIONS)?;
                flow.states.push(State {
                    name,
                    value,
                    options,
                });
            } else if self.eat("step") {
                let mut step = self.step_header(keyword)?;
                step.body = self.block()?;
                flow.steps.push(step);
            } else if !self.eat(";") {
                let message = format!("{keyword} body must contain state declarations or steps");
                return Err(
                    self.error_with_hint(message, "write `state n = 0i` or `step name { ... }`")
                );
            }
        }
        Ok(())
    }

    fn step_header(&mut self, keyword: &str) -> Parsed<Step> {
        let name = self.name()?;
        let compensates = self.optional("compensates", Self::name)?;
        let mut each = None;
        if self.eat("each") {
            let variable = self.name()?;
            self.expect("in")?;
            each = Some(Each {
                variable,
                producer: self.name()?,
            });
        }
        let mut after = Vec::new();
        while self.eat(if after.is_empty() { "after" } else { "," }) {
            after.push(self.name()?);
        }
        let when = self.optional("when", Self::predicate)?;
        let options = self.with_options(keyword, "step", STEP_OPTIONS)?;
        Ok(Step {
            name,
            compensates,
            each,
            after,
            when,
            options,
            body: Vec::new(),
        })
    }

    fn with_options(&mut self, keyword: &str, owner: &str, known: &[&str]) -> Parsed<Fields> {
        if !self.eat("with") {
            return Ok(Vec::new());
        }
        self.options(&format!("{keyword} {owner}"), known)
    }

    fn options(&mut self, owner: &str, known: &[&str]) -> Parsed<Fields> {
        let options = self.fields()?;
        if let Some((name, _)) = options
            .iter()
            .find(|(name, _)| !known.contains(&&*name.text))
        {
            let message = format!("Unsupported {owner} option: {}", shown(&name.text));
            let hint = format!("the options are {}", known.join(", "));
            return Err(SyntaxError::new(name.span, message).with_hint(&*hint));
        }
        Ok(options)
    }

    fn pursuit(&mut self, name: Name) -> Parsed<StmtKind> {
        const HINT: &str = "write `until reached(\"label\")` and `budget { max_iterations: 5i }`";
        let workflow = self.name()?;
        let mut until = None;
        let mut budget = Vec::new();
        let mut retry_from = None;
        self.braced(|parser| {
            while !parser.at("}") {
                if parser.eat("until") {
                    until = Some(parser.predicate()?);
                } else if parser.eat("budget") {
                    budget = parser.options("budget", BUDGET_OPTIONS)?;
                } else if parser.eat("retry") {
                    parser.expect("from")?;
                    retry_from = Some(parser.label()?);
                } else if !parser.eat(";") {
                    let message = format!("Unsupported goal clause: {}", shown(parser.peek().text));
                    return Err(parser.error_with_hint(message, HINT));
                }
            }
            Ok(())
        })?;
        let lacks = |clause| {
            let message = format!("goal '{}' has no `{clause}`", shown(&name.text));
            SyntaxError::new(name.span, message).with_hint(HINT)
        };
        let until = until.ok_or_else(|| lacks("until"))?;
        if budget.is_empty() {
            return Err(lacks("budget"));
        }
        let mut labels = Vec::from_iter(retry_from.clone());
        collect_labels(&until, &mut labels);
        self.flows.pursuits.push(GoalReferences {
            goal: name.clone(),
            workflow: workflow.clone(),
            labels,
        });
        Ok(StmtKind::Pursuit(Box::new(Pursuit {
            name,
            workflow,
            until,
            budget,
            retry_from,
        })))
    }

    fn predicate(&mut self) -> Parsed<Predicate> {
        self.joined("||", Predicate::Any, |parser| {
            parser.joined("&&", Predicate::All, |parser| {
                parser.nested(Self::simple_predicate)
            })
        })
    }

    fn joined(
        &mut self,
        operator: &str,
        join: fn(Vec<Predicate>) -> Predicate,
        operand: fn(&mut Self) -> Parsed<Predicate>,
    ) -> Parsed<Predicate> {
        let first = operand(self)?;
        if !self.at(operator) {
            return Ok(first);
        }
        let mut operands = vec![first];
        while self.eat(operator) {
            operands.push(operand(self)?);
        }
        Ok(join(operands))
    }

    fn simple_predicate(&mut self) -> Parsed<Predicate> {
        if self.eat("!") {
            Ok(Predicate::Not(Box::new(
                self.nested(Self::simple_predicate)?,
            )))
        } else if self.eat("reached") {
            self.parenthesized(Self::label).map(Predicate::Reached)
        } else if self.at("(") {
            self.parenthesized(Self::predicate)
        } else {
            Err(self.error_with_hint(
                "`when` and `until` support reached(\"label\"), &&, ||, ! and parentheses",
                "to branch on a value, write `if (n < 80i) { checkpoint \"low\" }` in an earlier step",
            ))
        }
    }

    pub(super) fn checkpoint(&mut self) -> Parsed<StmtKind> {
        self.advance();
        if self.peek().kind != Kind::Str {
            let hint = "write `checkpoint \"label\"`, with no value inserted";
            return Err(self.error_with_hint("checkpoint label must be a string", hint));
        }
        let label = self.label()?;
        if let Some(labels) = &mut self.flows.recording {
            labels.insert(label.text.clone());
        }
        Ok(StmtKind::Checkpoint(label))
    }

    pub(super) fn action(&mut self) -> Parsed<ExprKind> {
        if !self.flows.is_in_step() {
            let message = "action expressions are only valid inside steps";
            return Err(self.error_with_hint(message, "elsewhere, write `tool_call(name, args)`"));
        }
        self.advance();
        let kind = self.name()?;
        let with_fields = |parser: &mut Self, action: fn(Name, Fields) -> Action| {
            let target = parser.label()?;
            parser.expect("with")?;
            Ok(action(target, parser.fields()?))
        };
        let action = match &*kind.text {
            "tool" => with_fields(self, Action::Tool)?,
            "agent" => with_fields(self, Action::Agent)?,
            "emit" => with_fields(self, Action::Emit)?,
            "memory_put" => Action::MemoryPut(self.label()?, self.expression()?),
            "memory_get" => Action::MemoryGet(self.label()?),
            other => {
                let message = format!("Unsupported action kind: {}", shown(other));
                let hint = "write `action tool \"name\" with { key: value }`";
                return Err(SyntaxError::new(kind.span, message).with_hint(hint));
            }
        };
        Ok(ExprKind::Action(Box::new(action)))
    }
}

fn check_flow(keyword: &str, flow: &Flow, recorded: &Labels) -> Parsed<()> {
    let fault = |name: &Name, cause: &str| {
        Err(SyntaxError::new(
            name.span,
            format!("{cause}: {}", shown(&name.text)),
        ))
    };
    if flow.steps.is_empty() {
        let message = format!("{keyword} must contain at least one step");
        return Err(SyntaxError::new(flow.name.span, message));
    }
    let mut steps = HashSet::new();
    if let Some(step) = flow
        .steps
        .iter()
        .find(|step| !steps.insert(&step.name.text))
    {
        return fault(&step.name, &format!("Duplicate step name in {keyword}"));
    }
    let mut taken = steps.clone();
    taken.extend(flow.states.iter().map(|state| &state.name.text));
    if let Some(param) = flow.params.iter().find(|param| !taken.insert(&param.text)) {
        return fault(
            param,
            "A step, a state cell or another parameter has this parameter's name",
        );
    }
    for step in &flow.steps {
        let producer = step.each.as_ref().map(|each| &each.producer);
        let mut needs = step.after.iter().chain(&step.compensates).chain(producer);
        if let Some(unknown) = needs.find(|name| !steps.contains(&name.text)) {
            return fault(unknown, &format!("Unknown {keyword} dependency"));
        }
        if let Some(guard) = &step.when {
            let mut labels = Vec::new();
            collect_labels(guard, &mut labels);
            check_labels(("step", &step.name), &labels, &flow.name, recorded)?;
        }
    }
    Ok(())
}

fn collect_labels(predicate: &Predicate, labels: &mut Vec<Name>) {
    match predicate {
        Predicate::Reached(label) => labels.push(label.clone()),
        Predicate::Not(inner) => collect_labels(inner, labels),
        Predicate::All(operands) | Predicate::Any(operands) => {
            for operand in operands {
                collect_labels(operand, labels);
            }
        }
    }
}

fn check_labels(
    (kind, waiter): (&str, &Name),
    labels: &[Name],
    flow: &Name,
    recorded: &Labels,
) -> Parsed<()> {
    let Some(label) = labels.iter().find(|label| !recorded.contains(&label.text)) else {
        return Ok(());
    };
    let [waiter, text, flow] = [waiter, label, flow].map(|name| shown(&name.text));
    let message =
        format!("{kind} '{waiter}' waits on checkpoint \"{text}\", which '{flow}' never records");
    let hint = format!("add `checkpoint \"{text}\"` to a step, or correct the label");
    Err(SyntaxError::new(label.span, message).with_hint(&*hint))
}
