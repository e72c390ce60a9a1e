//! The grammar of expressions.

use tidemark_frontend::Error;

use super::Result;
use super::ast::{Expr, ExprKind, Operator};
use super::lexer::{INT_TOO_LARGE, Token};
use super::parser::Parser;

/// The binary operators, from the loosest to the tightest. All associate to the left.
const PRECEDENCE: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl<'s> Parser<'s> {
    pub fn expression(&mut self) -> Result<Expr<'s>> {
        self.binary(0)
    }

    pub fn expression_before(&mut self, close: &str) -> Result<Expr<'s>> {
        let expression = self.expression()?;
        self.expect(close)?;
        Ok(expression)
    }

    /// An expression whose operators all come from `PRECEDENCE[loosest..]`.
    fn binary(&mut self, loosest: usize) -> Result<Expr<'s>> {
        let first = self.nested(Self::unary)?;
        let mut rest = Vec::new();
        while let Some((level, operator)) = self.binary_operator(loosest) {
            rest.push((operator, self.nested(|parser| parser.binary(level + 1))?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expr { span: first.span.to(self.previous()), kind: ExprKind::Binary(Box::new(first), rest) })
    }

    fn binary_operator(&mut self, loosest: usize) -> Option<(usize, Operator)> {
        (loosest..PRECEDENCE.len()).find_map(|level| Some((level, self.eat_any(PRECEDENCE[level])?)))
    }

    fn unary(&mut self) -> Result<Expr<'s>> {
        let Some(operator) = self.eat_any(&["-", "!", "~"]) else { return self.postfix() };
        let kind = match *self.peek(0) {
            Token::Int(magnitude) if operator.symbol == "-" => self.integer(-i128::from(magnitude))?,
            _ => ExprKind::Unary(operator, Box::new(self.nested(Self::unary)?)),
        };
        Ok(Expr { kind, span: operator.span.to(self.previous()) })
    }

    /// An operand followed by any calls, indices and members.
    fn postfix(&mut self) -> Result<Expr<'s>> {
        let start = self.here();
        let mut kind = self.operand()?;
        loop {
            let expression = Expr { kind, span: start.to(self.previous()) };
            let Some(opening) = self.eat_any(&["(", "[", "."]) else { return Ok(expression) };
            self.deepen()?;
            let subject = Box::new(expression);
            kind = match opening.symbol {
                "(" => ExprKind::Call(subject, self.list(")", Self::expression)?),
                "[" => ExprKind::Index(subject, Box::new(self.expression_before("]")?)),
                _ => ExprKind::Member(subject, self.name("a field or method")?),
            };
        }
    }

    fn operand(&mut self) -> Result<ExprKind<'s>> {
        if let Some(opening) = self.eat_any(&["(", "[", "fn", "true", "false"]) {
            return Ok(match opening.symbol {
                "(" => self.expression_before(")")?.kind,
                "[" => ExprKind::Array(self.list("]", Self::expression)?),
                "fn" => ExprKind::Function(Box::new(self.function()?)),
                word => ExprKind::Bool(word == "true"),
            });
        }
        let literal = match self.peek(0) {
            Token::Name(_) => return self.variable_or_struct(),
            &Token::Int(value) => return self.integer(value.into()),
            &Token::Float(value) => ExprKind::Float(value),
            Token::String(value) => ExprKind::String(value.clone()),
            Token::Symbol(_) | Token::End => return Err(self.expected("an expression")),
        };
        self.advance();
        Ok(literal)
    }

    /// Takes the next token, a number worth `value`.
    fn integer(&mut self, value: i128) -> Result<ExprKind<'s>> {
        self.advance();
        value.try_into().map(ExprKind::Int).map_err(|_| Error::new(self.previous(), INT_TOO_LARGE))
    }

    fn variable_or_struct(&mut self) -> Result<ExprKind<'s>> {
        let name = self.name("a name")?;
        if !self.eat("{") {
            return Ok(ExprKind::Variable(name));
        }
        let fields = self.list("}", |parser| {
            let field = parser.name("a field")?;
            parser.expect(":")?;
            Ok((field, parser.expression()?))
        })?;
        Ok(ExprKind::Struct(name, fields))
    }
}
