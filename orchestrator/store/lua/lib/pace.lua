-- Each job's history of model calls, and the cap on the share of the fleet's calls that are hedged.
local LONGEST_HISTORY = 1000 -- characters: about 200 calls
local CALLS_FOR_A_HEDGE, HEDGES_IN_ADVANCE = 10, 10

-- A history is the mark of the backend's setup, and then a note for each call, with spaces between.
local function note_pace(run, note)
  if note.pace then
    local setup, notes = string.match(call('HGET', key('pace', run.job), note.backend) or '', '^(%S+)(.*)')
    notes = (setup == note.setup and notes or '') .. ' ' .. note.pace
    call('HSET', key('pace', run.job), note.backend, note.setup .. string.match(notes:sub(-LONGEST_HISTORY), ' .*'))
  end
  if note.kind == 'answer' and call('EXISTS', key('hedge-debt')) == 1 and call('DECR', key('hedge-debt')) <= 0 then
    call('DEL', key('hedge-debt'))
  end
end

-- A hedge runs up a debt, which answered calls pay off.
local function take_hedge()
  local debt = tonumber(call('GET', key('hedge-debt')) or 0) + CALLS_FOR_A_HEDGE
  return debt <= CALLS_FOR_A_HEDGE * HEDGES_IN_ADVANCE and call('SET', key('hedge-debt'), debt)
end
