-- The runs with these `ids`, or those whose ids start with `prefix`, or a job's `active` ones.
local ids = args.ids
if args.prefix then
  ids = call('ZRANGEBYLEX', key('ids'), '[' .. args.prefix, '(' .. args.prefix .. '~', 'LIMIT', 0, args.limit)
elseif args.active then
  ids = call('ZRANGE', key('active', args.active), 0, args.limit - 1)
end

local runs = {}
for _, id in ipairs(ids) do
  local fields = call('HGETALL', key('run', id))
  runs[#runs + 1] = fields[1] and fields -- a record may have expired since its id was read
end
return { now, runs }
