-- For a call that is overdue: its job's histories, and whether its backend is cooling down with another run, or
-- none, as its trial.
local health = health_of(args.backend)
return { call('HGETALL', key('pace', args.job)), cooling(args.backend, health) and health.trial ~= args.run and 1 or 0 }
