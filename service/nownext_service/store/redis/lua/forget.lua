local function each(users, open, shown, totals, measures, sums, user)
  local record = redis.call("HGET", users, user)
  if not record then return end
  local state, cell = record:sub(1, 1), record:match("%S+$")
  redis.call("HDEL", users, user)
  redis.call("ZREM", open, user)
  redis.call("HDEL", shown, user)
  redis.call("HINCRBY", totals, cell .. ":users", -1)
  if state ~= "-" then redis.call("HINCRBY", totals, cell .. ":closed", -1) end
  if state == "1" then redis.call("HINCRBY", totals, cell .. ":conversions", -1) end
  local own = redis.call("HGET", measures, user)
  if own then
    redis.call("HDEL", measures, user)
    add_sums(sums, cell, own, -1)
  end
end
