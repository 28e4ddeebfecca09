-- Compares each job's due time, advances it and records its slots, in one step: no slot fires twice or never.
local LONGEST_BACKLOG = 100
local UNCLAIMED_AFTER = 500

local function newest_unstarted(job)
  local id = call('ZRANGE', key('active', job), -1, -1)[1]
  local run = id and load(id)
  return run and unstarted_slot(run) and run
end

local function fire(slot)
  local spec = call('HGET', key('jobs'), slot.job)
  local stale = slot.run and newest_unstarted(slot.job)
  local backlog = stale and call('ZCARD', key('active', slot.job)) or 0
  local unclaimed = stale and stale.phase == 'ready' and now - stale.ready_at >= UNCLAIMED_AFTER
  local moved = false
  if unclaimed or (stale and unserved(stale.queue) and now - stale.due_at >= UNCLAIMED_AFTER) then
    if call('HGET', key('run', stale.id), 'spec') == spec then
      -- No worker took the last slot. Its run, with its place and its message, now stands for this one.
      local lost = tonumber(stale.due_at)
      record_gap(slot.id, slot.job, { reason = 'no_worker', first = lost, last = lost, slots = 1 })
      save(stale, { due_at = slot.run })
      put_on_record(stale)
      moved = true
    else
      close(stale, 'missed', 'no_worker')
    end
  end
  if slot.gap then
    record_gap(slot.gap_id, slot.job, slot.gap)
  end
  if slot.run and not moved then
    if backlog >= LONGEST_BACKLOG then
      skip(slot.id, slot.job, 'schedule', slot.run, backlog .. ' earlier runs had not ended')
    else
      open(slot.id, spec, 'schedule', slot.run)
    end
  end
  call('HSET', key('accounted'), slot.job, slot.accounted)
  if slot.following then
    call('ZADD', key('due'), slot.following, slot.job)
  else
    call('ZREM', key('due'), slot.job)
  end
end

local fired = {}
if tonumber(call('GET', key('revision')) or 0) == args.revision then
  for _, slot in ipairs(args.slots) do
    if tonumber(call('ZSCORE', key('due'), slot.job) or nil) == slot.due then
      fire(slot)
      fired[#fired + 1] = slot.job
    end
  end
end
admit()
return fired
