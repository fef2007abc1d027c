local function each(erasures, mark, time)
  if tonumber(redis.call("HGET", erasures, mark) or -1) < tonumber(time) then redis.call("HSET", erasures, mark, time) end
end
