-- KEYS: the recent records, and the same by user. ARGV: the user's mark, and the first sequence number.
local newest = tonumber(redis.call("ZRANGE", KEYS[1], -1, -1, "WITHSCORES")[2] or ARGV[2])
-- Removing comes first, because a full Redis lets a script go on once it has written.
redis.call("ZREM", KEYS[1], ARGV[1])
local marks, is_listed = {ARGV[1]}, {[ARGV[1]] = true}
for _, mark in ipairs(marks) do
  for _, record in ipairs(redis.call("ZRANGE", KEYS[2], "(" .. mark, "(" .. mark .. "\255\255", "BYLEX")) do
    redis.call("ZREM", KEYS[1], record)
    redis.call("ZREM", KEYS[2], record)
    local visitor = record:sub(17, 17) == "<" and record:sub(18)
    if visitor and not is_listed[visitor] then
      is_listed[visitor] = true
      marks[#marks + 1] = visitor
    end
  end
  newest = newest + 1
  redis.call("ZADD", KEYS[1], string.format("%.0f", newest), mark)
  redis.call("ZADD", KEYS[2], 0, mark)
end
