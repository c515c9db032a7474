//! Turns a step's body into a closure over its frame.
//!
//! State cells, checkpoints and actions become calls of the frame's methods, which are in
//! `library/flow/frame.nd`. No script can spell the frame's name, so none can shadow it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;

use toolbound_syntax::internal::{
    Action, Assign, BinaryOp, Block, Expr, ExprKind, Fields, Name, Operation, Pattern, Span, Stmt,
    StmtKind, Suffix, SuffixKind, Target,
};

use super::build::At;
use super::{Result, refuse};
use crate::compiler::walk::{Visitor, walk_block, walk_expression, walk_statement};
use crate::unwind::CatchableError;

/// The merges under which `+=` contributes to a cell.
const FOLDS: [&str; 3] = ["sum", "append", "union"];

/// The names that a flow gives all of its steps.
pub(super) struct Cells {
    params: HashSet<Box<str>>,
    /// Each cell, and its merge if that is a fold.
    folds: HashMap<Box<str>, Option<&'static str>>,
}

impl Cells {
    pub(super) fn new(params: &[Name]) -> Self {
        Self {
            params: params.iter().map(|param| param.text.clone()).collect(),
            folds: HashMap::new(),
        }
    }

    pub(super) fn declare(&mut self, name: &Name, options: &Fields) -> Result<()> {
        let fold = match options.iter().rfind(|(option, _)| &*option.text == "merge") {
            None => None,
            Some((
                _,
                Expr {
                    kind: ExprKind::Str(merge),
                    ..
                },
            )) => FOLDS.into_iter().find(|fold| **fold == **merge),
            Some((_, other)) => {
                let message = format!("state '{}' merge: must be a literal policy name", name.text);
                return refuse(other.span, message, "write it out, as in `merge: \"sum\"`");
            }
        };
        self.folds.insert(name.text.clone(), fold);
        Ok(())
    }
}

/// Builds one closure, and learns what that uses.
pub(super) struct Rewriter {
    at: At,
    /// Differs from step to step, since a step may declare a flow whose steps use both frames.
    frame: String,
    /// Results of other steps, and the item of `each`. They hide cells of the same name.
    inputs: HashSet<Box<str>>,
    used_inputs: BTreeSet<Box<str>>,
    reads: BTreeSet<Box<str>>,
    writes: BTreeSet<Box<str>>,
}

impl Rewriter {
    pub(super) fn new(at: At, inputs: Vec<Box<str>>) -> Self {
        Self {
            at,
            frame: format!("<frame {}:{}>", at.0.line, at.0.column),
            inputs: HashSet::from_iter(inputs),
            used_inputs: BTreeSet::new(),
            reads: BTreeSet::new(),
            writes: BTreeSet::new(),
        }
    }

    /// An action that ends a step is its result.
    pub(super) fn body(&mut self, body: &mut Block, cells: &Cells) -> Result<()> {
        if let Some(last) = body.last_mut()
            && let StmtKind::Expr(
                action @ Expr {
                    kind: ExprKind::Action(_),
                    ..
                },
            ) = &mut last.kind
        {
            last.kind = StmtKind::Return(Some(take(action)));
        }
        self.walk(cells, |walk| walk_block(walk, &[], body))
    }

    /// The statement that fills a cell when a run starts.
    pub(super) fn first_value(
        &mut self,
        cell: &Name,
        mut value: Expr,
        cells: &Cells,
    ) -> Result<Stmt> {
        self.walk(cells, |walk| walk.expression(&mut value))?;
        let at = At(cell.span);
        Ok(at.statement(StmtKind::Expr(at.call(
            &self.frame,
            "fill",
            vec![at.text(&cell.text), value],
        ))))
    }

    /// The entries of a step's map that name the cells which its text reads and writes.
    pub(super) fn accesses(&self) -> Vec<(&'static str, Expr)> {
        let accesses = [("reads", &self.reads), ("writes", &self.writes)].into_iter();
        let listed = accesses.filter(|(_, cells)| !cells.is_empty());
        listed
            .map(|(key, cells)| (key, self.at.texts(cells.iter().map(|cell| &**cell))))
            .collect()
    }

    /// Only the inputs that are used get a variable, so a step can wait for any number of others.
    /// A `guard` is evaluated before anything else.
    pub(super) fn into_closure(self, guard: Option<Expr>, body: Block) -> Expr {
        let at = self.at;
        let bindings = self.used_inputs.iter().map(|input| {
            let value = at.call(&self.frame, "input", vec![at.text(input)]);
            at.statement(StmtKind::Let {
                pattern: Pattern::Name(at.name(input)),
                value,
                exported: false,
            })
        });
        let mut statements = Vec::new();
        if let Some(guard) = guard {
            statements.push(at.statement(StmtKind::Expr(guard)));
        }
        statements.extend(bindings.chain(body));
        at.closure(vec![at.name(&self.frame)], statements)
    }

    fn walk(&mut self, cells: &Cells, visit: impl FnOnce(&mut Walk)) -> Result<()> {
        let mut walk = Walk {
            closure: self,
            cells,
            locals: HashMap::new(),
            scopes: Vec::new(),
            fault: None,
        };
        visit(&mut walk);
        match walk.fault {
            Some(fault) => Err(fault),
            None => Ok(()),
        }
    }
}

struct Walk<'a> {
    closure: &'a mut Rewriter,
    cells: &'a Cells,
    /// How often each name is declared in the open scopes.
    locals: HashMap<Box<str>, usize>,
    scopes: Vec<Vec<Box<str>>>,
    fault: Option<(Span, CatchableError)>,
}

impl Visitor for Walk<'_> {
    fn statement(&mut self, statement: &mut Stmt) {
        let StmtKind::Checkpoint(label) = &statement.kind else {
            return walk_statement(self, statement);
        };
        statement.kind = StmtKind::Expr(self.call_on("checkpoint", label, None));
    }

    fn expression(&mut self, expression: &mut Expr) {
        let at = At(expression.span);
        let replacement = match &mut expression.kind {
            ExprKind::Name(name) => self.read(&at.name(name), Vec::new()),
            ExprKind::Postfix { base, suffixes } => match &base.kind {
                ExprKind::Name(name) if self.is_cell(name) => {
                    for suffix in suffixes.iter_mut() {
                        self.suffix(suffix);
                    }
                    self.read(&at.name(name), mem::take(suffixes))
                }
                _ => return walk_expression(self, expression),
            },
            ExprKind::Assign(assign) => self.assignment(assign).unwrap_or_else(|fault| {
                self.fault.get_or_insert(fault);
                None
            }),
            ExprKind::Action(action) => Some(self.action(action)),
            _ => return walk_expression(self, expression),
        };
        if let Some(replacement) = replacement {
            *expression = replacement;
        }
    }

    fn enter_scope(&mut self) {
        self.scopes.push(Vec::new());
    }

    fn declare(&mut self, name: &Name) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.push(name.text.clone());
            *self.locals.entry(name.text.clone()).or_default() += 1;
        }
    }

    fn leave_scope(&mut self) {
        for name in self.scopes.pop().into_iter().flatten() {
            self.locals.entry(name).and_modify(|count| *count -= 1);
        }
    }
}

impl Walk<'_> {
    /// Whether `name` stands for a state cell here. If it stands for an input, notes that use.
    fn is_cell(&mut self, name: &str) -> bool {
        if self.locals.get(name).is_some_and(|&count| count > 0) {
            return false;
        }
        if self.closure.inputs.contains(name) || self.cells.params.contains(name) {
            self.closure.used_inputs.insert(name.into());
            return false;
        }
        self.cells.folds.contains_key(name)
    }

    /// `frame.method("subject", argument)`
    fn call_on(&self, method: &str, subject: &Name, argument: Option<Expr>) -> Expr {
        let at = At(subject.span);
        at.call(
            &self.closure.frame,
            method,
            [at.text(&subject.text)]
                .into_iter()
                .chain(argument)
                .collect(),
        )
    }

    fn detached(&self, value: Expr) -> Expr {
        At(value.span).call(&self.closure.frame, "detach", vec![value])
    }

    fn suffix(&mut self, suffix: &mut Suffix) {
        let operands = match &mut suffix.kind {
            SuffixKind::Call(arguments) | SuffixKind::Method(_, arguments) => &mut arguments[..],
            SuffixKind::Index(index) => std::slice::from_mut(index),
            SuffixKind::Field(_) => return,
        };
        for operand in operands {
            self.expression(operand);
        }
    }

    /// A read gives a copy. It is made after the leading look-ups, so `cell[i]` copies one item.
    fn read(&mut self, name: &Name, mut suffixes: Vec<Suffix>) -> Option<Expr> {
        if !self.is_cell(&name.text) {
            return None;
        }
        self.closure.reads.insert(name.text.clone());
        let extend = |base, suffixes: Vec<Suffix>| {
            if suffixes.is_empty() {
                base
            } else {
                At(name.span).postfix(base, suffixes)
            }
        };
        let is_look_up =
            |suffix: &&Suffix| matches!(suffix.kind, SuffixKind::Index(_) | SuffixKind::Field(_));
        let calls = suffixes.split_off(suffixes.iter().take_while(is_look_up).count());
        let part = extend(self.call_on("peek", name, None), suffixes);
        Some(extend(self.detached(part), calls))
    }

    /// Gives what replaces the assignment, unless it can stay one.
    fn assignment(&mut self, assign: &mut Assign) -> Result<Option<Expr>> {
        self.expression(&mut assign.value);
        let holder = match &mut assign.target {
            Target::Name(name) if self.is_cell(&name.text) => {
                return self
                    .write(name, assign.op, assign.span, take(&mut assign.value))
                    .map(Some);
            }
            Target::Name(_) => return Ok(None),
            Target::Index { container, index } => {
                self.expression(index);
                container
            }
            Target::Field { record, .. } => record,
        };
        if self.open(holder)? {
            assign.value = self.detached(take(&mut assign.value));
        }
        Ok(None)
    }

    fn write(
        &mut self,
        cell: &Name,
        op: Option<BinaryOp>,
        span: Span,
        operand: Expr,
    ) -> Result<Expr> {
        if op == Some(BinaryOp::Add) && self.cells.folds[&cell.text].is_some() {
            self.closure.writes.insert(cell.text.clone());
            return Ok(self.call_on("contribute", cell, Some(operand)));
        }
        self.note_overwrite(cell)?;
        let value = match op {
            None => operand,
            Some(op) => At(cell.span).expression(ExprKind::Binary {
                first: Box::new(self.call_on("peek", cell, None)),
                rest: vec![Operation { op, span, operand }],
            }),
        };
        Ok(self.call_on("write", cell, Some(value)))
    }

    /// Rewrites what an assignment stores into, and says whether that is part of a cell.
    fn open(&mut self, holder: &mut Expr) -> Result<bool> {
        let root = root_of(holder);
        let cell = match &root.kind {
            ExprKind::Name(name) if self.is_cell(name) => At(root.span).name(name),
            _ => {
                self.expression(holder);
                return Ok(false);
            }
        };
        self.note_overwrite(&cell)?;
        *root = self.call_on("open", &cell, None);
        self.expression(holder);
        Ok(true)
    }

    fn note_overwrite(&mut self, Name { text: cell, span }: &Name) -> Result<()> {
        if let Some(fold) = self.cells.folds[cell] {
            let message =
                format!("state '{cell}' is declared merge: \"{fold}\", so only `+=` can write it");
            return refuse(
                *span,
                message,
                format!("contribute with `{cell} += value`, or drop the merge"),
            );
        }
        self.closure.writes.insert(cell.clone());
        Ok(())
    }

    fn action(&mut self, action: &mut Action) -> Expr {
        let map =
            |subject: &Name, fields: &mut Fields| Some(At(subject.span).fields(mem::take(fields)));
        let (method, mut argument, subject) = match action {
            Action::Tool(name, fields) => ("tool", map(name, fields), name),
            Action::Agent(name, fields) => ("agent", map(name, fields), name),
            Action::Emit(name, fields) => ("emit", map(name, fields), name),
            Action::MemoryPut(key, value) => ("memory_put", Some(take(value)), key),
            Action::MemoryGet(key) => ("memory_get", None, key),
        };
        if let Some(argument) = &mut argument {
            self.expression(argument);
        }
        self.call_on(method, subject, argument)
    }
}

/// What a chain such as `a[i].b` starts from.
fn root_of(chain: &mut Expr) -> &mut Expr {
    match chain {
        Expr {
            kind: ExprKind::Postfix { base, .. },
            ..
        } => root_of(base),
        root => root,
    }
}

fn take(expression: &mut Expr) -> Expr {
    At(expression.span).expression(mem::replace(&mut expression.kind, ExprKind::Nil))
}
