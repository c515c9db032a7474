//! What must be known about a piece of source before code is made for it.

use std::collections::{HashMap, HashSet};

use toolbound_syntax::internal::{
    Block, Expr, ExprKind, Function, Name, Span, Stmt, StmtKind, SuffixKind, Target,
};

use super::walk::{Visitor, walk_block, walk_expression, walk_statement};

/// How a function uses its variables, and what it costs. Variables of one name count as one.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) assigned: HashSet<Box<str>>,
    /// Names that nested functions use without declaring them.
    pub(super) captured: HashSet<Box<str>>,
    /// Steps for a call. This is the definition of a step for bytecode, so it reads only the
    /// source.
    pub(super) cost: u32,
    /// Steps for a pass of the loop that starts at each place.
    pub(super) loop_costs: HashMap<Span, u32>,
    pub(super) calls_main: bool,
    /// Nodes looked at, those of nested functions included.
    pub(super) nodes: usize,
}

impl Usage {
    pub(super) fn of_body(body: &mut Block) -> Self {
        let mut scan = Scan::default();
        scan.usage.cost = 1;
        walk_block(&mut scan, &[], body);
        scan.usage
    }

    pub(super) fn of_expression(expression: &mut Expr) -> Self {
        let mut scan = Scan::default();
        scan.expression(expression);
        scan.usage
    }
}

#[derive(Default)]
struct Scan {
    usage: Usage,
    nested_functions: usize,
    /// How often each name is declared in the open scopes of nested functions.
    hidden: HashMap<Box<str>, usize>,
    scopes: Vec<Vec<Box<str>>>,
}

impl Scan {
    fn count(&mut self, operations: usize) {
        self.usage.nodes += 1;
        if self.nested_functions == 0 {
            self.usage.cost = self.usage.cost.saturating_add(operations as u32);
        }
    }

    fn mention(&mut self, name: &str, assigns: bool) {
        // Looking first saves an allocation for a name that is already there.
        let note = |names: &mut HashSet<Box<str>>| {
            if !names.contains(name) {
                names.insert(name.into());
            }
        };
        if self.nested_functions > 0 {
            if self.hidden.get(name).is_some_and(|&count| count > 0) {
                return;
            }
            note(&mut self.usage.captured);
        }
        if assigns {
            note(&mut self.usage.assigned);
        }
    }
}

impl Visitor for Scan {
    fn statement(&mut self, statement: &mut Stmt) {
        let before = self.usage.cost;
        self.count(1);
        walk_statement(self, statement);
        let is_loop = matches!(
            statement.kind,
            StmtKind::While { .. } | StmtKind::For(_) | StmtKind::ForIn { .. }
        );
        if is_loop && self.nested_functions == 0 {
            let cost = self.usage.loop_costs.entry(statement.span).or_default();
            *cost = (*cost).max(self.usage.cost - before);
        }
    }

    fn expression(&mut self, expression: &mut Expr) {
        let operations = match &expression.kind {
            ExprKind::Name(name) => {
                self.mention(name, false);
                0
            }
            ExprKind::Assign(assign) => {
                if let Target::Name(name) = &assign.target {
                    self.mention(&name.text, true);
                }
                usize::from(assign.op.is_some())
            }
            ExprKind::Postfix { base, suffixes } => {
                let is_main = matches!(&base.kind, ExprKind::Name(name) if &**name == "main");
                let is_call = suffixes
                    .first()
                    .is_some_and(|suffix| matches!(suffix.kind, SuffixKind::Call(_)));
                self.usage.calls_main |= is_main && is_call && self.nested_functions == 0;
                suffixes.len()
            }
            ExprKind::Interpolation(parts)
            | ExprKind::List(parts)
            | ExprKind::And(parts)
            | ExprKind::Or(parts) => parts.len(),
            ExprKind::Map(entries) => entries.len(),
            ExprKind::Record(fields) => fields.len(),
            ExprKind::Match { arms, .. } => arms.len(),
            ExprKind::Binary { rest, .. } => rest.len(),
            ExprKind::Fn(_) | ExprKind::Unary(..) => 1,
            _ => 0,
        };
        self.count(operations);
        walk_expression(self, expression);
    }

    fn function(&mut self, function: &mut Function) {
        self.nested_functions += 1;
        walk_block(self, &function.params, &mut function.body);
        self.nested_functions -= 1;
    }

    fn enter_scope(&mut self) {
        self.scopes.push(Vec::new());
    }

    fn declare(&mut self, name: &Name) {
        if self.nested_functions > 0
            && let Some(scope) = self.scopes.last_mut()
        {
            scope.push(name.text.clone());
            *self.hidden.entry(name.text.clone()).or_default() += 1;
        }
    }

    fn leave_scope(&mut self) {
        for name in self.scopes.pop().into_iter().flatten() {
            self.hidden.entry(name).and_modify(|count| *count -= 1);
        }
    }
}

/// What a statement's own expressions do, leaving aside the blocks and functions within it.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) assigned: Vec<Name>,
    /// A variable may change between being read as an operand and being used.
    pub(super) assigns_midway: bool,
    /// The expressions contain a block or a function.
    pub(super) holds_code: bool,
}

impl Effects {
    pub(super) fn of_statement(statement: &mut Stmt) -> Self {
        let mut effects = Self::default();
        match &mut statement.kind {
            StmtKind::Expr(expression) => return Self::of_expression(expression),
            // Its parts are in a scope of their own.
            StmtKind::For(_) => {}
            _ => walk_statement(&mut effects, statement),
        }
        effects
    }

    pub(super) fn of_expression(expression: &mut Expr) -> Self {
        let mut effects = Self::default();
        // The outermost assignment happens last, so it is not midway.
        effects.note_assignment(expression);
        effects.holds_code = matches!(expression.kind, ExprKind::Match { .. });
        effects.assigns_midway = effects.holds_code;
        walk_expression(&mut effects, expression);
        effects
    }

    fn note_assignment(&mut self, expression: &Expr) -> bool {
        let ExprKind::Assign(assign) = &expression.kind else {
            return false;
        };
        let Target::Name(name) = &assign.target else {
            return false;
        };
        // `x += 1` reads `x` first, so it cannot declare it.
        if assign.op.is_none() {
            self.assigned.push(name.clone());
        }
        true
    }
}

impl Visitor for Effects {
    fn statement(&mut self, _: &mut Stmt) {}

    fn function(&mut self, _: &mut Function) {
        self.holds_code = true;
    }

    fn expression(&mut self, expression: &mut Expr) {
        let is_match = matches!(expression.kind, ExprKind::Match { .. });
        self.holds_code |= is_match;
        self.assigns_midway |= self.note_assignment(expression) || is_match;
        walk_expression(self, expression);
    }
}
