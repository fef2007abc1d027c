local function each(users, history, user)
  return redis.call("STRLEN", history) == 0 and redis.call("HDEL", users, user)
end
