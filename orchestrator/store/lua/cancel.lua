local run = load(args.id)
if run then
  cancel(run, 'cancelled')
  admit()
end
