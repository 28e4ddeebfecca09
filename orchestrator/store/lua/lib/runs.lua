-- How runs come and go. A script that opens or closes one calls admit() before it returns.

local KEPT_PER_JOB = 1000
local ON_TIME = 1000

local function put_on_record(run)
  call('SETNX', key('format'), FORMAT)
  call('ZADD', key('runs'), run.due_at, run.id)
  call('ZADD', key('runs', run.job), run.due_at, run.id)
  call('ZADD', key('ids'), 0, run.id)
end

local function kept_list(job, state)
  return key((state == 'skipped' or state == 'missed') and 'kept-slots' or 'kept-runs', job)
end

local function forget(id, job)
  call('DEL', key('run', id), key('journal', id))
  for _, index in ipairs({ key('runs'), key('runs', job), key('ids'), key('ended') }) do
    call('ZREM', index, id)
  end
end

-- Ended records leave in the order of their ending, job by job. Skips and misses are counted apart, so
-- that they cannot push out the very run that caused them.
local function retire(run)
  local kept = kept_list(run.job, run.state)
  call('ZADD', key('ended'), now, run.id)
  local surplus = call('RPUSH', kept, run.id) - tonumber(call('GET', key('keep')) or KEPT_PER_JOB)
  for _ = 1, math.min(surplus, 10) do
    forget(call('LPOP', kept), run.job)
  end
end

-- What `status` and the metrics say of a job, so that neither has to read its history.
local function tally(job, id, state, reason, slots)
  count(slots, 'runs', job, state)
  call('HSET', key('last'), job, cjson.encode({ run = id, state = state, reason = reason or nil, at = now }))
  if state == 'succeeded' then
    call('HSET', key('succeeded'), job, now)
    call('HDEL', key('failures'), job)
  elseif state == 'failed' then
    call('HINCRBY', key('failures'), job, 1)
  end
end

local function create(fields)
  local run = { id = fields.id }
  save(run, fields)
  put_on_record(run)
  if run.phase == 'ended' then
    retire(run)
  end
  return run
end

-- A run for a job. While it has backends to choose from, the choice is made as each attempt is claimed.
local function create_for(job, fields)
  local names = {}
  for index, backend in ipairs(job.backends) do
    names[index] = backend.name
  end
  fields.job, fields.lane, fields.state, fields.attempt = job.name, job.lanes, 'queued', 1
  fields.backend, fields.choices = names[1], names[2] and cjson.encode(names)
  return create(fields)
end

local function close(run, state, reason)
  leave_lanes(run)
  call('ZREM', key('ready', run.queue), run.id)
  call('ZREM', key('delayed'), run.id)
  save(run, { phase = 'ended', state = state, reason = reason, ended_at = now })
  call('HDEL', key('run', run.id), 'spec')
  call('EXPIRE', key('printed', run.id), 60) -- the run has its output now; a follower gets time to catch up
  tally(run.job, run.id, state, reason, 1)
  if not run.parent then
    raise_alerts(run.job, run.id, state, reason, 1)
  end
  retire(run)
end

-- Tells a worker to stop an attempt. The order stays until that worker ends the attempt.
local function halt(run, why)
  call('HSET', key('halts', run.worker), run.id .. '.' .. run.attempt, why)
  call('EXPIRE', key('halts', run.worker), 86400)
end

-- A running attempt keeps its slots until its worker has ended its processes.
local function cancel(run, reason)
  if run.phase == 'claimed' then
    save(run, { cancel = reason })
    halt(run, 'cancelled')
  elseif run.phase ~= 'ended' then
    close(run, 'cancelled', reason)
  end
end

local function active_runs(job)
  local runs = {}
  for _, id in ipairs(call('ZRANGE', key('active', job), 0, -1)) do
    runs[#runs + 1] = indexed(key('active', job), id)
  end
  return runs
end

local function withdraw_slots(job, reason)
  for _, found in ipairs(active_runs(job)) do
    if unstarted_slot(found) then
      close(load(found.id), 'skipped', reason) -- loaded afresh: closing one run moves the next
    end
  end
end

-- Slots that were lost for one reason, with no record between them, share a record.
local function record_gap(id, job, gap)
  local state = gap.reason == 'paused' and 'skipped' or 'missed'
  local open = call('HGET', key('gap'), job)
  local known = open and call('HMGET', key('run', open), 'reason', 'last_due_at', 'slots')
  local later = known and known[1] == gap.reason and tonumber(known[2]) < gap.first
  if later and call('ZCOUNT', key('runs', job), '(' .. known[2], '(' .. whole(gap.first)) == 0 then
    id = open
    save({ id = id }, { last_due_at = gap.last, slots = known[3] + gap.slots, ended_at = now })
  else
    create({
      id = id, job = job, trigger = 'schedule', phase = 'ended', ended_at = now, state = state,
      reason = gap.reason, due_at = gap.first, last_due_at = gap.last, slots = gap.slots,
    })
    call('HSET', key('gap'), job, id)
  end
  tally(job, id, state, gap.reason, gap.slots)
  raise_alerts(job, id, state, gap.reason, gap.slots)
end

local function skip(id, job, trigger, due_at, detail)
  create({
    id = id, job = job, trigger = trigger, due_at = due_at, phase = 'ended', ended_at = now,
    state = 'skipped', reason = 'overlap', detail = detail,
  })
  tally(job, id, 'skipped', 'overlap', 1)
end

-- The job's own lane is its overlap policy. The run keeps a copy of the job, so that no edit reaches it.
local function open(id, spec, trigger, due_at)
  local job = cjson.decode(spec)
  local earlier = first_run(key('active', job.name))
  local blocked = earlier and job.overlap == 'skip'
  if blocked and trigger == 'schedule' and earlier.phase ~= 'claimed' and unserved(job.queue) then
    -- What stands in the way is not the earlier run, but that nobody is there to finish it.
    return record_gap(id, job.name, { reason = 'no_worker', first = due_at, last = due_at, slots = 1 })
  elseif blocked then
    return skip(id, job.name, trigger, due_at, 'run ' .. earlier.id .. ' had not ended')
  end
  for _, found in ipairs(job.overlap == 'replace' and active_runs(job.name) or {}) do
    cancel(load(found.id), 'overlap')
  end
  local run = create_for(job, {
    id = id, trigger = trigger, due_at = due_at, phase = 'behind', spec = spec, queue = job.queue,
    catch_up = math.max(job.catch_up * 1000, ON_TIME), seq = call('INCR', key('seq')),
  })
  call('ZADD', key('active', job.name), run.seq, id)
  if job.overlap == 'allow' or first(key('active', job.name)) == id then
    join_lane(run)
  end
end

-- The fence: only the holder of the current attempt's token may write.
local function held_by(id, token)
  local run = load(id)
  return run and run.phase == 'claimed' and run.token == token and run
end

local function release(run)
  call('SREM', key('held', run.worker), run.id)
  call('ZREM', key('deadlines'), run.id)
  call(
    'HDEL', key('run', run.id), 'report', 'reported_at', 'child', 'choices', 'passed_over', 'noted',
    'charged1', 'charged2', 'charged3', 'charged4'
  )
  local child = run.child and load(run.child)
  if child then
    cancel(child, 'cancelled')
  end
end

-- What a worker has added to a run's journal, output and notes. Some may have come with an earlier try of this call.
local function append(run, news)
  for index = call('LLEN', key('journal', run.id)) - news.journal_from + 1, #news.journal do
    if news.journal[index] then
      call('RPUSH', key('journal', run.id), news.journal[index])
    end
  end
  for _, piece in ipairs(news.printed) do
    redis.pcall('XADD', key('printed', run.id), 'MAXLEN', 100, run.attempt .. '-' .. piece[1], 'text', piece[2])
  end
  local noted, sent = tonumber(run.noted or 0), news.notes_from + #news.notes
  if sent > noted or (sent == noted and news.on_backend ~= run.backend) then
    for index = math.max(noted - news.notes_from, 0) + 1, #news.notes do
      note_pace(run, news.notes[index])
      note_health(run, news.notes[index], news.cool_down)
    end
    save(run, { noted = sent, backend = news.on_backend })
  end
end
