;; Resumes 100,000 generators in turn. Each step captures a continuation and stores it in one old, large vector.
(define count 100000)
(define tag (make-prompt-tag))
(define (generate)
  (let loop ((next 0))
    (abort-to-prompt tag next)
    (loop (+ next 1))))

(define generators (make-vector count generate))
(define (step index)
  (call-with-prompt tag
    (vector-ref generators index)
    (lambda (rest value)
      (vector-set! generators index rest)
      value)))

(let loop ((i 0) (sum 0))
  (if (< i 4000000)
      (loop (+ i 1) (+ sum (step (modulo i count))))
      (format #t "~a\n" sum)))
