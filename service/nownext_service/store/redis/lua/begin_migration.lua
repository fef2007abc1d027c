-- KEYS: the store's description. ARGV: today's format version.
if tonumber(redis.call("HGET", KEYS[1], "format_version")) < tonumber(ARGV[1]) then
  redis.call("HSET", KEYS[1], "format_version", ARGV[1], "migrating", 1)
end
