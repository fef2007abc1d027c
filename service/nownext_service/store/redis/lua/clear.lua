-- KEYS: the bucket's erasures and sizes, the user's history. ARGV: the user's mark, the history, its newest time.
if ((redis.call("GET", KEYS[3]) or ""):match("\255.*") or "") ~= ARGV[2] then return 0 end
if ARGV[2] == "" then return 1 end
redis.call("DEL", KEYS[3])
redis.call("HDEL", KEYS[2], ARGV[1])
if tonumber(ARGV[3]) > tonumber(redis.call("HGET", KEYS[1], ARGV[1]) or -1) then
  redis.call("HSET", KEYS[1], ARGV[1], ARGV[3])
end
return 1
