-- The runs whose ids start with `prefix`, or a job's unended runs, or the newest of some jobs or of all.
local ids = {}
if args.prefix then
  ids = call('ZRANGEBYLEX', key('ids'), '[' .. args.prefix, '(' .. args.prefix .. '~', 'LIMIT', 0, args.limit)
elseif args.active then
  ids = call('ZRANGE', key('active', args.active), 0, args.limit - 1)
end
for _, history in ipairs((args.prefix or args.active) and {} or args.jobs or { false }) do
  for _, id in ipairs(call('ZREVRANGE', key('runs', history), 0, args.limit - 1)) do
    ids[#ids + 1] = id
  end
end

local runs = {}
for index, id in ipairs(ids) do
  runs[index] = call('HGETALL', key('run', id))
end
return { now, runs }
