-- Starts a run by hand. Returns 0 if there is no such job.
local spec = call('HGET', key('jobs'), args.job)
if spec and not load(args.id) then
  open(args.id, spec, 'manual', now)
  admit()
end
return spec and 1 or 0
