-- Stores each attempt's journal, pulse and next deadline. Returns the attempts that the worker must stop.
local halts = call('HGETALL', key('halts', args.worker))
for _, report in ipairs(args.reports) do
  local run = held_by(report.run, report.token)
  if run then
    append(run, report)
    save(run, { report = report.report, reported_at = now })
    call('ZADD', key('deadlines'), now + report.due_in, run.id)
  else
    halts[#halts + 1] = report.session
    halts[#halts + 1] = 'fenced'
  end
end
return halts
