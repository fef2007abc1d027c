-- KEYS: the bucket's erasures and sizes, the user's history. ARGV: the user's erasure mark, the time.
local newest = tonumber((redis.call("GET", KEYS[3]) or ""):match("^.*\254(%x+)") or "0", 16)
local earlier = tonumber(redis.call("HGET", KEYS[1], ARGV[1]) or 0)
-- Deleting comes first, because a full Redis lets a script go on once it has written.
redis.call("DEL", KEYS[3])
redis.call("HDEL", KEYS[2], ARGV[1])
redis.call("HSET", KEYS[1], ARGV[1], string.format("%.0f", math.max(tonumber(ARGV[2]), newest, earlier)))
