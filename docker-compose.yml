# The service, a worker that reads binaries, and their PostgreSQL. See docs/service.md.
#
#   POSTGRES_PASSWORD=... docker compose up --build --detach
#
# With `--profile smoke`, also a worker that runs smoke tests. See docs/smoke.md.

x-monitor: &monitor
  build: .
  restart: unless-stopped
  environment:
    DATABASE_URL: &database postgresql://monitor@postgres/monitor
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
    GITHUB_TOKEN:
    SLACK_BOT_TOKEN:
    HEARTBEAT_URL:
    MONITOR_TOKEN:
  depends_on:
    postgres:
      condition: service_healthy

x-configuration: &configuration ${MONITOR_CONFIG:-./docker/monitor.toml}:/config/monitor.toml:ro

services:
  monitor:
    <<: *monitor
    ports:
      - ${MONITOR_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - *configuration
      - cache:/data

  worker:
    <<: *monitor
    command: worker --only reads
    volumes:
      - *configuration
    healthcheck:
      disable: true # the image's check asks the dashboard, which a worker does not serve

  smoke-worker:
    <<: *monitor
    profiles: [smoke]
    command: worker --only smoke
    # It runs the packages, so it gets no token and a configuration of its own.
    environment:
      DATABASE_URL: *database
      PGPASSWORD: *password
    volumes:
      - ${SMOKE_CONFIG:-./docker/smoke-worker.toml}:/config/monitor.toml:ro
      - smoke:/data
    # bubblewrap makes a user namespace and mounts its own /proc, which Docker's defaults forbid.
    # It needs no capability. On Ubuntu 24.04 and later, the host also needs
    # `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
      - no-new-privileges=true
    cap_drop: [ALL]
    init: true
    # Hard limits, above what two tests at a time are allowed.
    mem_limit: 14g
    pids_limit: 8192
    healthcheck:
      disable: true

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: monitor
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets the database up answers only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=monitor]
      interval: 5s
      retries: 12

volumes:
  cache:
  database:
  smoke:
