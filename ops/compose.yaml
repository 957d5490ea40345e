# docs/operations.md says how to start this. Passwords come from .env in this folder, and further
# settings, such as ONRECORD_MODEL, from onrecord.env.
name: onrecord

x-onrecord: &onrecord
  build: {context: .., dockerfile: ops/Dockerfile, target: cpu}
  env_file: [{path: onrecord.env, required: false}]
  environment: &environment
    ONRECORD_DATABASE_URL: postgresql://onrecord_service:${SERVICE_PASSWORD:?}@database/onrecord
  depends_on:
    grant: {condition: service_completed_successfully}
  volumes: ["cache:/var/cache/onrecord"]
  restart: unless-stopped
  stop_grace_period: 1m
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  database:
    image: postgres:17
    # Each onrecord process may open 32 connections.
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      POSTGRES_INITDB_ARGS: --data-checksums
      OWNER_PASSWORD: ${OWNER_PASSWORD:?}
      SERVICE_PASSWORD: ${SERVICE_PASSWORD:?}
      READER_PASSWORD: ${READER_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
      - ./roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    ports: ["127.0.0.1:${DATABASE_PORT:-5432}:5432"]
    healthcheck:
      # Over TCP, on which the image's first, temporary server does not listen.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 3s
      retries: 40
    restart: unless-stopped
    stop_grace_period: 1m
    shm_size: 256mb

  migrate:
    <<: *onrecord
    command: [migrate]
    environment:
      ONRECORD_DATABASE_URL: postgresql://onrecord_owner:${OWNER_PASSWORD:?}@database/onrecord
    depends_on:
      database: {condition: service_healthy}
    restart: "no"

  grant:
    image: postgres:17
    command: [psql, --file=/grants.sql]
    user: postgres
    environment:
      PGHOST: database
      PGDATABASE: onrecord
      PGUSER: onrecord_owner
      PGPASSWORD: ${OWNER_PASSWORD:?}
    volumes: ["./grants.sql:/grants.sql:ro"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  api:
    <<: *onrecord
    command: [serve, --no-engine, --host, 0.0.0.0]
    # Only this service gets the signing key. Its cache serves replays. Waiting uploads are spooled
    # in /tmp, up to 2,000 MiB of them, so here that is on disk.
    volumes: ["home:/var/lib/onrecord", "cache:/var/cache/onrecord", "spool:/tmp"]
    tmpfs: []
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1", 8000); c.request("GET", "/readyz"); exit(c.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *onrecord
    command: [worker]

  gpu-worker:
    <<: *onrecord
    profiles: [gpu]
    build: {context: .., dockerfile: ops/Dockerfile, target: vllm}
    command: [worker]
    # Here too, so that onrecord.env, which the other services share, cannot override the image.
    environment:
      <<: *environment
      ONRECORD_ENGINE: vllm
      ONRECORD_DEVICE: cuda
    # vLLM's processes talk through shared memory, and load what they compile in /tmp.
    shm_size: 4gb
    tmpfs: ["/tmp:exec"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  database:
  home:
  cache:
  spool:
