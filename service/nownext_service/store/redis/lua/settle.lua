local function each(users, open, shown, totals, measures, sums, user, converted, own)
  if redis.call("ZREM", open, user) == 0 then return end
  local record = redis.call("HGET", users, user)
  local cell = record:match("%S+$")
  redis.call("HDEL", shown, user)
  redis.call("HSET", users, user, converted .. record:sub(2))
  redis.call("HINCRBY", totals, cell .. ":closed", 1)
  redis.call("HINCRBY", totals, cell .. ":conversions", converted)
  if own ~= "" then
    redis.call("HSET", measures, user, own)
    add_sums(sums, cell, own, 1)
  end
end
