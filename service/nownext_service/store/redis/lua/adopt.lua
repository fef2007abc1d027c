-- Follows forget.lua. It gives a user another's record, unless their own is at least as old.
local forget = each
local function each(erasures, users, open, shown, totals, measures, sums, user, mark, record, due, items, measured)
  local state, time, cell = record:match("(%S+) (%d+) (%S+)")
  local own = redis.call("HGET", users, user)
  if time - 1 <= tonumber(redis.call("HGET", erasures, mark) or -1) then return end
  if own and tonumber(own:match("%S+ (%d+)")) <= tonumber(time) then return end
  items = (redis.call("HGET", shown, user) or "") .. items
  forget(users, open, shown, totals, measures, sums, user)
  redis.call("HSET", users, user, record)
  redis.call("HINCRBY", totals, cell .. ":users", 1)
  if state == "-" then
    redis.call("ZADD", open, due, user)
    if items ~= "" then redis.call("HSET", shown, user, items) end
  else
    redis.call("HINCRBY", totals, cell .. ":closed", 1)
    redis.call("HINCRBY", totals, cell .. ":conversions", state)
  end
  if measured ~= "" then
    redis.call("HSET", measures, user, measured)
    add_sums(sums, cell, measured, 1)
  end
end
