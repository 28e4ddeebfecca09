#!/bin/sh
# Starts a durable Redis. Arguments go to redis-server.
# The password is REDISCLI_AUTH, which redis-cli reads too. It goes in on standard input, where `ps` cannot show it.
case "${REDISCLI_AUTH:-}" in
"" | *[!A-Za-z0-9_-]*)
    echo "error: the Redis password must be set, and hold only letters, digits, - and _, since it goes into a URL" >&2
    exit 2
    ;;
esac

exec redis-server - "$@" <<END
requirepass $REDISCLI_AUTH
appendonly yes
appendfsync always
maxmemory-policy noeviction
save ""
END
