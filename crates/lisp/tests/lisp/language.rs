//! What programs mean.

use crate::{prints, run, sample};

/// Checks the value of each expression. They run in order as one program.
#[track_caller]
fn values(cases: &[(&str, &str)]) {
    let program: String = cases.iter().map(|(form, _)| format!("(print {form})\n")).collect();
    for run in run(&[], &(program + "nil")) {
        assert_eq!((run.status.code(), run.stdout.lines().count()), (Some(0), cases.len() + 1), "{run:?}");
        for ((form, expected), line) in cases.iter().zip(run.stdout.lines()) {
            assert_eq!(line, *expected, "{form}");
        }
    }
}

const FORMS: &[(&str, &str)] = &[
    ("'(a . (b . (c)))", "(a b c)"),
    ("'(1 (2) () . x)", "(1 (2) nil . x)"),
    ("''a", "(quote a)"),
    ("(list (eq 'nil '()) (eq 't t) (eq 'a 'A) (eq '(1) '(1)))", "(t t nil nil)"),
    ("(list (if 0 1 2) (if \"\" 1 2) (if nil 1 2) (if nil 1))", "(1 1 2 nil)"),
    ("(list (cond) (cond (nil 1)) (cond (5) (t 6)) (cond (nil) (else 1 2)))", "(nil nil 5 2)"),
    ("(list (and) (and 1 2) (and nil (car 0)) (or) (or nil 2) (or 1 (car 0)))", "(t 2 nil nil 2 1)"),
    ("(if (or (and 1 nil) (not (cond (1 nil) (t 2)))) 'yes 'no)", "yes"),
    ("(list (begin) (begin 1 2))", "(nil 2)"),
    ("(let ((a 1) (b 2)) (let ((a b) (b a)) (list a b)))", "(2 1)"),
    ("(let ((a (let ((x 1)) x)) (b (let ((y 2)) y))) (list a b))", "(1 2)"),
    ("(let* ((a 1) (a (+ a 1)) (b a)) (list a b))", "(2 2)"),
    ("(let loop ((i 3) (all nil)) (if (= i 0) all (loop (- i 1) (cons i all))))", "(1 2 3)"),
    ("(letrec ((f (lambda (n) (if (= n 0) 'f (g (- n 1))))) (g (lambda (n) (f n)))) (f 3))", "f"),
    ("((lambda (x) (define (f) (g)) (begin (define (g) x)) (f)) 7)", "7"),
    ("(list ((lambda all all)) ((lambda (a . rest) rest) 1 2 3))", "(nil (2 3))"),
    ("((lambda (a b c d e . f) (list f e a)) 1 2 3 4 5 6 7)", "((6 7) 5 1)"),
    ("((lambda (a b c d . e) (list e d)) 1 2 3 4)", "(nil 4)"),
    ("((((lambda (a) (lambda (b) (lambda (c) (list a b c)))) 1) 2) 3)", "(1 2 3)"),
    ("(let ((n 0)) (let ((up (lambda () (set! n (+ n 1))))) (list (up) (up) n)))", "(1 2 2)"),
    ("(let ((x 1)) (+ x (begin (set! x 10) x)))", "11"),
    ("(let ((if list) (t 3) (car cdr)) (if t (car '(1 2))))", "(3 (2))"),
    ("(define answer 42)", "answer"),
    ("(list (set! answer 43) answer)", "(43 43)"),
];

#[test]
fn special_forms() {
    values(FORMS);
}

#[test]
fn primitives() {
    values(&[
        ("(list (+) (*) (- 5) (+ 1 2 3) (- 10 1 2) (* 2 -3 4) (/ 100 5 2))", "(0 1 -5 6 7 -24 10)"),
        ("(list (/ -7 2) (remainder -7 2) (modulo -7 2) (modulo 7 -2))", "(-3 -1 1 -1)"),
        ("(list (< 1 2) (< 2 1) (> -1 -2) (= 1 1 1) (< 1 3 2) (<= 1 1) (>= 1 2))", "(t nil t t nil t nil)"),
        (
            "(list (+ 4611686018427387902 1) (* -2305843009213693952 2))",
            "(4611686018427387903 -4611686018427387904)",
        ),
        ("(list (atom nil) (atom 'a) (atom car) (atom '(1)) (pair? '(1)) (null? 0))", "(t t t nil t nil)"),
        ("(list (number? 1) (symbol? 'a) (symbol? nil) (string? \"\") (procedure? car))", "(t t nil t t)"),
        ("(set-cdr! (set-car! (cons 1 2) 3) 4)", "(3 . 4)"),
        (
            "(list (length '(1 2)) (reverse '(1 2)) (append) (append '(1) nil '(2 3) 4))",
            "(2 (2 1) nil (1 2 3 . 4))",
        ),
        ("(list (equal '(1 (\"a\")) '(1 (\"a\"))) (equal '(1 2) '(1 3)))", "(t nil)"),
        ("(list (string-append \"a\" (symbol->string 'é) (number->string -1)))", "(\"aé-1\")"),
        (r#"(list (string-length "潮é") "a\"\\\n")"#, r#"(2 "a\"\\\n")"#),
        ("(list (apply + '(1 2 3 4 5 6 7 8 9 10)) (apply apply (list cons '(1 2))))", "(55 (1 . 2))"),
        (
            "(list car (lambda () 1) (let ((f (lambda () 1))) f))",
            "(#<primitive car> #<closure> #<closure f>)",
        ),
    ]);
}

#[test]
fn cyclic_data_prints_with_labels() {
    values(&[
        ("(define (ring . items) (let ((p (cons 1 items))) (set-cdr! items p) p))", "ring"),
        ("(ring 2)", "#0=(1 2 . #0#)"),
        ("(cons 0 (ring 2))", "(0 . #0=(1 2 . #0#))"),
        ("(let ((p (list 1))) (set-car! p p))", "#0=(#0#)"),
        ("(let ((r (ring 2))) (list r (ring 3) r))", "(#0=(1 2 . #0#) #1=(1 3 . #1#) #0#)"),
        ("(let ((shared (list 1))) (list shared shared))", "((1) (1))"),
        ("(list (equal (ring 2) (ring 2)) (equal (ring 2) (ring 3)))", "(t nil)"),
    ]);
}

#[test]
fn deeply_nested_data_prints() {
    let program = "(let nest ((n 100000) (x 1)) (if (= n 0) x (nest (- n 1) (list x))))";
    prints(program, &format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000)));
}

#[test]
fn tail_calls_take_no_stack() {
    // More calls than fit on the stack in either engine, through every tail position.
    let program = "(define (ping n) (cond ((= n 0) 'done) (t 1 (let ((m (- n 1))) (begin 1 (pong m))))))
                   (define (pong n) (if n (and t (or nil (ping n)))))
                   (ping 30000000)";
    prints(program, "done");
    let program = "(define (many n a b c d) (if (= n 0) 'done (apply rest (list (- n 1)))))
                   (define (rest . all) (many (car all) 1 2 3 4))
                   (rest 5000000)";
    prints(program, "done");
}

#[test]
fn recursion_may_be_very_deep() {
    prints("(define (depth n) (if (= n 0) 0 (+ 1 (depth (- n 1))))) (depth 500000)", "500000");
}

#[test]
fn each_turn_of_a_loop_has_its_own_variables() {
    let program =
        "(define (collect n all) (if (= n 0) all (collect (- n 1) (cons (lambda () (set! n (* n 10))) all))))
                   (let ((all (collect 2 nil))) (list ((car all)) ((car all)) ((car (cdr all)))))";
    prints(program, "(10 100 20)");
}

#[test]
fn any_name_can_be_redefined() {
    prints("(define (f) (+ 5 3)) (print (f)) (set! + -) (f)", "8\n2");
    prints("(define (f) (and 1 2)) (define and list) (f)", "(1 2)");
    prints("(define (f n) (if (= n 0) 'old (f 0))) (define g f) (define (f n) 'new) (g 1)", "new");
}

#[test]
fn files_may_be_saved_in_any_way() {
    prints("\u{feff}; café\r\n(define\tλ\r\n  \"a\r\nb\")\r\n\r\n(list λ) ; the end", r#"("a\nb")"#);
    prints("; nothing\n", "");
}

#[test]
fn wide_and_deep_source_runs() {
    prints(&format!("(+ {})", "1 ".repeat(2000)), "2000");
    prints(&format!("{}0{}", "(+ 1 ".repeat(500), ")".repeat(500)), "500");
    prints(&format!("(atom '{}{})", "(".repeat(9998), ")".repeat(9998)), "nil");
}

#[test]
fn a_lambda_too_large_to_compile_is_evaluated() {
    let body = format!("{}x{}", "(+ (id x) ".repeat(9000), ")".repeat(9000));
    let program = format!("(define (id x) x) (define (large x) {body}) (- (large 1))");
    let [_, mixed] = run(&["--stats"], &program);
    mixed.assert_prints("-9001");
    assert_eq!(mixed.statistic("compiled functions"), 1);
}

#[test]
fn eval_zl_runs_programs_and_itself() {
    let evaluator = sample("eval.zl");
    let evaluated = |program: &str| format!("{evaluator} (eval-program '({program}))");
    for name in ["forms.zl", "list-sum.zl", "tour.zl", "eval.zl"] {
        prints(&evaluated(&sample(name)), &sample(&format!("{name}.out")));
    }
    let program: String = FORMS.iter().map(|(form, _)| format!("(print {form})")).collect();
    let expected: String = FORMS.iter().map(|(_, value)| format!("{value}\n")).collect();
    prints(&evaluated(&(program + "nil")), &(expected + "nil"));
}
