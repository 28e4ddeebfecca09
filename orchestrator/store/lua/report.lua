-- Stores each attempt's journal, pulse and next deadline. Returns the attempts that the worker must stop,
-- and the day's spending for each of the others.
local halts = call('HGETALL', key('halts', args.worker))
local days = {}
if #args.reports > 0 then
  renew(args.worker, args.lease, {}) -- so that the answer holds for a whole lease
end
for index, report in ipairs(args.reports) do
  local run = held_by(report.run, report.token)
  if run then
    append(run, report)
    charge(run, report)
    save(run, { report = report.report, reported_at = now })
    call('ZADD', key('deadlines'), now + report.due_in, run.id)
  else
    halts[#halts + 1] = report.session
    halts[#halts + 1] = 'fenced'
  end
  days[index] = run and spent_today(run.job) or false
end
return { halts, days, call('GET', key('amnesty')) or '' }
