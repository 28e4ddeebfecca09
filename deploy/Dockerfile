# Build from the repository's root: docker build --file deploy/Dockerfile --tag headway:local .
FROM python:3.11-slim

# Debian drops old versions from its archive, so pinning these would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home headway

COPY . /usr/src/headway
RUN python -m venv /opt/headway \
    && /opt/headway/bin/pip install --no-cache-dir --constraint /usr/src/headway/constraints.txt /usr/src/headway

# Containers must not share HEADWAY_HOME: `headway health --live` would take one's process for another's.
ENV PATH=/opt/headway/bin:$PATH \
    HOME=/home/headway \
    HEADWAY_HOME=/home/headway/.headway \
    HEADWAY_CONFIG=/jobs/headway.toml
USER 10001:10001

# tini reaps orphans, and passes TERM to the main process alone, so that a worker's runs can finish.
ENTRYPOINT ["tini", "--", "headway"]
CMD ["--help"]
