-- The monitor's look at the store: repeats lost messages, closes slots that no worker came for, and
-- lists the overdue attempts. It reads only the fronts of sorted sets, however many runs there are.
local BATCH = 200
local RESEND_AFTER = 1500
local LINES_CHECKED = 10

note_presence()
call('HSET', key('heard'), 'sweep', now)
for _, queue in ipairs(call('SMEMBERS', key('queues'))) do
  -- A queue is first in, first out: a message is gone if the queue is empty or a later one has been taken.
  local empty = call('EXISTS', key('celery', queue)) == 0
  local overtaken = (number_in(key('taken'), queue) or 0) - RESEND_AFTER
  for _, run in ipairs(runs_due(key('ready', queue), BATCH, RESEND_AFTER)) do
    if too_late(run) then
      close(run, 'missed', 'no_worker')
    elseif empty or tonumber(call('ZSCORE', key('ready', queue), run.id)) < overtaken then
      send(run)
    end
  end
end
-- A line that is filed nowhere, as after a script that failed halfway, would wait for ever.
for _, lane in ipairs(call('SRANDMEMBER', key('contended'), LINES_CHECKED)) do
  consider(lane, 0)
end
admit()

local suspects = until_now(key('deadlines'), BATCH, GRACE)
for _, worker in ipairs(until_now(key('leases'), BATCH)) do
  local held = call('SMEMBERS', key('held', worker))
  if #held == 0 then
    call('ZREM', key('leases'), worker)
    call('HDEL', key('workers'), worker)
  end
  for _, id in ipairs(held) do
    suspects[#suspects + 1] = id
  end
end

local found, listed = {}, {}
for _, id in ipairs(suspects) do
  local run = not listed[id] and indexed(key('deadlines'), id)
  local verdict = run and overdue(run)
  if verdict then
    listed[id] = true
    local lease_end = tonumber(call('ZSCORE', key('leases'), run.worker) or 0)
    found[#found + 1] = { verdict, lease_end, call('HGETALL', key('run', id)) }
  end
end
return { now, found }
