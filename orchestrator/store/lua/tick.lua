-- One look at the clock for beat: releases retries whose delay is over, and lists the jobs that are due.
local BATCH = 200

note_presence()
call('HSET', key('heard'), 'beat', now)
for _, id in ipairs(until_now(key('delayed'), BATCH)) do
  call('ZREM', key('delayed'), id)
  make_ready(load(id))
end

local due = {}
for index, job in ipairs(until_now(key('due'), BATCH)) do
  due[index] = {
    job, tonumber(call('ZSCORE', key('due'), job)), call('HGET', key('jobs'), job),
    number_in(key('resumed'), job) or 0, number_in(key('accounted'), job) or 0,
  }
end

-- However many beats there are, one monitor message goes out an interval, and none while the last still waits.
local monitor_at = tonumber(call('GET', key('monitor_at')) or 0)
local monitor = 0
if monitor_at <= now or monitor_at > now + args.monitor_interval then -- or the clock has stepped back
  monitor_at = now + args.monitor_interval
  call('SET', key('monitor_at'), monitor_at)
  monitor = 1 - call('EXISTS', args.monitor_queue)
end

local _, next_slot = first(key('due'))
local _, next_retry = first(key('delayed'))
local wake_at = math.min(monitor_at, next_slot or monitor_at, next_retry or monitor_at)
return { now, tonumber(call('GET', key('revision')) or 0), due, monitor, wake_at }
