-- Every script starts with the files in this folder. Times are milliseconds on Redis's clock.
-- docs/architecture.md lists the keys and draws the phases of a run.

local FORMAT = '1'
local call = redis.call
local args = cjson.decode(ARGV[1])

local function key(name, of)
  return of and ('headway:' .. name .. ':' .. of) or ('headway:' .. name)
end

local format = call('GET', key('format'))
if format and format ~= FORMAT then
  return redis.error_reply('HEADWAYFORMAT ' .. format)
end

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function first(zset)
  local found = call('ZRANGE', zset, 0, 0, 'WITHSCORES')
  return found[1], tonumber(found[2])
end

local function until_now(zset, most, earlier_by)
  return call('ZRANGEBYSCORE', zset, '-inf', now - (earlier_by or 0), 'LIMIT', 0, most)
end

local function number_in(hash, field)
  return tonumber(call('HGET', hash, field) or nil)
end

-- Redis would get a large number in exponent form, and refuse it halfway through a script.
local function whole(number)
  return string.format('%.0f', number)
end

-- Adds to one of the fleet's counters. No name or label holds a tab.
local function count(amount, ...)
  call('HINCRBY', key('counters'), table.concat({ ... }, '\t'), whole(amount))
end

-- A run is a hash. Its large fields (spec, output, attempts) are read only where they are needed.
local RUN_FIELDS = {
  'id', 'job', 'state', 'phase', 'trigger', 'lane', 'queue', 'seq', 'due_at', 'catch_up', 'attempt',
  'backend', 'ready_at', 'worker', 'token', 'cancel', 'parent', 'child', 'choices', 'noted',
}

local function load(id)
  local values, run = call('HMGET', key('run', id), unpack(RUN_FIELDS)), {}
  for index, field in ipairs(RUN_FIELDS) do
    run[field] = values[index] or nil
  end
  return run.id and run
end

-- A run that an index names. If its record is gone (evicted, or deleted by hand), the entry goes too:
-- an error here would stop every tick or sweep from now on.
local function indexed(zset, id)
  local run = load(id)
  if not run then
    call('ZREM', zset, id)
  end
  return run
end

local function runs_due(zset, most, earlier_by)
  local runs = {}
  for _, id in ipairs(until_now(zset, most, earlier_by)) do
    runs[#runs + 1] = indexed(zset, id)
  end
  return runs
end

local function first_run(zset)
  while true do
    local id = first(zset)
    local run = id and indexed(zset, id)
    if run or not id then
      return run
    end
  end
end

local function save(run, changes)
  local flat = {}
  for field, value in pairs(changes) do
    run[field] = value
    flat[#flat + 1] = field
    flat[#flat + 1] = value
  end
  call('HSET', key('run', run.id), unpack(flat))
end

local function wake_beat()
  call('PUBLISH', key('wake'), '')
end
