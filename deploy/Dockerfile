# From the repository's root: docker build -f deploy/Dockerfile -t millsight:0.1.0 .
# Torch brings its own CUDA libraries, so one image serves CPU and GPU nodes.
FROM python:3.14-slim-trixie

# KubeRay's health probes may call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray

WORKDIR /opt/millsight
COPY pyproject.toml constraints.txt ./
RUN pip install --no-cache-dir uv==0.14.1 \
    && uv pip install --system --no-cache --compile-bytecode -c constraints.txt -r pyproject.toml --extra tdms

COPY models models
COPY platform platform
COPY jobs jobs
USER 1000
