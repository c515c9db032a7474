//! The nodes of a parsed script.
//!
//! Whatever can be written at any length without nesting (operator chains, postfix chains and
//! `else if` chains) is a `Vec`. Everything else counts towards `max_nesting`, so a recursive walk
//! is safe.
//!
//! The variants are documented by the syntax that they stand for.
#![allow(missing_docs)]

/// Where a token starts. Both numbers start at 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub line: u32,
    pub column: u32,
}

/// A name, or a string literal that names something.
#[derive(Debug, Clone, PartialEq)]
pub struct Name {
    pub text: Box<str>,
    pub span: Span,
}

pub type Block = Vec<Stmt>;

/// A statement and its first token.
#[derive(Debug, Clone, PartialEq)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

/// Imports, exports and `extern` occur only at top level. The parser leaves it to the compiler to
/// check where `break`, `continue` and `return` stand. Type annotations are dropped.
#[derive(Debug, Clone, PartialEq)]
pub enum StmtKind {
    Expr(Expr),
    Block(Block),
    /// `[export] let pattern = value`
    Let {
        pattern: Pattern,
        value: Expr,
        exported: bool,
    },
    Fn(Box<FnDecl>),
    /// `if (a) {} else if (b) {} else {}`, with one branch at least.
    If {
        branches: Vec<(Expr, Block)>,
        otherwise: Option<Block>,
    },
    While {
        condition: Expr,
        body: Block,
    },
    For(Box<CountedFor>),
    /// `for variable in iterable {}`
    ForIn {
        variable: Name,
        iterable: Box<Expr>,
        body: Block,
    },
    Break,
    Continue,
    Return(Option<Expr>),
    Yield(Option<Expr>),
    Throw(Expr),
    Try(Box<Try>),
    Import(Box<Import>),
    /// `export { a, b } [from "path"]`
    Export {
        names: Vec<Name>,
        from: Option<Name>,
    },
    /// `extern name(params)`
    Extern {
        name: Name,
        params: Vec<Name>,
    },
    Flow(Box<Flow>),
    Pursuit(Box<Pursuit>),
    /// `checkpoint "label"`, only within a step.
    Checkpoint(Name),
}

/// `@annotation [export] fn name(params) {}`
#[derive(Debug, Clone, PartialEq)]
pub struct FnDecl {
    pub name: Name,
    pub function: Function,
    pub annotations: Vec<Annotation>,
    pub exported: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Function {
    pub params: Vec<Name>,
    pub body: Block,
}

/// `@name` or `@name(key: value)`
#[derive(Debug, Clone, PartialEq)]
pub struct Annotation {
    pub name: Name,
    pub arguments: Fields,
}

/// `name: value` pairs, in the order written.
pub type Fields = Vec<(Name, Expr)>;

/// `for (init; condition; step) {}`, where `init` is a `let` or an expression.
#[derive(Debug, Clone, PartialEq)]
pub struct CountedFor {
    pub init: Option<Stmt>,
    pub condition: Option<Expr>,
    pub step: Option<Expr>,
    pub body: Block,
}

/// `try {} catch name {} finally {}`, with one of the two clauses at least.
#[derive(Debug, Clone, PartialEq)]
pub struct Try {
    pub body: Block,
    pub catch: Option<(Name, Block)>,
    pub finally: Option<Block>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Import {
    pub path: Name,
    pub binding: ImportBinding,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ImportBinding {
    /// `import "path"`
    All,
    /// `import "path" as name`
    Namespace(Name),
    /// `import { a, b } from "path"`
    Names(Vec<Name>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Pattern {
    Name(Name),
    /// `[a, b]`
    List(Vec<Pattern>),
    /// `{field: pattern}`; `{a}` is read as `{a: a}`.
    Record(Vec<(Name, Pattern)>),
}

/// An expression and its first token.
#[derive(Debug, Clone, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ExprKind {
    Nil,
    Bool(bool),
    Int(i64),
    /// The decimal digits of an int above `i64::MAX`. Converting them is work to be paid for.
    BigInt(Box<str>),
    Float(f64),
    Str(Box<str>),
    /// `"a\(b)c"`: `str` of each part, joined. The literal parts are [`ExprKind::Str`].
    Interpolation(Vec<Expr>),
    /// A variable or function. `print(x)` is an ordinary call of the name `print`.
    Name(Box<str>),
    List(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    Record(Fields),
    Fn(Box<Function>),
    /// `match subject { arms }`
    Match {
        subject: Box<Expr>,
        arms: Vec<Arm>,
    },
    Unary(UnaryOp, Box<Expr>),
    /// `first op a op b`, applied from left to right. The operators share one precedence level.
    Binary {
        first: Box<Expr>,
        rest: Vec<Operation>,
    },
    /// `a && b && c`, with two operands at least.
    And(Vec<Expr>),
    /// `a || b || c`, with two operands at least.
    Or(Vec<Expr>),
    /// `base(args)[index].field`, with one suffix at least.
    Postfix {
        base: Box<Expr>,
        suffixes: Vec<Suffix>,
    },
    Assign(Box<Assign>),
    Action(Box<Action>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// One link of an operator chain. The span is the operator's.
#[derive(Debug, Clone, PartialEq)]
pub struct Operation {
    pub op: BinaryOp,
    pub span: Span,
    pub operand: Expr,
}

/// One link of a postfix chain. The span is that of its `(`, `[` or `.`.
#[derive(Debug, Clone, PartialEq)]
pub struct Suffix {
    pub kind: SuffixKind,
    pub span: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SuffixKind {
    /// `(args)`
    Call(Vec<Expr>),
    /// `[index]`
    Index(Expr),
    /// `.name`, with no call after it.
    Field(Name),
    /// `.name(args)`
    Method(Name, Vec<Expr>),
}

/// `target = value`, or `target += value` and its like. The span is the operator's.
#[derive(Debug, Clone, PartialEq)]
pub struct Assign {
    pub target: Target,
    pub op: Option<BinaryOp>,
    pub span: Span,
    pub value: Expr,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Name(Name),
    Index { container: Expr, index: Expr },
    Field { record: Expr, field: Name },
}

/// `pattern => body`. The pattern of `_`, which is always last, is `None`.
#[derive(Debug, Clone, PartialEq)]
pub struct Arm {
    pub pattern: Option<Expr>,
    /// Yields its last statement if that is an expression, else `nil`. A body without braces is a
    /// block of one statement.
    pub body: Block,
}

/// `action ...`, only within a step.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// `action tool "name" with { arguments }`
    Tool(Name, Fields),
    /// `action agent "name" with { arguments }`
    Agent(Name, Fields),
    /// `action emit "name" with { payload }`
    Emit(Name, Fields),
    /// `action memory_put "key" value`
    MemoryPut(Name, Expr),
    /// `action memory_get "key"`
    MemoryGet(Name),
}

/// `workflow name(params) { ... }` or `goal name(params) { ... }`, with one step at least.
///
/// Names of steps are distinct, and every step that another one names exists.
#[derive(Debug, Clone, PartialEq)]
pub struct Flow {
    pub is_goal: bool,
    pub name: Name,
    pub params: Vec<Name>,
    pub states: Vec<State>,
    pub steps: Vec<Step>,
}

/// `state name = value with { options }`
#[derive(Debug, Clone, PartialEq)]
pub struct State {
    pub name: Name,
    pub value: Expr,
    pub options: Fields,
}

/// `step name compensates a each x in b after c, d when predicate with { options } {}`
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub name: Name,
    pub compensates: Option<Name>,
    pub each: Option<Each>,
    /// As written: the steps of `compensates` and `each` are not added.
    pub after: Vec<Name>,
    pub when: Option<Predicate>,
    pub options: Fields,
    pub body: Block,
}

/// `each variable in producer`
#[derive(Debug, Clone, PartialEq)]
pub struct Each {
    pub variable: Name,
    pub producer: Name,
}

/// `goal name over workflow { until predicate  budget { options }  retry from "label" }`
#[derive(Debug, Clone, PartialEq)]
pub struct Pursuit {
    pub name: Name,
    pub workflow: Name,
    pub until: Predicate,
    pub budget: Fields,
    pub retry_from: Option<Name>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Predicate {
    /// `reached("label")`
    Reached(Name),
    Not(Box<Predicate>),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
}
