-- Ends an attempt, for its worker or for the monitor, and then ends the run or lines up the next attempt.
local by_monitor = args.by == 'monitor'
if not by_monitor then
  call('HDEL', key('halts', args.worker), args.session)
end

local run = held_by(args.run, args.token)
if not run then
  local repeated = not by_monitor and call('HGET', key('run', args.run), 'finished_by') == args.token
  return repeated and 'recorded' or 'fenced'
elseif by_monitor and not overdue(run) then
  return 'fenced'
elseif run.cancel and args.state ~= 'succeeded' and args.state ~= 'cancelled' then
  return 'cancelled'
end

if by_monitor then
  halt(run, 'fenced')
else
  save(run, { finished_by = args.token })
end
append(run, args)
charge(run, args)
for _, counter in ipairs(args.counters) do
  count(unpack(counter))
end
if args.verdict_on_backend then
  local last = { run = run.id, state = args.reason and 'failed' or 'succeeded', reason = args.reason, at = now }
  call('HSET', key('backends'), run.backend, cjson.encode(last))
end
release(run)
save(run, { attempts = args.attempts })

if args.state ~= 'running' then
  save(run, { output = args.output, detail = args.detail })
  close(run, args.state, args.state == 'cancelled' and run.cancel or args.reason)
  if args.state == 'succeeded' and args.remember and not args.quiet and not run.parent then
    call('HSET', key('previous'), run.job, args.output)
  end
  if args.state == 'succeeded' and not run.parent then
    deliver(run, args.output, args.quiet)
  end
  admit()
else
  -- The run keeps its lane slots: a fallback does not queue a second time.
  save(run, { attempt = run.attempt + 1, backend = args.backend, choices = args.choices, phase = 'delayed' })
  if args.delay == 0 then
    make_ready(run)
  elseif not run.parent then -- a parent's worker times its child's delay itself
    call('ZADD', key('delayed'), now + args.delay, run.id)
    wake_beat()
  end
end
return 'recorded'
