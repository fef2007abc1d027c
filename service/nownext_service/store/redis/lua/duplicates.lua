-- Comes before add_events.lua. It tells whether a history has an event, as duplicates.py does, which has the rules.
local EXTENSION, RETRY_WINDOW, FEW_SEARCHES = "\253", 60000, 8

local function stem_of(record)
  return record:byte(-1) == 253 and record:sub(1, record:find(EXTENSION, 1, true) - 1) or record
end

local function time_of(record)
  return tonumber(stem_of(record):sub(-12), 16)
end

-- A record's stem, value and event id. A field that it lacks is nil.
local function identity_of(record)
  if record:byte(-1) ~= 253 then return record end
  local value = record:match("\253v([^\253]+)")
  return stem_of(record), value == "-0" and "0" or value, record:match("\253i([^\253]+)")
end

local function completed(record, value, event_id)
  local _, own_value, own_id = identity_of(record)
  local added = ""
  if value and not own_value then added = added .. EXTENSION .. "v" .. value end
  if event_id and not own_id then added = added .. EXTENSION .. "i" .. event_id end
  if added == "" then return record end
  return (record:byte(-1) == 253 and record:sub(1, -2) or record) .. added .. EXTENSION
end

-- `newest` are the stored records near the new ones' times. `read_whole` is called only if an event has an id.
local function duplicates(newest, read_whole, arrival)
  local records, first_by_stem, by_line, stems_by_id, lately_paid = {}, {}, {}, {}, {}
  local known, searches, whole, stored_ids = {records = records}, 0, nil, nil

  local function index(place)
    local stem, value, event_id = identity_of(records[place])
    first_by_stem[stem] = first_by_stem[stem] or place
    if event_id then stems_by_id[event_id] = stem end
    if value and not (event_id and by_line[stem .. value]) then by_line[stem .. value] = place end
  end

  -- One search is far quicker than listing every id, and many searches are far slower.
  local function has_id(event_id)
    if stems_by_id[event_id] then return true end
    whole = whole or read_whole()
    searches = searches + 1
    if searches <= FEW_SEARCHES then return whole:find("\253i" .. event_id .. EXTENSION, 1, true) ~= nil end
    if not stored_ids then
      stored_ids = {}
      for stored in whole:gmatch("\253i([^\253]+)") do stored_ids[stored] = true end
    end
    return stored_ids[event_id]
  end

  local function absorbed_at(place, value, event_id)
    if not place then return false end
    local _, own_value, own_id = identity_of(records[place])
    if (event_id and own_id) or (value and own_value and value ~= own_value) then return false end
    records[place] = completed(records[place], value, event_id)
    index(place)
    return true
  end

  function known.add(record)
    records[#records + 1] = record
    index(#records)
  end

  function known.absorb(record)
    local stem, value, event_id = identity_of(record)
    if not first_by_stem[stem] then return false end
    if event_id and has_id(event_id) then return stems_by_id[event_id] == stem end
    return absorbed_at(value and by_line[stem .. value], value, event_id)
      or absorbed_at(first_by_stem[stem], value, event_id)
  end

  function known.has_in_other_form(record)
    local stem, value, event_id = identity_of(record)
    if event_id then return has_id(event_id) end
    return value and lately_paid[stem:sub(1, -13) .. value] and time_of(stem) == arrival
  end

  for _, record in ipairs(newest) do
    known.add(record)
    local stem, value, event_id = identity_of(record)
    if arrival and value and not event_id and math.abs(time_of(stem) - arrival) <= RETRY_WINDOW then
      lately_paid[stem:sub(1, -13) .. value] = true
    end
  end
  return known
end
