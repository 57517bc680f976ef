# See docs/how-to/ops/containers.md for the four variables that this needs in .env.
name: loopcourt

x-loopcourt: &loopcourt
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 2m # Calls in flight finish.
  volumes: [data:/data]

x-as-owner: &as-owner
  DATABASE_URL: postgres://loopcourt:${POSTGRES_PASSWORD:?Set it in .env}@postgres/loopcourt
  REDIS_URL: redis://redis:6379/0
  LOOPCOURT_URL: ${LOOPCOURT_URL:?Set it in .env}
  LOOPCOURT_SECRET_KEY: ${LOOPCOURT_SECRET_KEY:?Set it in .env}

# This role can write neither case law nor accounts.
x-machine: &machine
  <<: *loopcourt
  environment:
    <<: *as-owner
    DATABASE_URL: postgres://loopcourt_worker:${WORKER_PASSWORD:?Set it in .env}@postgres/loopcourt
  depends_on: &ready
    prepare: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  web:
    <<: *loopcourt
    environment: *as-owner
    depends_on: *ready
    ports: ["127.0.0.1:8000:8000"] # Only the proxy that ends TLS may reach it.
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 30s

  worker:
    <<: *machine
    command: [worker]

  scheduler:
    <<: *machine
    command: [scheduler]

  # Migrates the tables, makes the worker role, and exits.
  prepare:
    <<: *loopcourt
    restart: "no"
    environment:
      <<: *as-owner
      WORKER_PASSWORD: ${WORKER_PASSWORD:?Set it in .env}
      OWNER: ${OWNER:-} # Who acts, once there are several owners.
    entrypoint: [sh, -c, 'printenv WORKER_PASSWORD | loopcourt rulings worker-role loopcourt_worker $${OWNER:+--as "$$OWNER"}']
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: loopcourt
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, loopcourt]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  data:
  postgres:
