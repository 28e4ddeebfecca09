-- The backend on which a call may be hedged now, if there is one.
local spare = first_usable(args.spares)
return spare and take_hedge() and spare
