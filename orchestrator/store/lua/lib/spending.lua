-- What has been spent on each day, UTC, in tokens and in millionths of the currency.
local spent = key('spent', math.floor(now / 86400000))

local function accounts(job)
  return { 'tokens:' .. job, 'micros:' .. job, 'tokens', 'micros' }
end

local function spent_today(job)
  local found = call('HMGET', spent, unpack(accounts(job)))
  for index = 1, 4 do
    found[index] = tonumber(found[index] or 0)
  end
  return found
end

-- `so_far` holds the attempt's totals, so a repeated or overtaken report adds nothing. A job is charged
-- for its children too. The fleet is not, as each child reports for itself.
local function charge(run, so_far)
  local fields = accounts(run.job)
  for index, total in ipairs(so_far.spent) do
    local more = total > 0 and total - (number_in(key('run', run.id), 'charged' .. index) or 0) or 0
    if more > 0 then
      call('HSET', key('run', run.id), 'charged' .. index, total)
      call('HINCRBY', spent, fields[index], whole(more))
      call('EXPIRE', spent, 2 * 86400)
    end
  end
end
