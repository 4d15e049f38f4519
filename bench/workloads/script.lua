-- Calls, tables, strings, the collector and the compiler; errors and yields, which longjmp.
local state = 1
local function random(limit)
  state = state * 6364136223846793005 + 1442695040888963407
  return (state >> 33) % limit + 1
end

local function fibonacci(n)
  return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
end

local function grow(depth)
  return depth == 0 and {} or { grow(depth - 1), grow(depth - 1) }
end

local function count_nodes(tree)
  return tree[1] and 1 + count_nodes(tree[1]) + count_nodes(tree[2]) or 1
end

local function sort_numbers(count)
  local numbers = {}
  for i = 1, count do numbers[i] = random(1000000) end
  table.sort(numbers, function(a, b) return a > b end)
  return numbers[count // 2]
end

local function count_words(count)
  local words, seen, distinct = {}, {}, 0
  for i = 1, count do words[i] = string.format("w%x", random(500)) end
  for word in table.concat(words, " "):gsub("a", "A"):gmatch("%w+") do seen[word] = true end
  for _ in pairs(seen) do distinct = distinct + 1 end
  return distinct
end

local function catch_errors(count)
  local caught = 0
  for i = 1, count do
    if not pcall(function() assert(i % 3 ~= 0, "a multiple of three") end) then
      caught = caught + 1
    end
  end
  return caught
end

local function sum_yields(count)
  local sum = 0
  for value in coroutine.wrap(function() for i = 1, count do coroutine.yield(i) end end) do
    sum = sum + value
  end
  return sum
end

local function compile(count)
  local sum = 0
  for i = 1, count do
    sum = sum + load(("local s = 0 for i = 1, %d do s = s + i * i end return s"):format(i))()
  end
  return sum
end

local checksum = 0
for _ = 1, ROUNDS do
  checksum = checksum * 31 + fibonacci(19) + count_nodes(grow(10)) + sort_numbers(1000)
    + count_words(1000) + catch_errors(JUMPS) + sum_yields(JUMPS) + compile(50)
end
print(checksum)
