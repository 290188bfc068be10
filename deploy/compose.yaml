# Three voters on one machine. After `docker compose up`, clients use access/client.toml.
x-image: &image
  image: ${FENCEPOST_IMAGE:-fencepost}
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      BASE: ${FENCEPOST_BASE:-python:3.13-slim}
      PIP_NO_INDEX: ${FENCEPOST_NO_INDEX:-0}

x-voter: &voter
  <<: *image
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  depends_on:
    init:
      condition: service_completed_successfully
  healthcheck:
    test: python -c "import urllib.request as u; u.urlopen('http://127.0.0.1:$$METRICS_PORT/readyz')"
    interval: 5s
    start_period: 30s

services:
  init:
    <<: *image
    user: root  # to hand each volume to its owner
    network_mode: none
    entrypoint: [sh, /opt/fencepost/found.sh]
    command: []  # flags for `fencepost init`, such as [--rate, "5000"]
    volumes:
      - authority:/authority
      - voter-1:/voter-1
      - voter-2:/voter-2
      - voter-3:/voter-3
      - ${FENCEPOST_ACCESS:-./access}:/access

  admin:  # an operator's commands: docker compose run --rm admin status
    <<: *image
    profiles: [admin]
    user: root
    network_mode: host
    working_dir: /authority
    environment: {FENCEPOST_CONFIG: cluster/admin.toml, FENCEPOST_DEPLOYMENT: compose}
    volumes: [authority:/authority]

  voter-1:
    <<: *voter
    command: [serve, /voter/voter-1.toml]
    environment: {METRICS_PORT: 7402}
    ports: ["127.0.0.1:7400:7400"]
    volumes: [voter-1:/voter]

  voter-2:
    <<: *voter
    command: [serve, /voter/voter-2.toml]
    environment: {METRICS_PORT: 7405}
    ports: ["127.0.0.1:7403:7403"]
    volumes: [voter-2:/voter]

  voter-3:
    <<: *voter
    command: [serve, /voter/voter-3.toml]
    environment: {METRICS_PORT: 7408}
    ports: ["127.0.0.1:7406:7406"]
    volumes: [voter-3:/voter]

volumes:
  authority:
  voter-1:
  voter-2:
  voter-3:
