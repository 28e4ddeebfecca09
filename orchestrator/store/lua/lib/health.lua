-- The cool-down rule. A backend that fails again and again is passed over for a while. Then one run is let
-- through as its trial. Any answer brings it back, and a trial that fails begins a longer pause.
--
-- Faults in a row add up to TOO_MANY points: three errors, or two stalls, or three calls that are merely late.
-- A silence weighs less if the backend answered others meanwhile: the stalls of a burst all end last, in a row.
local TOO_MANY = 6
local POINTS = { error = 2, stall = 3, late = 2 }
local POINTS_IF_OTHERS_ANSWERED = { error = 2, stall = 1, late = 0 }
local GROWTH, LONGEST_PAUSE = 3, 10 -- times the first pause
local LONGEST_RETRY_AFTER = 900000

local function health_of(backend)
  local stored = call('HGET', key('health'), backend)
  return stored and cjson.decode(stored) or { points = 0 }
end

local function on_trial(backend, health)
  local run = health.trial and load(health.trial)
  return run and run.phase == 'claimed' and run.backend == backend
end

-- A pause that began in the future is over too: the clock has stepped back.
local function cooling(backend, health)
  return health.ends and ((health.since <= now and now < health.ends) or on_trial(backend, health))
end

-- The first of the backends that is not cooling down, and those before it.
local function first_usable(backends)
  for index, backend in ipairs(backends) do
    if not cooling(backend, health_of(backend)) then
      return backend, table.concat(backends, ' ', 1, index - 1)
    end
  end
end

-- If all that a run has left are cooling down, it goes on with the first all the same.
local function choose_backend(run)
  if run.choices and call('EXISTS', key('health')) == 1 then
    local backend, passed_over = first_usable(cjson.decode(run.choices))
    if backend then
      save(run, { backend = backend, passed_over = passed_over })
      local health = health_of(backend)
      if health.ends then
        health.trial = run.id
        call('HSET', key('health'), backend, cjson.encode(health))
      end
    end
  end
end

local function note_health(run, note, first_pause)
  if note.kind == 'answer' then
    call('HSET', key('answered'), note.backend, now)
    return call('HDEL', key('health'), note.backend)
  end
  local health = health_of(note.backend)
  local others_answered = (number_in(key('answered'), note.backend) or 0) > now - (note.silence or 0) * 1000
  health.points = health.points + (others_answered and POINTS_IF_OTHERS_ANSWERED or POINTS)[note.kind]
  local pause
  if not health.ends then
    pause = health.points >= TOO_MANY and first_pause
  elseif note.kind ~= 'late' and (health.trial == run.id or not cooling(note.backend, health)) then
    pause = math.min(health.pause * GROWTH, first_pause * LONGEST_PAUSE)
  end
  if pause then
    local asked = math.min(math.ceil((note.retry_after or 0) * 1000), LONGEST_RETRY_AFTER)
    health.since, health.pause, health.ends, health.trial = now, pause, now + math.max(pause, asked), nil
    health.reason = note.reason
    count(1, 'cool_downs', run.job, note.backend, note.reason)
  end
  call('HSET', key('health'), note.backend, cjson.encode(health))
end
