-- KEYS: the recent records, and the same by user. ARGV: how many to keep, the first sequence number, then the records.
local newest = tonumber(redis.call("ZRANGE", KEYS[1], -1, -1, "WITHSCORES")[2] or ARGV[2])
for position = 3, #ARGV do
  local record = ARGV[position]
  -- A merge is kept after an erasure too, so that the next erasure finds the visitor.
  if record:sub(17, 17) == "<" or not redis.call("ZSCORE", KEYS[1], record:sub(1, 16)) then
    newest = newest + redis.call("ZADD", KEYS[1], "NX", string.format("%.0f", newest + 1), record)
    redis.call("ZADD", KEYS[2], 0, record)
  end
end
local last_to_go = string.format("%.0f", newest - tonumber(ARGV[1]))
for _, record in ipairs(redis.call("ZRANGEBYSCORE", KEYS[1], "-inf", last_to_go)) do
  redis.call("ZREM", KEYS[2], record)
end
redis.call("ZREMRANGEBYSCORE", KEYS[1], "-inf", last_to_go)
