local function each(users, open, shown, totals, user)
  local record = redis.call("HGET", users, user)
  return record and {record, redis.call("ZSCORE", open, user) or "0", redis.call("HGET", shown, user) or ""}
end
