local function each(sizes, key, mark, before)
  -- The newest record ends within these bytes, whatever its extension.
  local newest = redis.call("GETRANGE", key, -512, -1):match("^.*\254(%x+)")
  if not newest or tonumber(newest, 16) >= tonumber(before) then return 0 end
  redis.call("DEL", key)
  redis.call("HDEL", sizes, mark)
  return 1
end
