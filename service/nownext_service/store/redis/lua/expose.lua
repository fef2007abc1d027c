-- A user's record is "STATE TIME CELL", where STATE is "-" while open, then 0 or 1.
-- What they were shown has the form of a history.
local function each(erasures, users, open, shown, totals, user, mark, cell, time, due, items, limit)
  -- The time can be one past the newest event that the user had, and so one past their erasure.
  if time - 1 <= tonumber(redis.call("HGET", erasures, mark) or -1) then return end
  if redis.call("HEXISTS", erasures, mark .. ":merged") == 1 then return end
  local record = redis.call("HGET", users, user)
  if not record then
    redis.call("HSET", users, user, "- " .. time .. " " .. cell)
    redis.call("ZADD", open, due, user)
    redis.call("HINCRBY", totals, cell .. ":users", 1)
  elseif record:sub(1, 1) ~= "-" then
    return
  end
  if items == "" then return end
  local old = redis.call("HGET", shown, user) or ""
  local parts, size, ending = {old}, #old, string.format("\254\254%012x", time)
  for item in items:gmatch("\255[^\255]+") do
    if size < tonumber(limit) and not old:find(item .. "\254", 1, true) then
      parts[#parts + 1], size = item .. ending, size + #item + #ending
    end
  end
  if #parts > 1 then redis.call("HSET", shown, user, table.concat(parts)) end
end
