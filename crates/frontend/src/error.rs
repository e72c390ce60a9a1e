//! Errors in a program, and how they are shown.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::{Source, Span};

/// A fault in a program, found while compiling or running it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Where the fault is.
    pub span: Span,
    /// What is wrong, in lower case and without a full stop.
    pub message: String,
}

impl Error {
    /// An error at `span`.
    pub fn new(span: Span, message: impl Into<String>) -> Error {
        Error { span, message: message.into() }
    }

    /// The message, `file:line:column` and the source line, without a final newline.
    pub fn render(&self, source: &Source) -> String {
        let text = source.text();
        // An error at the end of the file is shown on the last line that has something to show.
        let start = text.floor_char_boundary((self.span.start as usize).min(text.trim_end().len()));
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let end = text.ceil_char_boundary((self.span.end as usize).clamp(start, line_end));

        let snippet = Snippet::source(&text[..line_end])
            .path(source.name())
            .annotation(AnnotationKind::Primary.span(start..end));
        Renderer::plain().render(&[Level::ERROR.primary_title(&self.message).element(snippet)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(text: &str, start: usize, end: usize) -> String {
        Error::new(Span::new(start, end), "oops").render(&Source::new("a.na", text))
    }

    #[test]
    fn shows_file_line_column_and_source_line() {
        let expected = "error: oops\n --> a.na:2:3\n  |\n2 | é two\n  |   ^^^";
        assert_eq!(render("one\né two\nthree\n", 7, 13), expected);
    }

    #[test]
    fn the_end_of_the_file_is_on_the_last_line_with_text() {
        assert!(render("one\ntwo\n\n", 9, 9).contains("a.na:2:4\n  |\n2 | two"));
    }

    #[test]
    fn a_huge_line_is_cut() {
        assert!(render(&"(".repeat(100_000), 50_000, 50_001).len() < 1000);
    }

    #[test]
    fn every_span_renders() {
        for text in ["", "\n", "\t潮é\n\n\u{0}x\u{301}\n"] {
            for (start, end) in (0..16).flat_map(|start| (0..16).map(move |end| (start, end))) {
                assert!(render(text, start, end).starts_with("error: oops"));
            }
        }
    }
}
