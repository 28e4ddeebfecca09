renew(args.worker, args.lease, args.queues)
