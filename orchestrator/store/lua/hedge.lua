-- The backend on which a call may be hedged now, if there is one.
local spare = first_usable(args.spares)
if spare and take_hedge() then
  call('HINCRBY', key('hedged'), args.slow, 1)
  return spare
end
