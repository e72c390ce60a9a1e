;; Bignums, a thread, finalizers and weak pointers, amid enough garbage for several collections.
;; Both threads run finalizers, so the count is atomic.
(defvar *finalized* (list 0))
(defvar *kept* (loop for i below 100 collect (vector i)))
(defvar *strong* (mapcar #'ext:make-weak-pointer *kept*))
(defvar *weak* (loop for i below 1000 collect (ext:make-weak-pointer (vector i))))

(dotimes (i 1000)
  (ext:set-finalizer (vector i) (lambda (object) (declare (ignore object)) (mp:atomic-incf (car *finalized*)))))

(defun digits () (length (write-to-string (reduce #'* (loop for i from 1 to 10000 collect i)))))
(defvar *digits* (let ((other (mp:process-run-function 'digits #'digits))) (list (digits) (mp:process-join other))))
(ext:gc t)
(ext:gc t)

(prin1 (list *digits*
             (every #'ext:weak-pointer-value *strong*)
             (< (count-if #'ext:weak-pointer-value *weak*) 100)
             (> (car *finalized*) 900)))
(ext:quit 0)
