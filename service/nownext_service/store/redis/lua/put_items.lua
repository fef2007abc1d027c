-- KEYS: the items' revisions, then a hash for each field.
-- ARGV: for each item its id, then each field as JSON, or "" to keep its value.
local revision = tonumber(redis.call("ZRANGE", KEYS[1], -1, -1, "WITHSCORES")[2] or 0)
for item = 1, #ARGV, #KEYS do
  revision = revision + 1
  redis.call("ZADD", KEYS[1], revision, ARGV[item])
  for field = 2, #KEYS do
    local value = ARGV[item + field - 1]
    if value ~= "" then redis.call("HSET", KEYS[field], ARGV[item], value) end
  end
end
