-- KEYS: the items' revisions, the attributes' types and counts, then a hash for each field. Attributes are the last.
-- ARGV: the most attributes; the length of a list of names and types, and that list; then for each item its id, and
-- each field as JSON, or "" to keep its value. An item's attributes are lines of `"name":`, a tab, and the value.
-- Returns nothing, or a refusal: an attribute and its type, or two empty texts if there are too many.
local revisions, types, counts, attributes = KEYS[1], KEYS[2], KEYS[3], KEYS[#KEYS]
local most, first_item = tonumber(ARGV[1]), 3 + tonumber(ARGV[2])

local new, named = {}, {}
for at = 3, first_item - 1, 2 do
  local name, stored = ARGV[at], redis.call("HGET", types, ARGV[at])
  named[name] = true
  if stored ~= ARGV[at + 1] then
    if tonumber(redis.call("HGET", counts, name) or 0) > 0 then return {name, stored} end
    new[#new + 1] = at
  end
end
if #new > 0 then
  local total, unused = (first_item - 3) / 2, {}
  for _, name in ipairs(redis.call("HKEYS", types)) do
    if not named[name] then
      total = total + 1
      if tonumber(redis.call("HGET", counts, name) or 0) == 0 then unused[#unused + 1] = name end
    end
  end
  if total - #unused > most then return {"", ""} end
  for position = 1, total - most do
    redis.call("HDEL", types, unused[position])
    redis.call("HDEL", counts, unused[position])
  end
  for _, at in ipairs(new) do redis.call("HSET", types, ARGV[at], ARGV[at + 1]) end
end

local differences = {}
local function with_changes(stored, changes)
  local lines, places = {}, {}
  for line in stored:gmatch("[^\n]+") do
    lines[#lines + 1] = line
    places[line:sub(1, line:find("\t", 1, true) - 2)] = #lines
  end
  for line in changes:gmatch("[^\n]+") do
    local name = line:sub(1, line:find("\t", 1, true) - 2)
    local place = places[name] or #lines + 1
    local had, has = lines[place] ~= nil and lines[place]:sub(-5) ~= "\tnull", line:sub(-5) ~= "\tnull"
    if had ~= has then differences[name] = (differences[name] or 0) + (has and 1 or -1) end
    lines[place] = line
  end
  return table.concat(lines, "\n")
end

local revision = tonumber(redis.call("ZRANGE", revisions, -1, -1, "WITHSCORES")[2] or 0)
for item = first_item, #ARGV, #KEYS - 2 do
  local item_id = ARGV[item]
  revision = revision + 1
  redis.call("ZADD", revisions, revision, item_id)
  for field = 4, #KEYS do
    local value = ARGV[item + field - 3]
    if value ~= "" then
      if field == #KEYS then value = with_changes(redis.call("HGET", attributes, item_id) or "", value) end
      redis.call("HSET", KEYS[field], item_id, value)
    end
  end
end
for name, difference in pairs(differences) do redis.call("HINCRBY", counts, name, string.format("%d", difference)) end
