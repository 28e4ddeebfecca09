-- The lane rule: a run takes a slot in its lane and in every ancestor, all at once or not at all.
-- Of the waiters that could start, the one that came first does. A full lane holds up only its own.

-- A run that may call child jobs takes their lanes too, joined by commas, so that a child never waits.
local function lane_and_ancestors(lanes)
  local chain, listed = {}, {}
  for lane in string.gmatch(lanes, '[^,]+') do
    local name
    for part in string.gmatch(lane, '[^/]+') do
      name = name and (name .. '/' .. part) or part
      if not listed[name] then
        listed[name] = true
        chain[#chain + 1] = name
      end
    end
  end
  return chain
end

local function is_full(name)
  local slots = number_in(key('lanes'), name)
  return slots and (number_in(key('used'), name) or 0) >= slots
end

local function innermost_full(chain)
  for index = #chain, 1, -1 do
    if is_full(chain[index]) then
      return chain[index]
    end
  end
end

-- A lane's waiters form a line. Between scripts, each line is filed under one full lane that holds it up, so a
-- freed slot finds its taker without a search. These are the lines that may have come free during this script,
-- each with the earliest place in the order of arrival that it can have.
local candidates = {}

local function consider(lane, seq)
  candidates[lane] = math.min(candidates[lane] or math.huge, seq)
end

local function make_way(name)
  local lane, seq = first(key('held-up', name))
  if lane and not is_full(name) then
    consider(lane, seq)
  end
end

local function take_slots(chain)
  for _, name in ipairs(chain) do
    call('HINCRBY', key('used'), name, 1)
  end
end

local function free_slots(chain)
  for _, name in ipairs(chain) do
    if call('HINCRBY', key('used'), name, -1) <= 0 then
      call('HDEL', key('used'), name)
    end
    make_way(name)
  end
end

local function join_lane(run)
  save(run, { phase = 'waiting' })
  call('ZADD', key('waiting', run.lane), run.seq, run.id)
  call('SADD', key('contended'), run.lane)
  consider(run.lane, run.seq)
end

-- Files a line anew, or starts its first waiter. No other candidate can be ahead of `place`.
local function examine(lane, place)
  local line, chain = key('waiting', lane), lane_and_ancestors(lane)
  local id, seq = first(line)
  local full = id and innermost_full(chain)
  for _, name in ipairs(chain) do
    if name ~= full and call('ZREM', key('held-up', name), lane) == 1 then
      make_way(name)
    end
  end
  if not id then
    return call('SREM', key('contended'), lane)
  elseif full then
    return call('ZADD', key('held-up', full), seq, lane)
  end
  local run = seq <= place and indexed(line, id)
  if run then
    call('ZREM', line, id)
    take_slots(chain)
    make_ready(run)
  end
  consider(lane, seq)
end

local function admit()
  while next(candidates) do
    local chosen, earliest = next(candidates)
    for lane, place in pairs(candidates) do
      if place < earliest then
        chosen, earliest = lane, place
      end
    end
    candidates[chosen] = nil
    examine(chosen, earliest)
  end
end

-- Gives up the run's place or slots, and lets the job's next run out of the job's own lane.
local function leave_lanes(run)
  if run.parent then
    return
  elseif run.phase == 'waiting' then
    call('ZREM', key('waiting', run.lane), run.id)
    consider(run.lane, run.seq)
  elseif run.phase ~= 'behind' then
    free_slots(lane_and_ancestors(run.lane))
  end
  call('ZREM', key('active', run.job), run.id)
  local following = first_run(key('active', run.job))
  if following and following.phase == 'behind' then
    join_lane(following)
  end
end
