;; Walks a lazy stream, of which one cell is live. A single stale pointer keeps every cell that follows it.
(defun from (n)
  (cons n (lambda () (from (1+ n)))))

(defun main ()
  (let ((stream (from 0)))
    (dotimes (i 8000000)
      (setf (cdr stream) (funcall (cdr stream))
            stream (cdr stream)))
    (print (car stream))))
