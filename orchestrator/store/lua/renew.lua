renew(args.worker, args.lease, args.queues)
call('HSET', key('workers'), args.worker, args.about)
