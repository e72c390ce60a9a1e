//! What the Lisp asks of the collector.

use std::fs;

use crate::{run, sample, samples};

/// How many collections a long sample suffers under stress.
const COLLECTIONS: u64 = 500;

#[test]
fn every_sample_gives_its_output_normally_and_under_stress() {
    let names =
        fs::read_dir(samples()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.ends_with(".zl")).collect();
    assert!(!names.is_empty());
    for name in names {
        let (program, expected) = (sample(&name), sample(&format!("{name}.out")));
        let normal = run(&["--stats"], &program);
        normal.iter().for_each(|run| run.assert_prints(&expected));

        let allocations = normal[0].statistic("allocations");
        let period = if allocations < 10 * COLLECTIONS { 1 } else { allocations / COLLECTIONS };
        for run in run(&["--stats", &format!("--gc-stress={period}")], &program) {
            run.assert_prints(&expected);
            assert!(run.statistic("collections") >= run.statistic("allocations") / period / 2, "{name}");
        }
    }
}

#[test]
fn a_pair_held_only_in_a_compiled_frame_survives() {
    // With so few cells, a pair that was freed by mistake is soon overwritten.
    let [_, compiled] = run(&["--stats", "--cells", "400"], &sample("frames.zl"));
    compiled.assert_prints("10100");
    assert!(compiled.statistic("compiled functions") >= 2);
    assert!(compiled.statistic("collections") >= 10);

    // The 200 pairs are still counted as live at the deepest point, so fewer cells do not do.
    let [_, compiled] = run(&["--cells", "200"], &sample("frames.zl"));
    compiled.assert_fails("out of memory");
}

#[test]
fn cells_bound_the_pairs_in_use() {
    for run in run(&["--cells", "256"], &sample("fib.zl")) {
        run.assert_prints("6765");
    }
    for run in run(&["--cells", "512"], &sample("list-sum.zl")) {
        run.assert_fails("out of memory: all 512 cells are in use");
    }
    for run in run(&["--cells", "1000"], &sample("list-sum.zl")) {
        run.assert_prints("500500");
    }
}

#[test]
fn dead_cycles_give_their_cells_back() {
    for run in run(&["--stats", "--cells", "64"], &sample("rings.zl").replace("2000000", "2000")) {
        run.assert_prints("2001000");
        assert!(run.statistic("collections") >= 4000 / 64);
    }
}

#[test]
fn dead_frames_hold_no_cells() {
    // There is room for one list or tree, but not for the last one as well.
    let programs = [
        "(define (make n) (if (> n 0) (cons n (make (- n 1)))))
         (define (count list) (if list (+ 1 (count (cdr list))) 0))
         (define (repeat n total) (if (= n 0) total (repeat (- n 1) (+ total (count (make 255))))))",
        "(define (make depth) (if (> depth 0) (cons (make (- depth 1)) (make (- depth 1)))))
         (define (count tree) (if tree (+ 1 (count (car tree)) (count (cdr tree))) 0))
         (define (repeat n total) (if (= n 0) total (let ((tree (make 8))) (repeat (- n 1) (+ total (count tree))))))",
    ];
    for program in programs {
        for run in run(&["--cells", "320"], &format!("{program} (repeat 1 0) (repeat 20 0)")) {
            run.assert_prints("5100");
        }
    }
}

#[test]
fn walking_an_endless_list_lets_go_of_its_head() {
    let programs = [
        "(define (walk pair n) (if (= n 0) 'done (walk (cdr (set-cdr! pair (list n))) (- n 1))))
         (walk (list 0) 1000000)",
        "(define (delay make) (let ((value nil)) (lambda () (or value (set! value (make))))))
         (define (from n) (cons n (delay (lambda () (from (+ n 1))))))
         (define (walk stream n) (if (= n 0) 'done (walk ((cdr stream)) (- n 1))))
         (car (list (walk (from 0) 300000)))",
    ];
    for program in programs {
        for run in run(&["--max-heap=8M"], program) {
            run.assert_prints("done");
        }
    }
}

#[test]
fn a_pair_takes_16_bytes() {
    let program = "(define (build n rest) (if (= n 0) rest (build (- n 1) (cons n rest))))
                   (define numbers (build 1000000 nil))
                   (gc)";
    for run in run(&["--stats"], program) {
        assert!((16_000_000..16_200_000).contains(&run.statistic("live bytes")), "{run:?}");
    }
}

#[test]
fn garbage_runs_in_constant_memory() {
    let program = r#"(define (spin n)
                       (let ((self (list (string-append "item " (number->string n)) nil)))
                         (set-car! (cdr self) (lambda () (set! self nil))))
                       (if (> n 0) (spin (- n 1)) 'done))
                     (spin 500000)"#;
    for run in run(&["--stats", "--max-heap=8M"], program) {
        run.assert_prints("done");
        assert!(run.statistic("bytes reclaimed") > 40 << 20);
    }
}

#[test]
fn an_exhausted_heap_is_an_error() {
    let growths = [
        "(cons x x)",
        "(lambda () x)",
        "(string-append x x)",
        "((lambda rest rest) x x x x x x)",
        "(let ((y x)) (lambda () (set! y y)))",
    ];
    for growth in growths {
        for run in run(&["--max-heap=8M"], &format!("(define (grow x)\n(grow {growth}))\n(grow \"seed\")")) {
            run.assert_fails("error: out of memory");
            run.assert_fails("/dev/stdin:2:");
        }
    }
}
