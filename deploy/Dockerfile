# From the repository's root: docker build -f deploy/Dockerfile -t segsweep .
FROM python:3.11-slim

# KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[s3]' \
 && rm -rf /src \
 && useradd --create-home --uid 1000 segsweep \
 && install -d -o segsweep /results /data

USER 1000
WORKDIR /home/segsweep
ENV HOME=/home/segsweep XDG_DATA_HOME=/data RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
# Without the first file, Ray asks cloud metadata addresses where it runs.
# Kernels are compiled for the processor that builds the image; another model compiles its own once.
RUN echo '{}' > ray_bootstrap_config.yaml && segsweep compile

CMD ["segsweep", "--help"]
