-- Forgets runs that ended long ago, a batch at a time. A live job keeps its newest few, however rarely it runs.
local BATCH, ALWAYS_KEPT = 500, 10

if tonumber(call('GET', key('keep')) or KEPT_PER_JOB) ~= args.keep_runs then
  call('SET', key('keep'), args.keep_runs)
end
local gone = {}
for _, run in ipairs(runs_due(key('ended'), BATCH, args.keep_for)) do
  local id = run.id
  local kept = kept_list(run.job, run.state)
  local live = call('HEXISTS', key('jobs'), run.job) == 1
  if live and call('LPOS', kept, id, 'RANK', -1, 'MAXLEN', ALWAYS_KEPT) then
    call('ZADD', key('ended'), now, id) -- to be looked at again in as long a time
  else
    call('LREM', kept, 1, id)
    forget(id, run.job)
    if not live and call('EXISTS', key('runs', run.job)) == 0 then
      gone[run.job] = true
      call('DEL', key('streak', run.job), key('pace', run.job))
      for _, hash in ipairs({ 'last', 'succeeded', 'failures', 'gap', 'previous', 'delivered' }) do
        call('HDEL', key(hash), run.job)
      end
    end
  end
end
for _, counter in ipairs(next(gone) and call('HKEYS', key('counters')) or {}) do
  local name, label = string.match(counter, '^([^\t]+)\t([^\t]+)')
  if gone[label] and name ~= 'wait' and name ~= 'wait_sum' then -- those two are a lane's
    call('HDEL', key('counters'), counter)
  end
end
