-- Merges new records, in time order, into a history. It gives what History.merged gives; codec.py has the format.
--
-- A short history is rewritten. A long one is changed in place, so that a write costs what it adds:
--   * New records are written from their place on, which is nearly always the end.
--   * Records beyond the cap are overwritten with "0". A reader skips all before the first record.
--     When that padding has grown to about a sixth of the records, the history is rewritten without it.
--   * The bucket's `sizes` hash has its length, its padding and its count, which would take a whole read to find.
local RECORD, SHORT = "\255", 1024

local function records_of(packed)
  local records = {}
  for record in packed:gmatch("\255[^\255]+") do records[#records + 1] = record end
  return records
end

-- The history's length in bytes, where its first record starts, its count of records, and all of it if it was read.
local function measure(key, sizes, mark)
  local length = redis.call("STRLEN", key)
  if length == 0 then return {length = 0, start = 0, count = 0, whole = ""} end
  if length > SHORT then
    local noted, start, count = (redis.call("HGET", sizes, mark) or ""):match("(%d+) (%d+) (%d+)")
    if tonumber(noted) == length then
      return {key = key, length = length, start = tonumber(start), count = tonumber(count)}
    end
  end
  local whole, count = redis.call("GET", key), 0
  local at = whole:find(RECORD, 1, true)
  local start = at - 1
  while at do count, at = count + 1, whole:find(RECORD, at + 1, true) end
  return {length = length, start = start, count = count, whole = whole}
end

-- The bytes from offset `from` up to, but not including, `to`.
local function read(history, from, to)
  if from >= to then return "" end
  return history.whole and history.whole:sub(from + 1, to) or redis.call("GETRANGE", history.key, from, to - 1)
end

-- The newest records: at least all of those from this time on.
local function newest_records(history, time)
  local reach = 96
  while true do
    local from = math.max(history.length - reach, history.start)
    local records = records_of(read(history, from, history.length))
    if from == history.start or (records[1] and time_of(records[1]) < time) then return records end
    reach = reach * 8
  end
end

-- The oldest records. The first `count` are whole, and one after them may be cut short.
local function oldest_records(history, count)
  local reach = 48 * count
  while true do
    local to = math.min(history.start + reach, history.length)
    local records = records_of(read(history, history.start, to))
    if to == history.length or #records > count then return records end
    reach = reach * 4
  end
end

-- When a string outgrows its memory, Redis doubles that. A copy has no spare room, and adds no data to the log.
local function release_spare_memory(key, scratch, length)
  local used = redis.pcall("MEMORY", "USAGE", key)
  if type(used) == "number" and used > 1.4 * length + #key + 64 and redis.pcall("COPY", key, scratch, "REPLACE") == 1 then
    if redis.pcall("RENAME", scratch, key).err then redis.call("DEL", scratch) end
  end
end

local function admit(record, known, erased_at, retained_from)
  local time = time_of(record)
  if time <= erased_at then return "e" end
  if known.absorb(record) then return "d" end
  if known.has_in_other_form(record) then return "r" end
  if time <= retained_from then return "o" end
  known.add(record)
  return "a"
end

local function each(erasures, sizes, scratch, key, cap, arrival, evicts, mark, new)
  local cap, arrival = tonumber(cap), tonumber(arrival)
  local marks = redis.call("HMGET", erasures, mark, mark .. ":merged")
  local erased_at, fresh, statuses = tonumber(marks[1] or -1), records_of(new), {}
  if marks[2] and marks[2]:sub(1, 1) == ">" then
    for position, record in ipairs(fresh) do statuses[position] = time_of(record) <= erased_at and "e" or "m" end
    return table.concat(statuses)
  end

  local history = measure(key, sizes, mark)
  local tail = newest_records(history, math.min(time_of(fresh[1]), (arrival or math.huge) - RETRY_WINDOW))
  local known = duplicates(tail, function() return read(history, history.start, history.length) end, arrival)
  local head = history.count + #fresh > cap and oldest_records(history, history.count + #fresh - cap) or {}
  local retained_from = history.count >= cap and time_of(head[1]) or -1
  local positions = {}
  for position, record in ipairs(fresh) do
    statuses[position] = admit(record, known, erased_at, retained_from)
    if statuses[position] == "a" then positions[#positions + 1] = position end
  end
  local without_room = evicts == "1" and 0 or math.max(#positions - math.max(cap - history.count, 0), 0)

  -- `merged` is the history from its first change on. It has `moved` old records, which began at `offset`.
  local merged, accepted, next_old, moved, offset = {}, {}, 1, 0, history.length
  local function pass_old_records(until_time)
    while tail[next_old] and time_of(tail[next_old]) <= until_time do
      if #merged > 0 or known.records[next_old] ~= tail[next_old] then
        merged[#merged + 1], moved, offset = known.records[next_old], moved + 1, offset - #tail[next_old]
      end
      next_old = next_old + 1
    end
  end
  for number, position in ipairs(positions) do
    local record = known.records[#tail + number]
    if number <= without_room then
      statuses[position] = "o"
    else
      pass_old_records(time_of(record))
      merged[#merged + 1], accepted[record] = record, position
    end
  end
  pass_old_records(math.huge)
  if #merged == 0 then return table.concat(statuses) end

  local count, start = history.count - moved + #merged, history.start
  local excess = #positions > without_room and math.max(count - cap, 0) or 0
  local cut_from_old = math.min(excess, history.count - moved)
  local cut_from_merged = excess - cut_from_old
  for position = 1, cut_from_old do start = start + #head[position] end
  for position = 1, cut_from_merged do
    if accepted[merged[position]] then statuses[accepted[merged[position]]] = "o" end
  end

  local ending = table.concat(merged, "", cut_from_merged + 1)
  local size = offset - start + #ending
  -- The limit differs by user, so that users who were loaded together are not rewritten together.
  local most_padding = size / (5 + 2 * tonumber(mark:sub(1, 3), 16) / 4096)
  if size <= SHORT or start == offset or start > most_padding then
    redis.call("SET", key, read(history, start, offset) .. ending)
    start = 0
  else
    redis.call("SETRANGE", key, offset, ending)
    if start > history.start then redis.call("SETRANGE", key, history.start, ("0"):rep(start - history.start)) end
    release_spare_memory(key, scratch, start + size)
  end
  if size > SHORT then
    redis.call("HSET", sizes, mark, string.format("%d %d %d", start + size, start, count - excess))
  elseif history.length > SHORT then
    redis.call("HDEL", sizes, mark)
  end
  return table.concat(statuses)
end
