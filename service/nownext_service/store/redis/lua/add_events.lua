-- Merges new records, in time order, into a history. The twin of History.merged, which explains the format.
local RECORD, SHORTEST_RECORD = "\255", 16

local function time_of(record)
  return tonumber(record:sub(-12), 16)
end

local function records_of(packed)
  local records = {}
  for record in packed:gmatch("\255[^\255]+") do records[#records + 1] = record end
  return records
end

-- The length of the part of a history that is older than the time, which a merge leaves alone.
local function older_part(packed, time)
  local length = #packed
  while length > 0 and tonumber(packed:sub(length - 11, length), 16) >= time do
    length = length - SHORTEST_RECORD + 1
    while packed:byte(length) ~= 255 do length = length - 1 end
    length = length - 1
  end
  return length
end

-- Where each record starts.
local function starts_in(packed)
  local starts, start = {}, packed:find(RECORD, 1, true)
  while start do
    starts[#starts + 1] = start
    start = packed:find(RECORD, start + SHORTEST_RECORD, true)
  end
  return starts
end

local function each(erasures, key, cap, mark, new)
  local cap, erased_at = tonumber(cap), tonumber(redis.call("HGET", erasures, mark) or -1)
  local old, fresh = redis.call("GET", key) or "", records_of(new)
  local head_length = older_part(old, time_of(fresh[1]))
  local tail, present = records_of(old:sub(head_length + 1)), {}
  for _, record in ipairs(tail) do present[record] = true end

  local may_fill = #old + #new >= cap * SHORTEST_RECORD
  local starts = may_fill and starts_in(old) or {}
  local retained_from = #starts >= cap and time_of(old:sub(1, (starts[2] or 0) - 1)) or -1

  local merged, outcomes, accepted, added, next_old = {}, {}, {}, 0, 1
  for position, record in ipairs(fresh) do
    local time = time_of(record)
    if time <= erased_at then
      outcomes[position] = "e"
    elseif present[record] then
      outcomes[position] = "d"
    elseif time <= retained_from then
      outcomes[position] = "o"
    else
      while tail[next_old] and time_of(tail[next_old]) <= time do
        merged[#merged + 1], next_old = tail[next_old], next_old + 1
      end
      merged[#merged + 1] = record
      outcomes[position], present[record], accepted[record], added = "a", true, position, added + 1
    end
  end
  if added == 0 then return table.concat(outcomes) end
  for position = next_old, #tail do merged[#merged + 1] = tail[position] end

  local excess = may_fill and math.max(#starts + added - cap, 0) or 0
  local cut_from_merged = math.max(excess - math.max(#starts - #tail, 0), 0)
  for position = 1, cut_from_merged do
    if accepted[merged[position]] then outcomes[accepted[merged[position]]] = "o" end
  end
  local head = old:sub(excess == 0 and 1 or starts[excess + 1] or #old + 1, head_length)
  redis.call("SET", key, head .. table.concat(merged, "", cut_from_merged + 1))
  return table.concat(outcomes)
end
