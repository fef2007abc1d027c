-- KEYS: the totals, the writer's last sequence number. ARGV: this sequence number, then fields and amounts.
if tonumber(redis.call("GET", KEYS[2]) or 0) >= tonumber(ARGV[1]) then return end
redis.call("SET", KEYS[2], ARGV[1], "EX", 86400)
for field = 2, #ARGV, 2 do redis.call("HINCRBY", KEYS[1], ARGV[field], ARGV[field + 1]) end
