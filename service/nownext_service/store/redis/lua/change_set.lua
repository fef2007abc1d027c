-- KEYS: the index of the item sets, their revision, and one set. An entry of the index is "GENERATION LENGTH ROOM".
-- ARGV: the new revision, the set's name, what to do, and that action's own arguments.
-- Returns 1 if it was done, 0 if not, and -1 if there are too many sets.
local index, key, name, action = KEYS[1], KEYS[3], ARGV[2], ARGV[3]
local generation, length, room = (redis.call("HGET", index, name) or ""):match("(%S+) (%d+) (%d+)")

if action == "append" then
  local steps, count = ARGV[4], tonumber(ARGV[5])
  if not generation or count > tonumber(room) then return 0 end
  redis.call("HSET", index, name, string.format("%s %d %d", generation, redis.call("APPEND", key, steps), room - count))
elseif action == "write" then
  local steps, entry, expected, most = ARGV[4], ARGV[5], ARGV[6], tonumber(ARGV[7])
  if expected ~= "any" and expected ~= (generation or "") .. " " .. (length or 0) then return 0 end
  if not generation and redis.call("HLEN", index) >= most then return -1 end
  redis.call("SET", key, steps)
  redis.call("HSET", index, name, entry)
else
  if not generation then return 0 end
  redis.call("UNLINK", key)
  redis.call("HDEL", index, name)
end
redis.call("SET", KEYS[2], ARGV[1])
return 1
