-- What has been spent on each day, UTC, in tokens and in millionths of the currency.
local spent = key('spent', math.floor(now / 86400000))

local function spent_today(job)
  local found = call('HMGET', spent, 'tokens:' .. job, 'micros:' .. job, 'tokens', 'micros')
  for index = 1, 4 do
    found[index] = tonumber(found[index] or 0)
  end
  return found
end

-- `so_far` is the attempt's total, so a repeated or overtaken report adds nothing.
local function charge(run, so_far)
  for _, unit in ipairs({ 'tokens', 'micros' }) do
    local more = so_far[unit] > 0 and so_far[unit] - (number_in(key('run', run.id), unit) or 0) or 0
    if more > 0 then
      call('HSET', key('run', run.id), unit, so_far[unit])
      call('HINCRBY', spent, unit, more)
      call('HINCRBY', spent, unit .. ':' .. run.job, more)
      call('EXPIRE', spent, 2 * 86400)
    end
  end
end
