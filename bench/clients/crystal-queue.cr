# Passes strings through a long queue. Each outlives several collections, and the oldest are the ones that die.
queue = Deque(String).new
total = 0_i64
24_000_000.times do |i|
  queue << i.to_s
  total += queue.shift.size if queue.size > 2_000_000
end
puts total
