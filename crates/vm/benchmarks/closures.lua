-- closures.na in Lua.
local function counter(count)
  return function(step) count = count + step; return count end
end

local function compose(f, g)
  return function(x) return f(g(x)) end
end

local total = 0
for i = 0, 3000000 - 1 do
  local both = compose(counter(i), counter(1))
  total = total + both(1) + both(2)
end
print(total)
