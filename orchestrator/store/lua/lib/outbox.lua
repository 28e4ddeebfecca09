-- Calling a worker to an attempt. The message is queued in the step that makes the attempt ready, so it costs no
-- second write to disk. It can still be lost with a worker that has taken it: the monitor then repeats it.

local function session(run, attempt)
  return run.id .. '.' .. attempt
end

-- Version 2 of Celery's message protocol, in the envelope of its Redis transport. Names hold no quotes.
local function message(run)
  local attempt = tonumber(run.attempt)
  local headers = {
    task = 'headway.attempt',
    id = session(run, attempt),
    -- The rest is for Flower. The row's name becomes a Prometheus label, so it is never a run's id.
    shadow = run.job,
    argsrepr = ('#%d %s in %s'):format(attempt, run.backend, run.lane),
    kwargsrepr = ("{'lane': '%s', 'attempt': %d, 'backend': '%s', 'run': '%s'}"):format(run.lane, attempt, run.backend, run.id),
    root_id = session(run, 1),
    parent_id = attempt > 1 and session(run, attempt - 1) or nil,
  }
  return cjson.encode({
    headers = headers,
    body = ('[["%s", %d], {}, {}]'):format(run.id, attempt),
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
    properties = {
      delivery_tag = headers.id .. '@' .. whole(now),
      delivery_info = { exchange = '', routing_key = run.queue },
    },
  })
end

local function send(run)
  call('SADD', key('queues'), run.queue)
  call('ZADD', key('ready', run.queue), now, run.id)
  call('LPUSH', key('celery', run.queue), message(run))
end

local function make_ready(run)
  save(run, { phase = 'ready', ready_at = now })
  if not run.parent then -- a child's attempts are claimed by its parent's worker
    send(run)
  end
end
