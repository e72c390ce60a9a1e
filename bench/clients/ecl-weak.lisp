;; Fills a weak table with keys that die young. ECL takes the collector's lock for each entry that it probes.
(defun main ()
  (let ((table (make-hash-table :test 'eq :weakness :key))
        (recent (make-array 100)))
    (print (loop for i below 200000
                 sum (let ((key (list i)))
                       (setf (aref recent (mod i 100)) key
                             (gethash key table) i)
                       (gethash key table))))))
