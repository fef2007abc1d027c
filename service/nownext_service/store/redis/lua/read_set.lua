local function each(index, key, name, known_generation, known_length)
  local generation, length = (redis.call("HGET", index, name) or ""):match("(%S+) (%d+)")
  if not generation then return {"", 0, ""} end
  local goes_on = generation == known_generation and tonumber(known_length) <= tonumber(length)
  return {generation, length, redis.call("GETRANGE", key, goes_on and known_length or 0, length)}
end
