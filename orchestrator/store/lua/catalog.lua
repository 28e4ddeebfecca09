-- Everything that `apply` compares a file with, as of one moment.
return {
  now, tonumber(call('GET', key('revision')) or 0), call('HGETALL', key('jobs')), call('HGETALL', key('lanes')),
  call('ZRANGEBYSCORE', key('due'), '-inf', now, 'WITHSCORES'), call('HGETALL', key('accounted')),
}
