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
  command: [serve, /voter/voters.toml]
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

x-admin: &admin
  <<: *image
  user: root
  network_mode: host
  working_dir: /authority
  environment: {FENCEPOST_CONFIG: cluster/admin.toml}
  volumes: [authority:/authority]

services:
  init:
    <<: *image
    user: root  # to hand each volume to its owner
    network_mode: none
    entrypoint: [sh, /opt/fencepost/hand-out.sh]
    command: []  # flags for `fencepost init`, such as [--rate, "5000"]
    volumes:
      - authority:/authority
      - voter-1:/voter-1
      - voter-2:/voter-2
      - voter-3:/voter-3
      - ${FENCEPOST_ACCESS:-./access}:/access

  found:  # only once, so that losing every voter's volume cannot become a new, empty cluster
    <<: *admin
    depends_on: [voter-1, voter-2, voter-3]
    entrypoint: [sh, -ec]
    command: ["if [ -e cluster/unfounded ]; then fencepost found --timeout 5m; rm cluster/unfounded; fi"]

  admin:  # an operator's commands: docker compose run --rm admin status
    <<: *admin
    profiles: [admin]

  voter-1:
    <<: *voter
    environment: {FENCEPOST_NAME: voter-1, METRICS_PORT: 7402}
    ports: ["127.0.0.1:7400:7400"]
    volumes: [voter-1:/voter]

  voter-2:
    <<: *voter
    environment: {FENCEPOST_NAME: voter-2, METRICS_PORT: 7405}
    ports: ["127.0.0.1:7403:7403"]
    volumes: [voter-2:/voter]

  voter-3:
    <<: *voter
    environment: {FENCEPOST_NAME: voter-3, METRICS_PORT: 7408}
    ports: ["127.0.0.1:7406:7406"]
    volumes: [voter-3:/voter]

volumes:
  authority:
  voter-1:
  voter-2:
  voter-3:
