# export RAY_AUTH_TOKEN=$(openssl rand -hex 32) SCANS=/path/to/scans
# docker compose -f deploy/compose.yaml up --build --scale worker=4
name: segsweep

x-node: &node
  image: segsweep
  pull_policy: never
  init: true
  restart: unless-stopped
  shm_size: 2gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}
  volumes:
    - ${SCANS:?set it to your folder of scans}:/scans:ro
    - results:/results
    - data:/data

services:
  head:
    <<: *node
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: ray start --head --block --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      test: ray health-check --address=localhost:6379
      interval: 10s
      start_period: 60s
  worker:
    <<: *node
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    depends_on:
      head: {condition: service_healthy}
  dashboard:
    <<: *node
    # It has no login, so it is published on loopback alone. Under New sweep, the cluster is http://head:8265.
    command: segsweep dashboard /results --host 0.0.0.0
    ports: ["127.0.0.1:8501:8501"]
    depends_on:
      head: {condition: service_healthy}

volumes:
  results:
  data:
