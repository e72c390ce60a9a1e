;; Threads, a guardian and a weak table, amid enough garbage for several collections.
(use-modules (ice-9 threads) (srfi srfi-1))

(define (sum-of-lists count)
  (fold (lambda (i sum) (+ sum (apply + (iota 1000)))) 0 (iota count)))

(define guardian (make-guardian))
(define table (make-weak-key-hash-table))
(define kept (map list (iota 100)))

(for-each (lambda (key) (hashq-set! table key #t)) kept)
(for-each (lambda (i) (hashq-set! table (list i) #t) (guardian (vector i))) (iota 1000))

(define sums (map join-thread (map (lambda (i) (call-with-new-thread (lambda () (sum-of-lists 500)))) (iota 4))))
(gc)
(gc)
(define guarded (let count ((n 0)) (if (guardian) (count (+ n 1)) n)))

(write (list (apply + sums)
             (every (lambda (key) (hashq-ref table key)) kept)
             (< (hash-fold (lambda (key value n) (+ n 1)) 0 table) 200)
             (> guarded 900)))
