-- The given runs, or else the newest of the given jobs, or else the newest of all.
local ids = args.ids or {}
for _, history in ipairs(args.ids and {} or args.jobs or { false }) do
  for _, id in ipairs(call('ZREVRANGE', key('runs', history), 0, args.limit - 1)) do
    ids[#ids + 1] = id
  end
end

local runs = {}
for index, id in ipairs(ids) do
  runs[index] = call('HGETALL', key('run', id))
end
return { now, runs }
