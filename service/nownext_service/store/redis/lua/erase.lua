-- KEYS: the bucket's erasures and sizes, the user's history.
-- ARGV: the user's erasure mark, the time, and the latest time that can be real.
local erased_at, latest = tonumber(ARGV[2]), tonumber(ARGV[3])
local function cover(time) if time <= latest then erased_at = math.max(erased_at, time) end end
for time in (redis.call("GET", KEYS[3]) or ""):gmatch("\254[^\254\255]*\254(%x+)") do cover(tonumber(time, 16)) end
cover(tonumber(redis.call("HGET", KEYS[1], ARGV[1]) or 0))
-- Deleting comes first, because a full Redis lets a script go on once it has written.
redis.call("DEL", KEYS[3])
redis.call("HDEL", KEYS[2], ARGV[1])
redis.call("HSET", KEYS[1], ARGV[1], string.format("%.0f", erased_at))
