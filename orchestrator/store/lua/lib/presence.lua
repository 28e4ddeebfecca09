-- Who is there: workers' leases, the queues that they serve, and Redis itself.

local UNSERVED_AFTER = 2500 -- workers renew at least once a second
local OUTAGE_AFTER = 1500 -- beat ticks at least twice a second
local LONGEST_AMNESTY = 10000
local GRACE = 2000 -- a worker reports four times a second, and gets this long to act on a deadline itself

-- Whatever was to happen in a while still does, though the clock has stepped back. Slots are not moved:
-- they are times of day, and none may fire twice.
local function step_back(by)
  local zsets = { key('leases'), key('deadlines'), key('delayed'), key('notices-due'), key('notices-out') }
  for _, queue in ipairs(call('SMEMBERS', key('queues'))) do
    zsets[#zsets + 1] = key('ready', queue)
  end
  for _, zset in ipairs(zsets) do
    for _, member in ipairs(call('ZRANGE', zset, 0, -1)) do
      call('ZINCRBY', zset, -by, member)
    end
  end
  call('DEL', key('taken'), key('served'), key('heard'), key('pinged'))
end

-- If nobody has been heard from, Redis was away, or its clock stepped. Workers then get as long again to
-- report before any is judged. They see that `amnesty` has changed, and report on every attempt.
local function note_presence()
  local seen = tonumber(call('GETSET', key('seen'), now) or nil)
  if seen and seen - now > OUTAGE_AFTER then
    step_back(seen - now)
  end
  if not seen or math.abs(now - seen) > OUTAGE_AFTER then
    local granted = math.min(tonumber(call('GET', key('amnesty')) or 0), now + LONGEST_AMNESTY)
    local earned = seen and now + math.min(math.abs(now - seen) + 1000, LONGEST_AMNESTY) or now
    call('SET', key('amnesty'), math.max(granted + 1, earned))
  end
end

local function unserved(queue)
  return now - (number_in(key('served'), queue) or 0) > UNSERVED_AFTER
end

local function renew(worker, lease, queues)
  note_presence()
  call('ZADD', key('leases'), now + lease, worker)
  for _, queue in ipairs(queues) do
    if unserved(queue) then
      call('HSET', key('outage', queue), 'from', number_in(key('served'), queue) or 0, 'to', now)
    end
    call('HSET', key('served'), queue, now)
  end
end

local function unstarted_slot(run)
  return run.trigger == 'schedule' and run.state == 'queued'
end

-- Only time without any worker counts against catch_up: waiting for a lane or a busy worker loses no slot.
local function too_late(run)
  local outage = key('outage', run.queue)
  local from, to = number_in(outage, 'from') or 0, number_in(outage, 'to') or 0
  if unserved(run.queue) then
    from, to = number_in(key('served'), run.queue) or 0, now
  end
  return unstarted_slot(run) and to - math.max(from, tonumber(run.due_at)) > tonumber(run.catch_up)
end

local function lapsed(zset, member, grace)
  return (tonumber(call('ZSCORE', zset, member) or nil) or 0) + grace <= now
end

-- Whether the monitor may end a claimed attempt: 'lost', 'stalled' or nil.
local function overdue(run)
  if now < tonumber(call('GET', key('amnesty')) or 0) then
    return nil
  elseif lapsed(key('leases'), run.worker, 0) then
    return 'lost'
  elseif lapsed(key('deadlines'), run.id, GRACE) then
    return 'stalled'
  end
end
