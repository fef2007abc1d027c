-- Comes before the scripts that change a closed user. `Measures.sums` in outcomes.py does the same.
-- A user's measures are "CONVERTED VALUE CAPPED BEFORE", and are stored only if one of the last three is not 0.
local function add_sums(sums, cell, own, sign)
  local converted, value, capped, before = own:match("(%S+) (%S+) (%S+) (%S+)")
  for name, amount in pairs({
    value = value, capped = capped, capped_squares = capped * capped, payers = tonumber(value) ~= 0 and 1 or 0,
    before = before, before_squares = before * before, before_capped = before * capped,
    before_converted = before * converted, refunded = tonumber(value) < 0 and 1 or 0,
  }) do
    if tonumber(amount) ~= 0 then redis.call("HINCRBYFLOAT", sums, cell .. ":" .. name, sign * amount) end
  end
end
