-- The fleet as of one moment: its jobs, lanes and workers, and the attempts that are under way.
local tables = {}
for _, name in ipairs({
  'briefs', 'paused', 'last', 'succeeded', 'failures', 'lanes', 'used', 'workers', 'backends', 'heard',
  'health', 'hedged',
}) do
  tables[#tables + 1] = name
  tables[#tables + 1] = call('HGETALL', key(name))
end
for _, name in ipairs({ 'due', 'leases' }) do
  tables[#tables + 1] = name
  tables[#tables + 1] = call('ZRANGE', key(name), 0, -1, 'WITHSCORES')
end

local waiters = {}
local function list_waiters(zset)
  for _, id in ipairs(call('ZRANGE', zset, 0, 199)) do
    waiters[#waiters + 1] = call('HMGET', key('run', id), 'job', 'id', 'phase', 'lane', 'due_at')
  end
end
list_waiters(key('delayed'))

local function sizes(name, set, zset)
  local found = {}
  for _, member in ipairs(call('SMEMBERS', key(set))) do
    found[#found + 1] = member
    found[#found + 1] = call('ZCARD', key(zset, member))
    list_waiters(key(zset, member))
  end
  tables[#tables + 1] = name
  tables[#tables + 1] = found
end
sizes('waiting', 'contended', 'waiting')
sizes('ready', 'queues', 'ready')

local sessions = {}
for index, id in ipairs(call('ZRANGE', key('deadlines'), 0, -1)) do
  sessions[index] = { tonumber(call('ZSCORE', key('deadlines'), id)), call('HGETALL', key('run', id)) }
end
return { now, tables, sessions, waiters }
