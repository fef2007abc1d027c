local function each(key)
  return redis.call("HGETALL", key)
end
