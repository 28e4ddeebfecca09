-- The alert rule, and the lines in which notices wait. A notice is queued in the same step that ends its
-- run, so none is lost or made twice. Each line is in order, and only its first notice is being tried.
local LONGEST_LINE = 100

local function show_on_run(notice, state, error)
  if call('EXISTS', key('run', notice.run)) == 1 then
    local shown = { id = notice.id, event = notice.event, to = notice.to, state = state, tries = notice.tries, error = error }
    call('HSET', key('run', notice.run), 'notice:' .. notice.seq, cjson.encode(shown))
  end
end

local function load_notice(id)
  local stored = call('GET', key('notice', id))
  return stored and cjson.decode(stored)
end

local function settle_notice(notice, state, error)
  local line = key('line', notice.line)
  local was_first = call('LINDEX', line, 0) == notice.id
  show_on_run(notice, state, error)
  count(1, 'deliveries', notice.job, notice.to, state)
  call('LREM', line, 1, notice.id)
  call('DEL', key('notice', notice.id))
  local following = was_first and call('LINDEX', line, 0)
  if following then
    call('ZADD', key('notices-due'), now, following)
  end
  local streak, told = key('streak', notice.job), 'told:' .. notice.to
  if state == 'failed' and notice.event == 'result' then
    call('HDEL', key('delivered'), notice.job) -- so that the same output counts as news again
  elseif state == 'failed' and number_in(streak, told) == notice.created_at then
    -- The next failure tries again. Whoever got the first alert is still owed the recovery.
    if notice.event == 'reminder' then
      call('HSET', streak, told, 0)
    else
      call('HDEL', streak, told)
    end
  end
end

local function notify(job, run, config, recipients, event, failures)
  local about = call('HMGET', key('run', run), 'state', 'reason', 'detail', 'output', 'due_at')
  for _, to in ipairs(recipients) do
    local seq = call('INCR', key('seq'))
    local notice = {
      id = run .. '-' .. seq, seq = seq, event = event, job = job, run = run, to = to, failures = failures,
      state = about[1], reason = about[2] or nil, detail = about[3] or nil, output = about[4] or nil,
      due_at = tonumber(about[5]), created_at = now, tries = 0, config = config.stored,
      queue = config.queue, line = table.concat({ job, to, event == 'result' and 'results' or 'alerts' }, ':'),
    }
    call('SET', key('notice', notice.id), cjson.encode(notice))
    show_on_run(notice, 'pending')
    local length = call('RPUSH', key('line', notice.line), notice.id)
    if length == 1 then
      call('ZADD', key('notices-due'), now, notice.id)
      wake_beat()
    elseif length > LONGEST_LINE then
      settle_notice(load_notice(call('LINDEX', key('line', notice.line), 1)), 'failed', 'too many newer notices wait')
    end
  end
end

local function notice_config(job)
  local stored = call('HGET', key('notices'), job)
  local config = stored and cjson.decode(stored) or {}
  config.stored = stored
  return config
end

local function deliver(run, output, quiet)
  local config = notice_config(run.job)
  if config.deliver then
    local digest = redis.sha1hex(output)
    local changed = call('HGET', key('delivered'), run.job) ~= digest
    call('HSET', key('delivered'), run.job, digest)
    if not quiet and (changed or config.deliver.when == 'always') then
      notify(run.job, run.id, config, config.deliver.to, 'result')
    end
  end
end

-- One alert when a job has failed often enough in a row, reminders while it goes on failing, and one
-- notice when it works again. A missed slot is a failure, and so is a run that never ends before it is replaced.
local function raise_alerts(job, run, state, reason, slots)
  local config, streak = notice_config(job), key('streak', job)
  local alert = config.alert
  -- An only_if that answers proves the schedule and itself, but says nothing of work that has failed.
  if state == 'succeeded' or (reason == 'only_if' and call('HEXISTS', streak, 'in work') == 0) then
    local failures = number_in(streak, 'failures')
    for _, to in ipairs(failures and alert and alert.recovery and alert.to or {}) do
      if call('HEXISTS', streak, 'told:' .. to) == 1 then
        notify(job, run, config, { to }, 'recovery', failures)
      end
    end
    if failures then
      call('DEL', streak)
    end
  elseif alert and (state == 'failed' or (state == 'missed' and alert.missed) or reason == 'overlap') then
    local failures = call('HINCRBY', streak, 'failures', slots)
    if state ~= 'missed' and reason ~= 'only_if_failed' then
      call('HSET', streak, 'in work', 1)
    end
    for _, to in ipairs(failures >= alert.after and alert.to or {}) do
      local told = number_in(streak, 'told:' .. to)
      if not told or now - told >= alert.remind * 1000 then
        call('HSET', streak, 'told:' .. to, now)
        notify(job, run, config, { to }, told and 'reminder' or state == 'missed' and 'missed' or 'failure', failures)
      end
    end
  end
end
