local function each(users, open, shown, totals, measures, sums, history, user)
  if redis.call("STRLEN", history) > 0 then return end
  redis.call("HDEL", measures, user)
  redis.call("HDEL", users, user)
end
