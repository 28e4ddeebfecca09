-- Gives an attempt to the first worker that asks. Asking again with the same token gives the same answer.
local run = load(args.run)
if not run or tonumber(run.attempt) ~= args.attempt then
  return nil
end
if not held_by(run.id, args.token) then
  local ready = run.phase == 'ready' or (run.parent and run.phase == 'delayed')
  if not (ready and (run.parent or args.queues[run.queue])) then
    return nil
  end
  if not run.parent then
    renew(args.worker, args.lease, { run.queue })
    local sent = tonumber(call('ZSCORE', key('ready', run.queue), run.id))
    call('HSET', key('taken'), run.queue, math.max(sent, number_in(key('taken'), run.queue) or 0))
  end
  if too_late(run) then
    close(run, 'missed', 'no_worker')
    admit()
    return nil
  end
  call('ZREM', key('ready', run.queue), run.id)
  call('SADD', key('held', args.worker), run.id)
  if call('HSETNX', key('run', run.id), 'started_at', now) == 1 then
    local waited, bucket = math.max(now - run.due_at, 0), 1
    while args.wait_buckets[bucket] and waited > args.wait_buckets[bucket] do
      bucket = bucket + 1
    end
    count(1, 'wait', run.lane, args.wait_buckets[bucket] or 'inf')
    count(waited, 'wait_sum', run.lane)
  end
  choose_backend(run)
  save(run, { phase = 'claimed', state = 'running', worker = args.worker, token = args.token, claimed_at = now })
end
renew(args.worker, args.lease, {})
call('ZADD', key('deadlines'), now + args.lease, run.id) -- until the first report names the real one
return {
  now, call('HGETALL', key('run', run.id)), call('LRANGE', key('journal', run.id), 0, -1),
  call('HGET', key('previous'), run.job) or '', spent_today(run.job), call('HGETALL', key('pace', run.job)),
}
