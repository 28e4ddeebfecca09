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

local function has_room(lane)
  for _, name in ipairs(lane_and_ancestors(lane)) do
    local slots = number_in(key('lanes'), name)
    if slots and (number_in(key('used'), name) or 0) >= slots then
      return false
    end
  end
  return true
end

local function occupy(lane, change)
  for _, name in ipairs(lane_and_ancestors(lane)) do
    if call('HINCRBY', key('used'), name, change) <= 0 then
      call('HDEL', key('used'), name)
    end
  end
end

local function join_lane(run)
  save(run, { phase = 'waiting' })
  call('ZADD', key('waiting', run.lane), run.seq, run.id)
  call('SADD', key('contended'), run.lane)
end

local function admit()
  while true do
    local chosen, earliest, its_lane
    for _, lane in ipairs(call('SMEMBERS', key('contended'))) do
      local id, seq = first(key('waiting', lane))
      if not id then
        call('SREM', key('contended'), lane)
      elseif (not chosen or seq < earliest) and has_room(lane) then
        chosen, earliest, its_lane = id, seq, lane
      end
    end
    if not chosen then
      return
    end
    local run = indexed(key('waiting', its_lane), chosen)
    if run then
      call('ZREM', key('waiting', run.lane), run.id)
      occupy(run.lane, 1)
      make_ready(run)
    end
  end
end

-- Gives up the run's place or slots, and lets the job's next run out of the job's own lane.
local function leave_lanes(run)
  if run.parent then
    return
  elseif run.phase == 'waiting' then
    call('ZREM', key('waiting', run.lane), run.id)
  elseif run.phase ~= 'behind' then
    occupy(run.lane, -1)
  end
  call('ZREM', key('active', run.job), run.id)
  local following = first_run(key('active', run.job))
  if following and following.phase == 'behind' then
    join_lane(following)
  end
end
