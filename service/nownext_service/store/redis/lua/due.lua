local function each(users, open, shown, totals, measures, sums, time, limit)
  local found = {}
  for position, user in ipairs(redis.call("ZRANGEBYSCORE", open, "-inf", time, "LIMIT", 0, limit)) do
    found[position] = {user, redis.call("HGET", users, user), redis.call("HGET", shown, user) or ""}
  end
  return found
end
