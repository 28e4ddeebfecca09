-- Opens a child run, ready for its parent's worker. It uses the slots that its parent holds.
local parent = held_by(args.parent, args.token)
if not load(args.id) then
  local job = cjson.decode(args.spec)
  local run = create_for(job, {
    id = args.id, trigger = 'parent', parent = args.parent, due_at = now, phase = 'ready', spec = args.spec,
    input = args.input, queue = parent and parent.queue or job.queue,
  })
  if parent and not parent.cancel then
    save(parent, { child = run.id })
  else
    close(run, 'cancelled', 'cancelled')
  end
end
