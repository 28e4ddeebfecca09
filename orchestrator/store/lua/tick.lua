-- One look at the clock for beat: releases retries whose delay is over, and lists the notices and
-- the jobs that are due.
local BATCH = 200
local monitor_queue = key('celery', args.monitor_queue)

note_presence()
call('HSET', key('heard'), 'beat', now, 'interval', args.monitor_interval)
for _, run in ipairs(runs_due(key('delayed'), BATCH)) do
  call('ZREM', key('delayed'), run.id)
  make_ready(run)
end

-- Notices go to the job's own workers, whose environment it names, or else to the monitor: it may be
-- those very workers that the notice is about. Few are out at once, as each takes a thread.
local MOST_NOTICES_OUT, NOTICE_PICKUP = 16, 5000
local notices = {}
local function send_notice(id, ignored)
  local queue = (load_notice(id) or {}).queue
  if not queue then
    return call('ZREM', key('notices-out'), id)
  end
  call('ZADD', key('notices-out'), now + NOTICE_PICKUP, id)
  local served = not unserved(queue)
  if served and not (ignored and call('EXISTS', key('celery', queue)) == 1) then
    notices[#notices + 1] = { id, queue }
  end
  if (ignored or not served) and call('LLEN', monitor_queue) <= MOST_NOTICES_OUT then
    notices[#notices + 1] = { id, args.monitor_queue }
  end
end
for _, id in ipairs(until_now(key('notices-out'), MOST_NOTICES_OUT)) do
  send_notice(id, true)
end
local room = MOST_NOTICES_OUT - call('ZCARD', key('notices-out'))
for _, id in ipairs(room > 0 and until_now(key('notices-due'), room) or {}) do
  call('ZREM', key('notices-due'), id)
  send_notice(id, false)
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
  monitor = 1 - call('EXISTS', monitor_queue)
end

local _, next_slot = first(key('due'))
local _, next_retry = first(key('delayed'))
local wake_at = math.min(monitor_at, next_slot or monitor_at, next_retry or monitor_at)
return { now, tonumber(call('GET', key('revision')) or 0), due, monitor, wake_at, notices }
