-- KEYS: the bucket's sizes, the user's history. ARGV: the user's mark, the history that is expected, the new one.
if ((redis.call("GET", KEYS[2]) or ""):match("\255.*") or "") ~= ARGV[2] then return 0 end
redis.call("HDEL", KEYS[1], ARGV[1])
if ARGV[3] == "" then redis.call("DEL", KEYS[2]) else redis.call("SET", KEYS[2], ARGV[3]) end
return 1
