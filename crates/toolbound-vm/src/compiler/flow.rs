//! Rewrites workflows and goals as ordinary statements, before anything else reads the tree.
//!
//! A declaration becomes a `let` of a map, and each step a closure in it. The engine in
//! `library/flow` runs that map. Checks that need the dependency graph are left to the engine,
//! where their work is paid for.

mod build;
mod step;

use std::collections::HashMap;
use std::mem;

use toolbound_syntax::internal::{
    Block, Expr, ExprKind, Fields, Flow, Name, Pattern, Predicate, Pursuit, Span, State, Step,
    Stmt, StmtKind,
};

use self::build::At;
use self::step::{Cells, Rewriter};
use super::walk::{Visitor, walk_block, walk_statement};
use crate::library::STEP_GUARD;
use crate::unwind::CatchableError;

type Result<T> = std::result::Result<T, (Span, CatchableError)>;

/// Called once for each module. The compiler refuses any flow node that this leaves in the tree.
pub(super) fn lower(statements: &mut Block) -> Result<()> {
    let mut lowering = Lowering::default();
    walk_block(&mut lowering, &[], statements);
    match lowering.fault.take() {
        Some(fault) => Err(fault),
        None => lowering.check_pursuits(),
    }
}

fn refuse<T>(span: Span, message: String, hint: impl Into<String>) -> Result<T> {
    Err((
        span,
        CatchableError::new("syntax", message).hint(hint.into()),
    ))
}

#[derive(Default)]
struct Lowering {
    /// For each flow, whether it has a checkpoint outside every `when`, branch and loop.
    always_checkpoints: HashMap<Box<str>, bool>,
    /// Each `goal ... over`, and its workflow, which may be declared further down.
    pursuits: Vec<(Name, Name)>,
    fault: Option<(Span, CatchableError)>,
}

impl Visitor for Lowering {
    fn statement(&mut self, statement: &mut Stmt) {
        let (name, value) = match mem::replace(&mut statement.kind, StmtKind::Block(Vec::new())) {
            StmtKind::Flow(flow) => (flow.name.clone(), self.flow(*flow)),
            StmtKind::Pursuit(pursuit) => (pursuit.name.clone(), Ok(self.pursuit(*pursuit))),
            other => {
                statement.kind = other;
                return walk_statement(self, statement);
            }
        };
        match value {
            Ok(value) => {
                statement.kind = StmtKind::Let {
                    pattern: Pattern::Name(name),
                    value,
                    exported: false,
                };
            }
            Err(fault) => {
                self.fault.get_or_insert(fault);
            }
        }
    }
}

impl Lowering {
    fn flow(&mut self, flow: Flow) -> Result<Expr> {
        let Flow {
            is_goal,
            name,
            params,
            states,
            steps,
        } = flow;
        let at = At(name.span);
        let unguarded = steps.iter().filter(|step| step.when.is_none());
        let mut statements = unguarded.flat_map(|step| &step.body);
        *self
            .always_checkpoints
            .entry(name.text.clone())
            .or_default() |=
            statements.any(|statement| matches!(statement.kind, StmtKind::Checkpoint(_)));

        let mut cells = Cells::new(&params);
        let state_entries = self.states(at, states, &mut cells)?;
        let steps: Result<Vec<Expr>> = steps
            .into_iter()
            .map(|step| self.step(&name.text, step, &cells))
            .collect();
        let (tag, kind) = if is_goal {
            ("__goal__", "goal")
        } else {
            ("__workflow__", "workflow")
        };
        let mut entries = vec![
            (tag, at.text(kind)),
            ("name", at.text(&name.text)),
            ("execution_kind", at.text(kind)),
            ("steps", at.list(steps?)),
        ];
        if !params.is_empty() {
            entries.push(("params", at.texts(params.iter().map(|param| &*param.text))));
        }
        entries.extend(state_entries);
        Ok(at.map(entries))
    }

    /// A cell's first value can use the cells above it.
    fn states(
        &mut self,
        at: At,
        states: Vec<State>,
        cells: &mut Cells,
    ) -> Result<Vec<(&'static str, Expr)>> {
        if states.is_empty() {
            return Ok(Vec::new());
        }
        let keys = at.texts(states.iter().map(|state| &*state.name.text));
        let mut rewriter = Rewriter::new(at, Vec::new());
        let mut body = Vec::new();
        let mut policies = Vec::new();
        for State {
            name,
            mut value,
            options,
        } in states
        {
            self.expression(&mut value);
            body.push(rewriter.first_value(&name, value, cells)?);
            cells.declare(&name, &options)?;
            if !options.is_empty() {
                policies.push((name, self.options(at, options)));
            }
        }
        Ok(vec![
            ("state_init", rewriter.into_closure(None, body)),
            ("state_keys", keys),
            ("state_policies", at.fields(policies)),
        ])
    }

    fn step(&mut self, flow: &str, step: Step, cells: &Cells) -> Result<Expr> {
        let Step {
            name,
            compensates,
            each,
            after,
            when,
            options,
            mut body,
        } = step;
        let at = At(name.span);
        let clauses = [
            ("after", !after.is_empty()),
            ("each", each.is_some()),
            ("when", when.is_some()),
        ];
        if let Some((clause, _)) = clauses
            .iter()
            .find(|(_, is_given)| *is_given && compensates.is_some())
        {
            let message = format!(
                "compensation handler '{}' cannot declare `{clause}`",
                name.text
            );
            return refuse(
                name.span,
                message,
                "it runs only to undo its step, once the run has failed",
            );
        }
        let producer = each.iter().map(|each| &each.producer);
        let needs = || {
            producer
                .clone()
                .chain(&compensates)
                .chain(&after)
                .map(|need| &*need.text)
        };
        let inputs = needs().chain(each.iter().map(|each| &*each.variable.text));

        walk_block(self, &[], &mut body);
        let mut rewriter = Rewriter::new(at, inputs.map(Box::from).collect());
        rewriter.body(&mut body, cells)?;
        let accesses = rewriter.accesses();
        let guard = at.call_function(STEP_GUARD, vec![at.text(&format!("{flow}.{}", name.text))]);
        let mut entries = vec![
            ("name", at.text(&name.text)),
            ("deps", at.texts(needs())),
            ("fn", rewriter.into_closure(Some(guard), body)),
            ("options", self.options(at, options)),
        ];
        if let Some(each) = each {
            let parts = vec![
                ("var", at.text(&each.variable.text)),
                ("source", at.text(&each.producer.text)),
            ];
            entries.push(("each", at.map(parts)));
        }
        if let Some(when) = when {
            entries.push(("when", predicate(at, when)));
        }
        if let Some(undone) = compensates {
            entries.push(("compensates", at.text(&undone.text)));
        }
        entries.extend(accesses);
        Ok(at.map(entries))
    }

    fn pursuit(&mut self, pursuit: Pursuit) -> Expr {
        let Pursuit {
            name,
            workflow,
            until,
            budget,
            retry_from,
        } = pursuit;
        let at = At(name.span);
        let look_up = StmtKind::Return(Some(At(workflow.span).variable(&workflow.text)));
        let mut entries = vec![
            ("__goal_pursuit__", at.text("goal_pursuit")),
            ("name", at.text(&name.text)),
            ("execution_kind", at.text("goal")),
            ("workflow", at.text(&workflow.text)),
            ("until", predicate(at, until)),
            ("budget", self.options(at, budget)),
            (
                "find_workflow",
                at.closure(Vec::new(), vec![at.statement(look_up)]),
            ),
        ];
        if let Some(label) = retry_from {
            entries.push(("retry_from", at.text(&label.text)));
        }
        self.pursuits.push((name, workflow));
        at.map(entries)
    }

    fn options(&mut self, at: At, mut options: Fields) -> Expr {
        for (_, value) in &mut options {
            self.expression(value);
        }
        at.fields(options)
    }

    fn check_pursuits(&self) -> Result<()> {
        for (goal, workflow) in &self.pursuits {
            let goal = &goal.text;
            let name = &workflow.text;
            let (message, hint) = match self.always_checkpoints.get(name) {
                Some(true) => continue,
                Some(false) => (
                    format!(
                        "goal '{goal}' cannot iterate: every checkpoint in '{name}' is conditional"
                    ),
                    "each pass resumes from a checkpoint, so put one directly in the body of a step",
                ),
                None => (
                    format!("goal '{goal}' pursues '{name}', which is not declared in this file"),
                    "declare the goal and its workflow in one file",
                ),
            };
            return refuse(workflow.span, message, hint);
        }
        Ok(())
    }
}

fn predicate(at: At, tree: Predicate) -> Expr {
    let all_of = |operands: Vec<Predicate>| {
        at.list(
            operands
                .into_iter()
                .map(|operand| predicate(at, operand))
                .collect(),
        )
    };
    let (op, argument) = match tree {
        Predicate::Reached(label) => (
            "reached",
            ("label", at.expression(ExprKind::Str(label.text))),
        ),
        Predicate::Not(operand) => ("not", ("operand", predicate(at, *operand))),
        Predicate::All(operands) => ("and", ("operands", all_of(operands))),
        Predicate::Any(operands) => ("or", ("operands", all_of(operands))),
    };
    at.map(vec![("op", at.text(op)), argument])
}
