-- Everything that `apply` compares a file with, as of one moment.
return {
  now, tonumber(call('GET', key('revision')) or 0), call('HGETALL', key('jobs')), call('HGETALL', key('lanes')),
  call('ZRANGE', key('due'), 0, -1, 'WITHSCORES'), call('HGETALL', key('paused')), call('HGETALL', key('accounted')),
}
