//! Visits a tree in the order of its source. A visitor may rewrite what it is shown.

use toolbound_syntax::internal::{
    Block, Expr, ExprKind, Function, Name, Pattern, Stmt, StmtKind, SuffixKind, Target,
};

/// Flow declarations and actions are leaves here: [`flow`](super::flow) rewrites them first.
pub(super) trait Visitor: Sized {
    fn statement(&mut self, statement: &mut Stmt) {
        walk_statement(self, statement);
    }

    fn expression(&mut self, expression: &mut Expr) {
        walk_expression(self, expression);
    }

    fn function(&mut self, function: &mut Function) {
        walk_block(self, &function.params, &mut function.body);
    }

    fn enter_scope(&mut self) {}

    /// `name` is in scope from now until the scope is left.
    fn declare(&mut self, _name: &Name) {}

    fn leave_scope(&mut self) {}
}

/// Visits a block as a scope that starts with `names` in it.
pub(super) fn walk_block(visitor: &mut impl Visitor, names: &[Name], block: &mut Block) {
    visitor.enter_scope();
    for name in names {
        visitor.declare(name);
    }
    for statement in block {
        visitor.statement(statement);
    }
    visitor.leave_scope();
}

pub(super) fn walk_statement(visitor: &mut impl Visitor, statement: &mut Stmt) {
    match &mut statement.kind {
        StmtKind::Expr(value)
        | StmtKind::Throw(value)
        | StmtKind::Return(Some(value))
        | StmtKind::Yield(Some(value)) => visitor.expression(value),
        StmtKind::Block(block) => walk_block(visitor, &[], block),
        StmtKind::Let { pattern, value, .. } => {
            visitor.expression(value);
            for name in names_in(pattern) {
                visitor.declare(name);
            }
        }
        StmtKind::Fn(declaration) => {
            visitor.declare(&declaration.name);
            visitor.function(&mut declaration.function);
        }
        StmtKind::If {
            branches,
            otherwise,
        } => {
            for (condition, block) in branches {
                visitor.expression(condition);
                walk_block(visitor, &[], block);
            }
            if let Some(block) = otherwise {
                walk_block(visitor, &[], block);
            }
        }
        StmtKind::While { condition, body } => {
            visitor.expression(condition);
            walk_block(visitor, &[], body);
        }
        StmtKind::For(counted) => {
            visitor.enter_scope();
            if let Some(init) = &mut counted.init {
                visitor.statement(init);
            }
            if let Some(condition) = &mut counted.condition {
                visitor.expression(condition);
            }
            if let Some(step) = &mut counted.step {
                visitor.expression(step);
            }
            walk_block(visitor, &[], &mut counted.body);
            visitor.leave_scope();
        }
        StmtKind::ForIn {
            variable,
            iterable,
            body,
        } => {
            visitor.expression(iterable);
            walk_block(visitor, std::slice::from_ref(variable), body);
        }
        StmtKind::Try(clauses) => {
            walk_block(visitor, &[], &mut clauses.body);
            if let Some((name, block)) = &mut clauses.catch {
                walk_block(visitor, std::slice::from_ref(name), block);
            }
            if let Some(block) = &mut clauses.finally {
                walk_block(visitor, &[], block);
            }
        }
        _ => {}
    }
}

pub(super) fn walk_expression(visitor: &mut impl Visitor, expression: &mut Expr) {
    match &mut expression.kind {
        ExprKind::Interpolation(parts)
        | ExprKind::List(parts)
        | ExprKind::And(parts)
        | ExprKind::Or(parts) => {
            for part in parts {
                visitor.expression(part);
            }
        }
        ExprKind::Map(entries) => {
            for (key, value) in entries {
                visitor.expression(key);
                visitor.expression(value);
            }
        }
        ExprKind::Record(fields) => {
            for (_, value) in fields {
                visitor.expression(value);
            }
        }
        ExprKind::Fn(function) => visitor.function(function),
        ExprKind::Match { subject, arms } => {
            visitor.expression(subject);
            for arm in arms {
                if let Some(pattern) = &mut arm.pattern {
                    visitor.expression(pattern);
                }
                walk_block(visitor, &[], &mut arm.body);
            }
        }
        ExprKind::Unary(_, operand) => visitor.expression(operand),
        ExprKind::Binary { first, rest } => {
            visitor.expression(first);
            for operation in rest {
                visitor.expression(&mut operation.operand);
            }
        }
        ExprKind::Postfix { base, suffixes } => {
            visitor.expression(base);
            for suffix in suffixes {
                match &mut suffix.kind {
                    SuffixKind::Call(arguments) | SuffixKind::Method(_, arguments) => {
                        for argument in arguments {
                            visitor.expression(argument);
                        }
                    }
                    SuffixKind::Index(index) => visitor.expression(index),
                    SuffixKind::Field(_) => {}
                }
            }
        }
        ExprKind::Assign(assign) => {
            match &mut assign.target {
                Target::Name(_) => {}
                Target::Index { container, index } => {
                    visitor.expression(container);
                    visitor.expression(index);
                }
                Target::Field { record, .. } => visitor.expression(record),
            }
            visitor.expression(&mut assign.value);
        }
        _ => {}
    }
}

/// The names that a pattern binds, from left to right.
pub(super) fn names_in(pattern: &Pattern) -> Vec<&Name> {
    match pattern {
        Pattern::Name(name) => vec![name],
        Pattern::List(items) => items.iter().flat_map(names_in).collect(),
        Pattern::Record(fields) => fields
            .iter()
            .flat_map(|(_, field)| names_in(field))
            .collect(),
    }
}
