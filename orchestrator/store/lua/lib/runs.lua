-- How runs come and go. A script that opens or closes one calls admit() before it returns.

local KEPT_PER_JOB = 1000
local ON_TIME = 1000

local function put_on_record(run)
  local history = key('runs', run.job)
  call('SETNX', key('format'), FORMAT)
  call('ZADD', key('runs'), run.due_at, run.id)
  call('ZADD', history, run.due_at, run.id)
  local surplus = call('ZCARD', history) - KEPT_PER_JOB
  for _, id in ipairs(surplus > 0 and call('ZRANGE', history, 0, math.min(surplus, 200) - 1) or {}) do
    if call('HGET', key('run', id), 'phase') == 'ended' then
      call('DEL', key('run', id), key('journal', id))
      call('ZREM', history, id)
      call('ZREM', key('runs'), id)
    end
  end
end

local function create(fields)
  local run = { id = fields.id }
  save(run, fields)
  put_on_record(run)
  return run
end

local function close(run, state, reason)
  leave_lanes(run)
  call('ZREM', key('ready', run.queue), run.id)
  call('ZREM', key('delayed'), run.id)
  save(run, { phase = 'ended', state = state, reason = reason, ended_at = now })
  call('HDEL', key('run', run.id), 'spec')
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
  for index, id in ipairs(call('ZRANGE', key('active', job), 0, -1)) do
    runs[index] = load(id)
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

-- Slots that were lost in a row, for one reason, share a record.
local function record_gap(id, job, gap)
  local open = call('HGET', key('gap'), job)
  local known = open and call('HMGET', key('run', open), 'reason', 'last_due_at', 'slots')
  if known and known[1] == gap.reason and tonumber(known[2]) < gap.first then
    save({ id = open }, { last_due_at = gap.last, slots = known[3] + gap.slots, ended_at = now })
    return
  end
  create({
    id = id, job = job, trigger = 'schedule', phase = 'ended', ended_at = now, reason = gap.reason,
    state = gap.reason == 'paused' and 'skipped' or 'missed',
    due_at = gap.first, last_due_at = gap.last, slots = gap.slots,
  })
  call('HSET', key('gap'), job, id)
end

local function skip(id, job, trigger, due_at, detail)
  create({
    id = id, job = job, trigger = trigger, due_at = due_at, phase = 'ended', ended_at = now,
    state = 'skipped', reason = 'overlap', detail = detail,
  })
end

-- The job's own lane is its overlap policy. The run keeps a copy of the job, so that no edit reaches it.
local function open(id, spec, trigger, due_at)
  local job = cjson.decode(spec)
  local earlier = first(key('active', job.name))
  if earlier and job.overlap == 'skip' then
    return skip(id, job.name, trigger, due_at, 'run ' .. earlier .. ' had not ended')
  end
  for _, found in ipairs(job.overlap == 'replace' and active_runs(job.name) or {}) do
    cancel(load(found.id), 'overlap')
  end
  local run = create({
    id = id, job = job.name, trigger = trigger, due_at = due_at, state = 'queued', phase = 'behind',
    spec = spec, lane = job.lane, queue = job.queue, attempt = 1, backend = job.backends[1].name,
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

-- `entries` belong at index `from` onward. Those already there came with an earlier try of this call.
local function append_journal(id, from, entries)
  for index = call('LLEN', key('journal', id)) - from + 1, #entries do
    if entries[index] then
      call('RPUSH', key('journal', id), entries[index])
    end
  end
end
