# Build from the repository's root: docker build -f deploy/Dockerfile .
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
# Set to 1 to install from deploy/wheels alone.
ARG PIP_NO_INDEX=0
COPY . /source
RUN python3 -m venv /opt/fencepost \
    && /opt/fencepost/bin/pip install --no-cache-dir --find-links /source/deploy/wheels \
        --constraint /source/constraints.txt /source

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home fencepost
COPY --from=build /opt/fencepost /opt/fencepost
COPY deploy/hand-out.sh /opt/fencepost/hand-out.sh
ENV PATH=/opt/fencepost/bin:$PATH
USER 10001
ENTRYPOINT ["fencepost"]
