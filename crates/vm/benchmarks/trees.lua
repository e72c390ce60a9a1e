-- trees.na in Lua.
local function build(depth)
  if depth == 0 then return { false, false } end
  return { build(depth - 1), build(depth - 1) }
end

local function count(tree)
  if not tree[1] then return 1 end
  return 1 + count(tree[1]) + count(tree[2])
end

local kept = build(17)
local total = 0
for depth = 4, 16, 4 do
  for _ = 1, 1 << (20 - depth) do total = total + count(build(depth)) end
end
print(total + count(kept))
