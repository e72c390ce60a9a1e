//! Reads tokens into forms that remember where they were written.
//!
//! Forms are ordinary Rust data. Only what a program quotes becomes pairs, so source text takes none
//! of the cells that `--cells` counts.

#![forbid(unsafe_code)]

use tidemark_frontend::{Source, Span};

use crate::error::{Error, Location};
use crate::lexer::{Lexer, Token};
use crate::value::Value;

/// How deeply forms may nest. Every later pass recurses over them, and relies on this bound.
const MAX_DEPTH: usize = 10_000;

/// The characters that are written with a backslash in a string, each after the letter that names it.
pub const ESCAPES: [(char, char); 5] = [('"', '"'), ('\\', '\\'), ('n', '\n'), ('r', '\r'), ('t', '\t')];

pub struct Form {
    pub shape: Shape,
    pub location: Location,
}

pub enum Shape {
    Fixnum(Value),
    String(String),
    Name(&'static str),
    /// The items, and what follows the dot if that is no list. `nil` is read as the empty list.
    List(Vec<Form>, Option<Box<Form>>),
}

impl Form {
    pub fn name(&self) -> Option<&'static str> {
        match self.shape {
            Shape::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The items of a list without a dot.
    pub fn items(&self) -> Option<&[Form]> {
        match &self.shape {
            Shape::List(items, None) => Some(items),
            _ => None,
        }
    }

    /// The operands, if this is a list that starts with `keyword`.
    pub fn operands_of(&self, keyword: &str) -> Option<&[Form]> {
        let (head, operands) = self.items()?.split_first()?;
        (head.name()? == keyword).then_some(operands)
    }
}

/// Reads every form in `source`.
pub fn read(source: &'static Source) -> Result<Vec<Form>, Error> {
    let mut reader = Reader { source, tokens: Lexer::new(source.text(), 0) };
    let mut forms = Vec::new();
    while let Some(token) = reader.next_token() {
        forms.push(reader.form(token, 0)?);
    }
    Ok(forms)
}

struct Reader {
    source: &'static Source,
    tokens: Lexer<'static>,
}

impl Reader {
    fn next_token(&mut self) -> Option<(Token, Location)> {
        self.tokens.next().map(|(token, span)| (token, Location { source: self.source, span }))
    }

    fn form(&mut self, (token, location): (Token, Location), depth: usize) -> Result<Form, Error> {
        let shape = match token {
            Token::Open | Token::Quote if depth == MAX_DEPTH => {
                Err(location.error(format!("forms are nested more than {MAX_DEPTH} deep")))
            }
            Token::Open => return self.list(location, depth + 1),
            Token::Quote => return self.quotation(location, depth + 1),
            Token::Word => word(location),
            Token::String => string(location),
            Token::UnclosedString => Err(location.error("this string is never closed")),
            Token::Close | Token::Dot | Token::Stray => {
                Err(location.error(format!("unexpected `{}`", location.text().escape_debug())))
            }
        };
        Ok(Form { shape: shape?, location })
    }

    fn quotation(&mut self, mark: Location, depth: usize) -> Result<Form, Error> {
        let token = self.next_token().ok_or_else(|| mark.error("nothing follows this quote"))?;
        let quoted = self.form(token, depth)?;
        let location = Location { span: mark.span.to(quoted.location.span), ..mark };
        let keyword = Form { shape: Shape::Name("quote"), location: mark };
        Ok(Form { shape: Shape::List(vec![keyword, quoted], None), location })
    }

    fn list(&mut self, open: Location, depth: usize) -> Result<Form, Error> {
        let unclosed = || open.error("this `(` is never closed");
        let mut items = Vec::new();
        let mut tail = None;
        let close = loop {
            match self.next_token().ok_or_else(unclosed)? {
                (Token::Close, close) => break close,
                (_, extra) if tail.is_some() => return Err(extra.error("only one form may follow a dot")),
                (Token::Dot, _) if !items.is_empty() => {
                    let token = self.next_token().ok_or_else(unclosed)?;
                    tail = Some(self.form(token, depth)?);
                }
                token => items.push(self.form(token, depth)?),
            }
        };
        // `(a . (b c))` is `(a b c)`.
        let tail = match tail {
            Some(Form { shape: Shape::List(more, tail), .. }) => {
                items.extend(more);
                tail
            }
            tail => tail.map(Box::new),
        };
        let location = Location { span: open.span.to(close.span), ..open };
        Ok(Form { shape: Shape::List(items, tail), location })
    }
}

fn word(location: Location) -> Result<Shape, Error> {
    let text = location.text();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if text == "nil" {
        Ok(Shape::List(Vec::new(), None))
    } else if unsigned.is_empty() {
        Ok(Shape::Name(text))
    } else if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().ok().and_then(Value::fixnum).map(Shape::Fixnum).ok_or_else(|| {
            let (min, max) = (Value::MIN_FIXNUM, Value::MAX_FIXNUM);
            location.error(format!("integer overflow: numbers run from {min} to {max}"))
        })
    } else if text.contains('.') && text.parse::<f64>().is_ok() {
        Err(location.error("only whole numbers are supported"))
    } else {
        Ok(Shape::Name(text))
    }
}

fn string(location: Location) -> Result<Shape, Error> {
    let quoted = location.text();
    let mut characters = quoted[..quoted.len() - 1].char_indices().skip(1);
    let mut text = String::new();
    while let Some((offset, character)) = characters.next() {
        if character != '\\' {
            text.push(character);
            continue;
        }
        let letter = characters.next().map(|(_, letter)| letter);
        let Some(&(_, meaning)) = ESCAPES.iter().find(|escape| Some(escape.0) == letter) else {
            let start = location.span.start as usize + offset;
            let backslash = Location { span: Span::new(start, start + 1), ..location };
            return Err(backslash.error(r#"unknown escape: a string may hold \" \\ \n \r and \t"#));
        };
        text.push(meaning);
    }
    Ok(Shape::String(text))
}
