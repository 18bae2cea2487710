local Cell = {}
Cell.__index = Cell
Cell.__add = function(a, b) return setmetatable({ x = a.x + b.x, y = a.y * 0.5 + b.y }, Cell) end
local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
local sieve, primes, sum = {}, {}, setmetatable({ x = 0, y = 0 }, Cell)
for i = 2, 60000 do
  if not sieve[i] then
    table.insert(primes, i)
    for j = i * i, 60000, i do sieve[j] = true end
  end
end
for i, prime in ipairs(primes) do
  sum = sum + { x = prime & 0xff ~ i >> 1, y = math.sin(prime) }
  sum.x = sum.x + select("#", string.byte(tostring(prime), 1, -1)) + string.unpack("<i4", string.pack("<i4", i))
end
while #primes > 5000 do table.remove(primes, 1) end
print(size(tree(14)), sum.x)
