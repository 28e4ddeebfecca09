-- Claims a notice for one try, or records how that try went.
local notice = load_notice(args.id)
if not notice or not call('ZSCORE', key('notices-out'), args.id) then
  return nil
end

if not args.outcome then
  if notice.token ~= args.token and (notice.claimed_until or 0) > now then
    return nil
  end
  notice.tries = notice.tries + (notice.token == args.token and 0 or 1)
  notice.token, notice.claimed_until = args.token, now + args.patience
  notice.config = call('HGET', key('notices'), notice.job) or notice.config -- a corrected address applies at once
  call('SET', key('notice', notice.id), cjson.encode(notice))
  call('ZADD', key('notices-out'), notice.claimed_until, notice.id)
  return { now, cjson.encode(notice) }
elseif notice.token == args.token then
  call('ZREM', key('notices-out'), notice.id)
  if args.outcome == 'pending' then
    notice.token, notice.claimed_until = nil, nil
    call('SET', key('notice', notice.id), cjson.encode(notice))
    call('ZADD', key('notices-due'), now + args.delay, notice.id)
    show_on_run(notice, 'pending', args.error)
  else
    settle_notice(notice, args.outcome, args.error)
  end
  wake_beat()
end
