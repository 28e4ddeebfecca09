-- Replaces jobs and lanes, unless another apply came first. A job without a spec is removed,
-- but keeps its pause: a file that is briefly incomplete must not restart what someone has stopped.
if tonumber(call('GET', key('revision')) or 0) ~= args.revision then
  return 0
end
call('SET', key('format'), FORMAT)
call('INCR', key('revision'))

local lanes_before = call('HKEYS', key('lanes'))
call('DEL', key('lanes'))
for lane, slots in pairs(args.lanes) do
  call('HSET', key('lanes'), lane, slots)
end

for _, job in ipairs(args.jobs) do
  local pending = call('ZSCORE', key('due'), job.name) or call('HGET', key('paused'), job.name)
  if job.gap and tonumber(pending or nil) == job.gap.first then
    record_gap(job.gap_id, job.name, job.gap)
  end
  for hash, field in pairs({ jobs = 'spec', briefs = 'brief', notices = 'notices' }) do
    if job[field] then
      call('HSET', key(hash), job.name, job[field])
    else
      call('HDEL', key(hash), job.name)
    end
  end
  -- A run that waits on a mistyped queue would hold up the job for ever.
  for _, run in ipairs(job.queue and active_runs(job.name) or {}) do
    if run.queue ~= job.queue then
      call('ZREM', key('ready', run.queue), run.id)
      save(run, { queue = job.queue })
      if run.phase == 'ready' then
        make_ready(run)
      end
    end
  end
  for _, backend in ipairs(job.edited_backends or {}) do
    call('HDEL', key('health'), backend) -- the edit may be the cure
  end
  if job.withdrawn then
    withdraw_slots(job.name, 'removed')
  end
  if job.rescheduled then
    call('ZREM', key('due'), job.name)
    call('HDEL', key('resumed'), job.name)
    if call('HEXISTS', key('paused'), job.name) == 1 then
      call('HSET', key('paused'), job.name, job.due or '')
    elseif job.due then
      call('ZADD', key('due'), job.due, job.name)
    end
  end
end
for _, lane in ipairs(lanes_before) do
  make_way(lane)
end
admit()
wake_beat()
return 1
