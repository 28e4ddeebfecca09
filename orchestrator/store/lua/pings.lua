-- Records that a ping task was answered, if one was. Returns when each part was last heard from, and
-- which of the given queues need a ping: not those where one still waits, so that pings never pile up.
if args.answered then
  call('HSET', key('heard'), 'queue:' .. args.answered, now)
end
local unpinged = {}
for _, queue in ipairs(args.queues or {}) do
  local outstanding = (number_in(key('pinged'), queue) or 0) > (number_in(key('heard'), 'queue:' .. queue) or 0)
  if not outstanding or call('EXISTS', key('celery', queue)) == 0 then
    call('HSET', key('pinged'), queue, now)
    unpinged[#unpinged + 1] = queue
  end
end
return { now, call('HGETALL', key('heard')), unpinged }
