//! The parser's cursor over the tokens, and its limit on nesting.

use tidemark_frontend::{Error, Span};

use super::Result;
use super::ast::{Name, Operator};
use super::lexer::Token;

/// How deeply statements, expressions and types may nest.
const MAX_NESTING: usize = 2000;

pub struct Parser<'s> {
    tokens: Vec<(Token<'s>, Span)>,
    next: usize,
    nesting: usize,
}

impl<'s> Parser<'s> {
    pub fn new(tokens: Vec<(Token<'s>, Span)>) -> Self {
        Parser { tokens, next: 0, nesting: 0 }
    }

    /// The token that comes `distance` after the next.
    pub fn peek(&self, distance: usize) -> &Token<'s> {
        self.tokens.get(self.next + distance).map_or(&Token::End, |(token, _)| token)
    }

    /// The span of the next token.
    pub fn here(&self) -> Span {
        self.tokens[self.next].1
    }

    /// The span of the last token taken.
    pub fn previous(&self) -> Span {
        self.tokens[self.next - 1].1
    }

    /// Takes the next token, which must not be the end.
    pub fn advance(&mut self) {
        self.next += 1;
    }

    /// Takes the next token if it is one of `symbols`.
    pub fn eat_any(&mut self, symbols: &[&str]) -> Option<Operator> {
        let &Token::Symbol(symbol) = self.peek(0) else { return None };
        symbols.contains(&symbol).then(|| {
            self.advance();
            Operator { symbol, span: self.previous() }
        })
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        self.eat_any(&[symbol]).is_some()
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) {
            return Ok(());
        }
        let mut error = self.expected(&format!("`{symbol}`"));
        if symbol == ";" {
            // The next token is usually on another line than the statement that lacks its end.
            error.span = Span { start: self.previous().end, ..self.previous() };
        }
        Err(error)
    }

    pub fn name(&mut self, role: &str) -> Result<Name<'s>> {
        let &Token::Name(text) = self.peek(0) else { return Err(self.expected(role)) };
        self.advance();
        Ok(Name { text, span: self.previous() })
    }

    /// Items separated by commas, up to and including `close`. A trailing comma is allowed.
    pub fn list<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            if !items.is_empty() && self.eat(close) {
                break;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Runs `parse` one level deeper. Any levels that it adds with [`Self::deepen`] end with it.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.nesting;
        self.deepen()?;
        let parsed = parse(self);
        self.nesting = outer;
        parsed
    }

    pub fn deepen(&mut self) -> Result<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(Error::new(
                self.here(),
                format!("nested too deeply: the limit is {MAX_NESTING} levels"),
            ));
        }
        Ok(())
    }

    pub fn expected(&self, wanted: &str) -> Error {
        Error::new(self.here(), format!("expected {wanted}, found {}", self.peek(0)))
    }
}
