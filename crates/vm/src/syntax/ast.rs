//! The syntax tree. It borrows names from the source text.
//!
//! Chains of operators and of `else if` are flat lists, so the tree is only as deep as the program
//! looks, and the parser's limit on nesting bounds every recursion over it.

use tidemark_frontend::Span;

pub struct Module<'s> {
    pub items: Vec<Item<'s>>,
}

pub enum Item<'s> {
    Struct(Struct<'s>),
    Function(Name<'s>, Function<'s>),
    Statement(Statement<'s>),
}

#[derive(Clone, Copy)]
pub struct Name<'s> {
    pub text: &'s str,
    pub span: Span,
}

pub struct Struct<'s> {
    pub name: Name<'s>,
    pub fields: Vec<(Name<'s>, TypeName<'s>)>,
    pub methods: Vec<(Name<'s>, Function<'s>)>,
}

pub struct Function<'s> {
    pub parameters: Vec<(Name<'s>, TypeName<'s>)>,
    pub result: Option<TypeName<'s>>,
    pub body: Vec<Statement<'s>>,
    /// The closing brace.
    pub end: Span,
}

/// A type as it is written.
pub enum TypeName<'s> {
    Named(Name<'s>),
    Array(Box<TypeName<'s>>),
    Function(Vec<TypeName<'s>>, Option<Box<TypeName<'s>>>),
}

pub enum Statement<'s> {
    Let(Name<'s>, Option<TypeName<'s>>, Expr<'s>),
    Function(Name<'s>, Function<'s>),
    /// `target = value`, or with an operator `target += value`.
    Assign(Expr<'s>, Option<Operator>, Expr<'s>),
    Expr(Expr<'s>),
    Block(Vec<Statement<'s>>),
    /// Each condition with its branch, then the final `else`.
    If(Vec<(Expr<'s>, Statement<'s>)>, Option<Box<Statement<'s>>>),
    Loop(Box<Loop<'s>>),
    Break(Span),
    Continue(Span),
    Return(Span, Option<Expr<'s>>),
}

/// A `for` loop, or a `while` loop, which has only the condition.
pub struct Loop<'s> {
    pub start: Option<Statement<'s>>,
    pub condition: Option<Expr<'s>>,
    pub step: Option<Statement<'s>>,
    pub body: Statement<'s>,
}

pub struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
}

pub enum ExprKind<'s> {
    Int(i64),
    Float(f64),
    Bool(bool),
    String(String),
    Variable(Name<'s>),
    Array(Vec<Expr<'s>>),
    Struct(Name<'s>, Vec<(Name<'s>, Expr<'s>)>),
    Function(Box<Function<'s>>),
    Unary(Operator, Box<Expr<'s>>),
    /// An operand, and the operators to apply to it from left to right.
    Binary(Box<Expr<'s>>, Vec<(Operator, Expr<'s>)>),
    Call(Box<Expr<'s>>, Vec<Expr<'s>>),
    Index(Box<Expr<'s>>, Box<Expr<'s>>),
    Member(Box<Expr<'s>>, Name<'s>),
}

#[derive(Clone, Copy)]
pub struct Operator {
    pub symbol: &'static str,
    pub span: Span,
}
