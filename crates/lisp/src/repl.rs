//! The read-eval-print loop.

#![forbid(unsafe_code)]

use std::io::{self, IsTerminal};

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tidemark_frontend::Source;

use crate::lexer::{Lexer, Token};
use crate::session::{Echo, Session};
use crate::stack;

/// Runs what is typed until the input ends, and goes on after an error. Returns whether all went well;
/// a person at a terminal has seen the errors already, so there they do not count.
pub fn run(session: &Session) -> Result<bool, ReadlineError> {
    let is_interactive = io::stdin().is_terminal();
    let mut editor = DefaultEditor::new()?;
    if is_interactive {
        stack::catch_interrupts();
    }
    let mut succeeded = true;
    let mut input = Input::default();
    loop {
        let is_last = match editor.readline(if input.text.is_empty() { "> " } else { "  " }) {
            Ok(line) if input.add(&line) => false,
            Ok(_) => continue,
            Err(ReadlineError::Interrupted) => {
                input = Input::default();
                continue;
            }
            Err(ReadlineError::Eof) => true,
            Err(cause) => return Err(cause),
        };
        let text = std::mem::take(&mut input).text;
        editor.add_history_entry(text.trim_end())?;
        if let Err(error) = session.run(vec![Source::new("<repl>", &text)], Echo::Every) {
            eprintln!("{error}");
            succeeded = false;
        }
        if is_last {
            return Ok(succeeded || is_interactive);
        }
    }
}

/// The lines of a form that may be unfinished.
#[derive(Default)]
struct Input {
    text: String,
    /// How much of the text the fields below describe, so that no line is scanned twice.
    scanned: usize,
    open_lists: usize,
    ends_in_quote: bool,
}

impl Input {
    /// Adds a line, and returns whether the input is now complete.
    fn add(&mut self, line: &str) -> bool {
        self.text.extend([line, "\n"]);
        for (token, span) in Lexer::new(&self.text, self.scanned) {
            match token {
                Token::UnclosedString => return false,
                Token::Open => self.open_lists += 1,
                Token::Close => self.open_lists = self.open_lists.saturating_sub(1),
                _ => {}
            }
            self.ends_in_quote = token == Token::Quote;
            self.scanned = span.end as usize;
        }
        self.scanned = self.text.len();
        self.open_lists == 0 && !self.ends_in_quote
    }
}
