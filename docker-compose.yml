# The service, a worker that reads binaries, and their PostgreSQL. See docs/service.md.
#
#   POSTGRES_PASSWORD=... docker compose up --build --detach

x-monitor: &monitor
  build: .
  restart: unless-stopped
  environment:
    DATABASE_URL: postgresql://monitor@postgres/monitor
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
    GITHUB_TOKEN:
    SLACK_BOT_TOKEN:
    HEARTBEAT_URL:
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
    command: worker
    volumes:
      - *configuration
    healthcheck:
      disable: true # the image's check asks the dashboard, which a worker does not serve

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
