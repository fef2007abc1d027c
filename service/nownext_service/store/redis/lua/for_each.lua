-- Follows a script that defines `each`, and calls it for every job, with the job's keys and then its arguments.
-- ARGV[1] is the number of jobs.
local jobs, replies = tonumber(ARGV[1]), {}
local key_count, argument_count = #KEYS / jobs, (#ARGV - 1) / jobs
for job = 1, jobs do
  local given = {unpack(KEYS, (job - 1) * key_count + 1, job * key_count)}
  for position = 1, argument_count do
    given[key_count + position] = ARGV[1 + (job - 1) * argument_count + position]
  end
  replies[job] = each(unpack(given)) or 0
end
return replies
