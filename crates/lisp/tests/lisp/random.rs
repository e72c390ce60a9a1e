//! Random programs mean the same to the evaluator, the JIT and `eval.zl`, whenever collections happen.

use crate::{run, sample};

const VARIABLES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// In these patterns `#` stands for an expression that gives a number, `@` for one that gives a list of
/// numbers, `?` for a test and `$` for a variable. All variables hold numbers, so no program fails.
const NUMBERS: &[&str] = &[
    "(remainder (+ # # #) 1000)",
    "(remainder (* # #) 1000)",
    "(/ (- # #) 3)",
    "(set! $ #)",
    "(if ? # #)",
    "(cond (? # #) ((and ? #)) (t #))",
    "(let ((a #) (d #)) # #)",
    "(let* (($ #) ($ #)) #)",
    "((lambda (f e d c b) #) # # # # #)",
    "((lambda ($ . rest) (+ (length rest) #)) # # #)",
    "(let ((later (lambda ($) #))) # (later (later #)))",
    "(let () (define (later) #) (define kept @) (+ (later) (length kept)))",
    "(let again ((n 2) ($ #)) (if (= n 0) # (again (- n 1) #)))",
    "(car (append @ (list #)))",
    "(remainder (apply + @) 1000)",
    "(string-length (string-append (number->string #) (number->string #)))",
];
const LISTS: &[&str] =
    &["(cons # @)", "(list # # #)", "(reverse @)", "(if ? @ @)", "(set-cdr! (list #) @)", "(cdr (cons # @))"];
const TESTS: &[&str] =
    &["(< # #)", "(>= # #)", "(not ?)", "(and ? ?)", "(or ? ?)", "(atom @)", "(equal @ @)"];

struct Generator {
    state: u64,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        choices[(self.state >> 33) as usize % choices.len()]
    }

    fn expand(&mut self, pattern: &str, depth: usize) -> String {
        let expand_one = |character| {
            let choices: &[&str] = match (character, depth) {
                ('$', _) => return self.pick(&VARIABLES).to_string(),
                ('#', 0) => &["$", "$", "7", "-2"],
                ('@', 0) => &["nil", "(list $)", "'(1 2)"],
                ('?', 0) => &["t", "nil", "(< $ $)"],
                ('#', _) => NUMBERS,
                ('@', _) => LISTS,
                ('?', _) => TESTS,
                _ => return character.to_string(),
            };
            let choice = self.pick(choices);
            self.expand(choice, depth.saturating_sub(1))
        };
        pattern.chars().map(expand_one).collect()
    }
}

#[test]
fn all_ways_of_running_a_program_agree() {
    let pattern = "(print ((lambda (a b c d e f) (list # @ a b c d e f)) 1 2 3 4 5 6))\n".repeat(12);
    let program = Generator { state: 1 }.expand(&pattern, 3);
    let [reference, _] = run(&[], &format!("{} (eval-program '({program}))", sample("eval.zl")));
    assert_eq!(
        (reference.status.code(), reference.stdout.lines().count()),
        (Some(0), 13),
        "{}",
        reference.stderr
    );
    for run in run(&["--gc-stress"], &program) {
        run.assert_prints(&reference.stdout);
    }
}
