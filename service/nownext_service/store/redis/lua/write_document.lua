-- KEYS: the document. ARGV: its new text, the revision that it must have, and its new one.
local revision = redis.call("HGET", KEYS[1], "revision") or "0"
if revision == ARGV[3] then return 1 end -- The client has sent this very write again.
if revision ~= ARGV[2] then return 0 end
redis.call("HSET", KEYS[1], "text", ARGV[1], "revision", ARGV[3])
return 1
