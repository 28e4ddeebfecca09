-- Ends an overdue run whose record the monitor cannot read, so that it does not hold its slots for ever.
local run = load(args.id)
if run and run.phase == 'claimed' and overdue(run) then
  halt(run, 'fenced')
  release(run)
  save(run, { detail = 'its record cannot be read by this version of Headway' })
  close(run, 'failed', 'internal_error')
  admit()
end
