-- strings.na in Lua.
local lines = {}
for i = 1, 1000 do lines[i] = "" end

local total = 0
for i = 0, 300000 - 1 do
  local line = ""
  for j = 0, 15 do line = line .. "item " .. (i + j) .. ", " end
  if line ~= lines[i % 1000 + 1] then total = total + #line end
  lines[i % 1000 + 1] = line
end
print(total)
