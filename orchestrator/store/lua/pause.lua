-- A paused job's next slot waits in `paused`. On resuming, beat records the slots that fell into the pause.
for _, job in ipairs(args.jobs) do
  local held = call('HGET', key('paused'), job)
  if args.paused and not held then
    call('HSET', key('paused'), job, call('ZSCORE', key('due'), job) or '')
    call('ZREM', key('due'), job)
    withdraw_slots(job, 'paused')
  elseif held and not args.paused then
    call('HDEL', key('paused'), job)
    call('HSET', key('resumed'), job, now)
    if held ~= '' then
      call('ZADD', key('due'), held, job)
    end
  end
end
admit()
wake_beat()
