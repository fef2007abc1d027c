-- KEYS: the bucket's erasures, the user's history. ARGV: the user's erasure mark, the time.
local newest = tonumber(redis.call("GETRANGE", KEYS[2], -12, -1), 16) or 0
local earlier = tonumber(redis.call("HGET", KEYS[1], ARGV[1]) or 0)
-- Deleting comes first, because a full Redis lets a script go on once it has written.
redis.call("DEL", KEYS[2])
redis.call("HSET", KEYS[1], ARGV[1], string.format("%.0f", math.max(tonumber(ARGV[2]), newest, earlier)))
