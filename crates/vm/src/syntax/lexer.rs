//! From text to tokens.

use std::fmt;

use tidemark_frontend::{Error, Span};
use unicode_ident::{is_xid_continue, is_xid_start};

use super::Result;

const KEYWORDS: &[&str] =
    &["break", "continue", "else", "false", "fn", "for", "if", "let", "return", "struct", "true", "while"];

/// Longer symbols come first, so that `<=` is not read as `<` and `=`.
const SYMBOLS: &[&str] = &[
    "==", "!=", "<=", ">=", "&&", "||", "<<", ">>", "+=", "-=", "*=", "/=", "%=", "(", ")", "{", "}", "[",
    "]", ",", ";", ":", ".", "=", "<", ">", "+", "-", "*", "/", "%", "!", "~", "&", "|", "^",
];

pub const INT_TOO_LARGE: &str = "integer overflow: this number does not fit in an `int`";

#[derive(Clone, PartialEq)]
pub enum Token<'s> {
    Name(&'s str),
    /// A keyword, an operator or punctuation.
    Symbol(&'static str),
    /// Unsigned, because the smallest `int` is a minus sign before a number that is too large.
    Int(u64),
    Float(f64),
    String(String),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Token::Name(text) => write!(out, "`{text}`"),
            Token::Symbol(text) => write!(out, "`{text}`"),
            Token::Int(_) | Token::Float(_) => write!(out, "a number"),
            Token::String(_) => write!(out, "a string"),
            Token::End => write!(out, "the end of the file"),
        }
    }
}

/// The tokens of `text`. The last is [`Token::End`].
pub fn tokenize(text: &str) -> Result<Vec<(Token<'_>, Span)>> {
    let mut lexer = Lexer { text, start: 0, at: 0 };
    if text.starts_with("#!") {
        lexer.take_while(|c| c != '\n');
    }
    let mut tokens = Vec::new();
    while !matches!(tokens.last(), Some((Token::End, _))) {
        lexer.skip_blanks()?;
        tokens.push((lexer.token()?, lexer.span()));
    }
    Ok(tokens)
}

struct Lexer<'s> {
    text: &'s str,
    /// Where the current token starts.
    start: usize,
    at: usize,
}

impl<'s> Lexer<'s> {
    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.take_while(char::is_whitespace);
            self.start = self.at;
            if self.eat("//") {
                self.take_while(|c| c != '\n');
            } else if self.eat("/*") {
                let length = self.rest().find("*/").ok_or_else(|| self.error("this comment has no `*/`"))?;
                self.at += length + 2;
            } else {
                return Ok(());
            }
        }
    }

    fn token(&mut self) -> Result<Token<'s>> {
        if let Some(symbol) = SYMBOLS.iter().find(|symbol| self.eat(symbol)) {
            return Ok(Token::Symbol(symbol));
        }
        match self.next_char() {
            None => Ok(Token::End),
            Some('"') => self.string(),
            Some('0'..='9') => self.number(),
            Some(c) if c == '_' || is_xid_start(c) => {
                self.take_while(is_xid_continue);
                let word = &self.text[self.start..self.at];
                Ok(KEYWORDS
                    .iter()
                    .find(|&&keyword| keyword == word)
                    .map_or(Token::Name(word), |k| Token::Symbol(k)))
            }
            Some('\'' | '‘' | '“' | '”') => {
                Err(self.error("strings are written in straight double quotes"))
            }
            Some(c) => Err(self.error(format!("unexpected character `{}`", c.escape_debug()))),
        }
    }

    fn number(&mut self) -> Result<Token<'s>> {
        let is_digit = |c: char| c.is_ascii_digit();
        // Letters are taken too, so that `12ab` is one bad number rather than two tokens.
        self.take_while(is_xid_continue);
        if let Some(hex) = self.text[self.start..self.at].strip_prefix("0x") {
            return self.integer(&hex.replace('_', ""), 16);
        }
        if self.rest().strip_prefix('.').is_some_and(|fraction| fraction.starts_with(is_digit)) {
            self.at += 1;
            self.take_while(is_xid_continue);
        }
        if self.text[..self.at].ends_with(['e', 'E']) && (self.eat("+") || self.eat("-")) {
            self.take_while(is_xid_continue);
        }

        let digits = self.text[self.start..self.at].replace('_', "");
        match digits.parse::<f64>() {
            Ok(value) if digits.contains(['.', 'e', 'E']) => match value.is_finite() {
                true => Ok(Token::Float(value)),
                false => Err(self.error("this number does not fit in a `float`")),
            },
            _ => self.integer(&digits, 10),
        }
    }

    fn integer(&self, digits: &str, radix: u32) -> Result<Token<'s>> {
        u64::from_str_radix(digits, radix).map(Token::Int).map_err(|cause| match cause.kind() {
            std::num::IntErrorKind::PosOverflow => self.error(INT_TOO_LARGE),
            _ => self.error("malformed number"),
        })
    }

    fn string(&mut self) -> Result<Token<'s>> {
        let mut value = String::new();
        loop {
            value.push_str(self.take_while(|c| !matches!(c, '"' | '\\' | '\n')));
            if self.eat("\"") {
                return Ok(Token::String(value));
            }
            let backslash = self.at;
            if !self.eat("\\") {
                return Err(self.error("this string has no closing quote on its line"));
            }
            value.push(self.escape().ok_or_else(|| {
                let known = r#"unknown escape; the known ones are \n \r \t \0 \\ \" \' and \u{HEX}"#;
                Error::new(Span::new(backslash, self.at), known)
            })?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        match self.next_char()? {
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            '0' => Some('\0'),
            c @ ('\\' | '"' | '\'') => Some(c),
            'u' if self.eat("{") => {
                let code = u32::from_str_radix(self.take_while(|c| c.is_ascii_hexdigit()), 16).ok()?;
                char::from_u32(code).filter(|_| self.eat("}"))
            }
            _ => None,
        }
    }

    fn rest(&self) -> &'s str {
        &self.text[self.at..]
    }

    fn next_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest().starts_with(prefix);
        if found {
            self.at += prefix.len();
        }
        found
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'s str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn span(&self) -> Span {
        Span::new(self.start, self.at)
    }

    fn error(&self, message: impl Into<String>) -> Error {
        Error::new(self.span(), message)
    }
}
