//! From text to a syntax tree: a lexer, and a recursive-descent parser over its tokens.

#![forbid(unsafe_code)]

pub mod ast;
mod expressions;
mod lexer;
mod parser;
mod statements;

use tidemark_frontend::Error;

type Result<T> = std::result::Result<T, Error>;

/// Parses a whole program.
pub fn parse(text: &str) -> Result<ast::Module<'_>> {
    parser::Parser::new(lexer::tokenize(text)?).module()
}
