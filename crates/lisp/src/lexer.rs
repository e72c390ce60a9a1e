//! Splits source text into tokens.

#![forbid(unsafe_code)]

use tidemark_frontend::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Open,
    Close,
    Quote,
    Dot,
    /// A number or a name.
    Word,
    String,
    /// A string that runs to the end of the text.
    UnclosedString,
    /// A character that has no use here.
    Stray,
}

/// An iterator over tokens and their spans.
pub struct Lexer<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Lexer<'a> {
    /// Reads `text` from the byte at `offset`.
    pub fn new(text: &'a str, offset: usize) -> Lexer<'a> {
        Lexer { text, offset }
    }

    fn take(&mut self) -> Option<char> {
        let character = self.text[self.offset..].chars().next()?;
        self.offset += character.len_utf8();
        Some(character)
    }

    fn skip_while(&mut self, skip: impl Fn(char) -> bool) {
        self.offset = self.text.len() - self.text[self.offset..].trim_start_matches(skip).len();
    }

    fn skip_blanks(&mut self) {
        self.skip_while(is_blank);
        while self.text[self.offset..].starts_with(';') {
            self.skip_while(|character| character != '\n');
            self.skip_while(is_blank);
        }
    }

    fn rest_of_string(&mut self) -> Token {
        loop {
            match self.take() {
                Some('"') => return Token::String,
                Some('\\') => drop(self.take()),
                Some(_) => {}
                None => return Token::UnclosedString,
            }
        }
    }
}

impl Iterator for Lexer<'_> {
    type Item = (Token, Span);

    fn next(&mut self) -> Option<(Token, Span)> {
        self.skip_blanks();
        let start = self.offset;
        let token = match self.take()? {
            '(' => Token::Open,
            ')' => Token::Close,
            '\'' => Token::Quote,
            '"' => self.rest_of_string(),
            character if !is_in_word(character) => Token::Stray,
            _ => {
                self.skip_while(is_in_word);
                if &self.text[start..self.offset] == "." { Token::Dot } else { Token::Word }
            }
        };
        Some((token, Span::new(start, self.offset)))
    }
}

/// A byte-order mark counts, because piped and concatenated files bring theirs along.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

fn is_in_word(character: char) -> bool {
    !is_blank(character) && !character.is_control() && !"()'\";`,[]{}".contains(character)
}
