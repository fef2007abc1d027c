-- KEYS: the visitor's bucket's erasures. ARGV: their merged mark, the link that is expected, what to leave or "".
if redis.call("HGET", KEYS[1], ARGV[1]) ~= ARGV[2] then return end
-- Deleting comes first, because a full Redis lets a script go on once it has written.
redis.call("HDEL", KEYS[1], ARGV[1])
if ARGV[3] ~= "" then redis.call("HSET", KEYS[1], ARGV[1], ARGV[3]) end
