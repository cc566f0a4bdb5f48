# One image for the head and the workers, with or without GPUs. From the repository's root:
#   docker build -f k8s/Dockerfile -t IMAGE .
FROM debian:12.11-slim

# OpenCV needs the two libraries, and KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libgl1 libglib2.0-0 python3-venv wget \
    && rm -rf /var/lib/apt/lists/*

COPY k8s/requirements.txt /src/requirements.txt
RUN python3 -m venv /opt/attnsweep && /opt/attnsweep/bin/pip install --no-cache-dir -r /src/requirements.txt

COPY pyproject.toml README.md LICENSE _attnsweep.py /src/
COPY attnsweep /src/attnsweep
COPY orchestrator /src/orchestrator
COPY results /src/results
COPY search_spaces /src/search_spaces
COPY trainables /src/trainables
# Links, because a login shell resets PATH.
RUN /opt/attnsweep/bin/pip install --no-cache-dir --no-deps /src && /opt/attnsweep/bin/pip check && rm -r /src \
    && ln -s /opt/attnsweep/bin/attnsweep /opt/attnsweep/bin/ray /usr/local/bin/

# Ray asks cloud metadata addresses where it is running, even with statistics off, unless it finds this file.
RUN useradd --create-home --uid 1000 attnsweep && echo '{}' > /home/attnsweep/ray_bootstrap_config.yaml

ENV PATH=/opt/attnsweep/bin:/usr/local/bin:/usr/bin:/bin
ENV PYTHONUNBUFFERED=1
ENV RAY_USAGE_STATS_ENABLED=0
ENV RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
WORKDIR /home/attnsweep
