# docker build -t fleetburn . && docker run --rm --gpus all fleetburn 60
ARG CUDA_VERSION=12.9.1
ARG IMAGE_DISTRO=ubuntu24.04

# The smallest flavour will do: the wheels bring cuBLAS and NVRTC.
FROM nvidia/cuda:${CUDA_VERSION}-base-${IMAGE_DISTRO}
ARG CUDA_VERSION

RUN if command -v apt-get; then \
      apt-get update \
      && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv \
      && rm -rf /var/lib/apt/lists/* \
      && python3 -m venv /opt/fleetburn; \
    else \
      dnf install -y python3.12 \
      && dnf clean all \
      && python3.12 -m venv /opt/fleetburn; \
    fi
ENV PATH=/opt/fleetburn/bin:$PATH

COPY pyproject.toml README.md /src/
COPY requirements /src/requirements
COPY python /src/python
RUN major=$(echo "$CUDA_VERSION" | cut -d. -f1) \
    && { [ -e "/src/requirements/cuda$major.txt" ] \
      || { echo "CUDA_VERSION must be 12.x or 13.x" >&2; exit 1; }; } \
    && pip install --no-cache-dir "/src[cuda$major,applications]" \
    && mkdir -m 1777 /runs

# Mount a folder here to keep the reports.
WORKDIR /runs
ENTRYPOINT ["fleetburn", "burn"]
