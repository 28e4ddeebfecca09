# Needs .env, worker.env and notify.env beside it; see docs/containers-and-services.md.
name: headway

x-environment: &environment
  HEADWAY_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0

x-headway: &headway
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment: *environment
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis: {condition: service_healthy}

x-probe: &probe
  interval: 15s
  timeout: 10s
  start_period: 60s

services:
  redis:
    image: redis:7.4
    user: redis
    entrypoint: [sh, /etc/headway/redis.sh]
    command: [--bind, 0.0.0.0, --port, "6379", --dir, /data]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in deploy/.env}
    volumes:
      - ./redis.sh:/etc/headway/redis.sh:ro
      - redis:/data
    restart: unless-stopped
    cap_drop: [ALL]
    healthcheck:
      <<: *probe
      interval: 5s
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  # After a change to the jobs file: docker compose run --rm apply
  apply:
    <<: *headway
    command: [apply]
    restart: "no"
    volumes:
      - ./jobs:/jobs:ro

  beat:
    <<: *headway
    command: [beat]
    depends_on:
      redis: {condition: service_healthy}
      apply: {condition: service_completed_successfully}
    healthcheck:
      <<: *probe
      test: [CMD, headway, health, --live, beat]

  monitor:
    <<: *headway
    command: [monitor]
    env_file: [notify.env]
    environment:
      <<: *environment
      HEADWAY_METRICS_HOST: 0.0.0.0
      HEADWAY_METRICS_PORT: "9808"
      HEADWAY_DEADMAN_URL: ${HEADWAY_DEADMAN_URL:-}
    ports: ["127.0.0.1:9808:9808"]
    volumes:
      - ./jobs:/jobs:ro  # for a [notify] command that is kept there
    healthcheck:
      <<: *probe
      test: [CMD, headway, health, --live, monitor]

  worker:
    <<: *headway
    command: [worker]
    env_file: [notify.env, worker.env]
    environment:
      <<: *environment
      HEADWAY_SHUTDOWN_GRACE: 50s
    stop_grace_period: 60s  # 10 s longer than HEADWAY_SHUTDOWN_GRACE
    volumes:
      - ./jobs:/jobs:ro
    healthcheck:
      <<: *probe
      test: [CMD, headway, health, --live, worker]

  flower:
    <<: *headway
    command: [flower, --host, 0.0.0.0]
    environment:
      <<: *environment
      HEADWAY_FLOWER_PORT: "5555"
      HEADWAY_FLOWER_AUTH: ${HEADWAY_FLOWER_AUTH:?set it in deploy/.env}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

volumes:
  redis:
