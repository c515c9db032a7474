//! Makes the nodes that stand in for a flow's syntax.

use toolbound_syntax::internal::{
    Block, Expr, ExprKind, Fields, Function, Name, Span, Stmt, StmtKind, Suffix, SuffixKind,
};

/// The place in the source that new nodes report.
#[derive(Clone, Copy)]
pub(super) struct At(pub(super) Span);

impl At {
    pub(super) fn name(self, text: &str) -> Name {
        Name {
            text: text.into(),
            span: self.0,
        }
    }

    pub(super) fn statement(self, kind: StmtKind) -> Stmt {
        Stmt { kind, span: self.0 }
    }

    pub(super) fn expression(self, kind: ExprKind) -> Expr {
        Expr { kind, span: self.0 }
    }

    pub(super) fn variable(self, name: &str) -> Expr {
        self.expression(ExprKind::Name(name.into()))
    }

    pub(super) fn text(self, text: &str) -> Expr {
        self.expression(ExprKind::Str(text.into()))
    }

    pub(super) fn list(self, items: Vec<Expr>) -> Expr {
        self.expression(ExprKind::List(items))
    }

    pub(super) fn texts<'a>(self, texts: impl Iterator<Item = &'a str>) -> Expr {
        self.list(texts.map(|text| self.text(text)).collect())
    }

    pub(super) fn map(self, entries: Vec<(&str, Expr)>) -> Expr {
        self.fields(
            entries
                .into_iter()
                .map(|(key, value)| (self.name(key), value))
                .collect(),
        )
    }

    /// A map with the fields' names as its keys.
    pub(super) fn fields(self, fields: Fields) -> Expr {
        let entries = fields
            .into_iter()
            .map(|(key, value)| (self.expression(ExprKind::Str(key.text)), value));
        self.expression(ExprKind::Map(entries.collect()))
    }

    pub(super) fn closure(self, params: Vec<Name>, body: Block) -> Expr {
        self.expression(ExprKind::Fn(Box::new(Function { params, body })))
    }

    pub(super) fn postfix(self, base: Expr, suffixes: Vec<Suffix>) -> Expr {
        self.expression(ExprKind::Postfix {
            base: Box::new(base),
            suffixes,
        })
    }

    /// `function(arguments)`
    pub(super) fn call_function(self, function: &str, arguments: Vec<Expr>) -> Expr {
        let kind = SuffixKind::Call(arguments);
        self.postfix(self.variable(function), vec![Suffix { kind, span: self.0 }])
    }

    /// `receiver.method(arguments)`
    pub(super) fn call(self, receiver: &str, method: &str, arguments: Vec<Expr>) -> Expr {
        let kind = SuffixKind::Method(self.name(method), arguments);
        self.postfix(self.variable(receiver), vec![Suffix { kind, span: self.0 }])
    }
}
