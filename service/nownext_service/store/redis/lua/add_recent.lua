-- KEYS: the recent records. ARGV: how many to keep, the first sequence number, then the records.
local newest = tonumber(redis.call("ZRANGE", KEYS[1], -1, -1, "WITHSCORES")[2] or ARGV[2])
for position = 3, #ARGV do
  local record = ARGV[position]
  if #record == 16 then
    -- Removing comes first, because a full Redis lets a script go on once it has written.
    redis.call("ZREM", KEYS[1], record)
  end
  -- A merge is kept after an erasure too, so that the next erasure finds the visitor.
  if record:sub(17, 17) == "<" or not redis.call("ZSCORE", KEYS[1], record:sub(1, 16)) then
    newest = newest + redis.call("ZADD", KEYS[1], "NX", string.format("%.0f", newest + 1), record)
  end
end
redis.call("ZREMRANGEBYSCORE", KEYS[1], "-inf", string.format("%.0f", newest - tonumber(ARGV[1])))
