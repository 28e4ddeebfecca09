-- A worker has stopped. Whatever it could not finish is the monitor's at once.
call('ZADD', key('leases'), now, args.worker)
call('HDEL', key('workers'), args.worker)
