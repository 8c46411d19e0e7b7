# A Dask cluster with dasksplit on one machine. docs/clusters.md explains it.
name: dasksplit

x-node: &node
  image: ${COMPOSE_PROJECT_NAME:-dasksplit}-node
  pull_policy: never
  init: true
  user: ${USER_ID:-1000}:${GROUP_ID:-1000}
  volumes:
    - data:/data

services:
  scheduler:
    <<: *node
    build:
      context: .
      target: ${BUILD_TARGET:-runtime}
      args:
        BASE_IMAGE: ${BASE_IMAGE:-python:3.11-slim}
        PIP_NO_INDEX: ${PIP_NO_INDEX:-0}
    command: dask scheduler --port 8786 --dashboard-address :8787
    # A scheduler runs any code that it is sent, so only this machine may reach it.
    ports:
      - 127.0.0.1:${SCHEDULER_PORT:-8786}:8786
      - 127.0.0.1:${DASHBOARD_PORT:-8787}:8787
    healthcheck: &health
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8787/health")
      interval: 5s
      timeout: 10s
      retries: 6
      start_period: 60s

  worker:
    <<: *node
    # Dask is told the container's limit, so that it spills before the kernel kills it.
    command: >-
      dask worker tcp://scheduler:8786 --nworkers 1 --nthreads ${WORKER_THREADS:-2}
      --memory-limit ${WORKER_MEMORY:-2GiB} --dashboard-address 127.0.0.1:8787
    mem_limit: ${WORKER_MEMORY:-2GiB}
    deploy:
      replicas: ${WORKERS:-2}
    # A worker that loses its scheduler exits, and joins again when it is restarted.
    restart: unless-stopped
    healthcheck: *health
    depends_on:
      scheduler:
        condition: service_healthy

  client:
    <<: *node
    command: sleep infinity
    depends_on:
      worker:
        condition: service_healthy

volumes:
  data:
