-- KEYS: the recent records, and the same by user. ARGV: a sequence number, and how many records after it to list.
-- Returns the last one's number, or nothing at the end.
local found = redis.call("ZRANGEBYSCORE", KEYS[1], "(" .. ARGV[1], "+inf", "WITHSCORES", "LIMIT", 0, ARGV[2])
for position = 1, #found, 2 do
  redis.call("ZADD", KEYS[2], 0, found[position])
end
return found[#found]
