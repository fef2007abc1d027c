local function each(users, open, shown, totals, measures, sums, user)
  local record = redis.call("HGET", users, user)
  return record and {
    record, redis.call("ZSCORE", open, user) or "0", redis.call("HGET", shown, user) or "",
    redis.call("HGET", measures, user) or "",
  }
end
