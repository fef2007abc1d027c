# Four images: `serve` (no PyTorch), `train`, and the two with CUDA. They write only to /tmp, /var/tmp and mounted folders.
# BASE is any Debian or Ubuntu with Python 3.11 or newer and its venv module.
ARG BASE=python:3.12-slim

FROM ${BASE} AS builder
ENV UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never VIRTUAL_ENV=/opt/nownext NUMBA_CPU_NAME=generic
RUN python3 -m venv /tools && /tools/bin/pip install --no-cache-dir "uv>=0.9" && python3 -m venv --without-pip /opt/nownext
COPY . /source
WORKDIR /source

FROM ${BASE} AS base
ENV PATH=/opt/nownext/bin:$PATH PYTHONUNBUFFERED=1 ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1 \
    XDG_CACHE_HOME=/tmp/cache MPLCONFIGDIR=/tmp/matplotlib NUMBA_CACHE_DIR=/tmp/numba NUMBA_CPU_NAME=generic
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 nownext && install -d -o nownext /models /journal
USER 10001
WORKDIR /home/nownext
ENTRYPOINT ["nownext"]

# A published port cannot reach a container's loopback. On any other address, `serve` does not start without keys.
FROM base AS server
ENV NOWNEXT_HOST=0.0.0.0
# The default store, a SQLite file, and the default journal are in the working folder.
VOLUME /home/nownext
EXPOSE 8000
CMD ["serve"]

# Docker's older builder makes every stage above its target, so the small images come first.
FROM builder AS serve-packages
RUN /tools/bin/uv pip install ".[s3]" && sh docker/trim.sh

FROM server AS serve
COPY --from=serve-packages /opt/nownext /opt/nownext

# PyTorch's default Linux build brings CUDA. TORCH can be the path or URL of a CPU wheel, instead of PyTorch's own index.
FROM builder AS train-packages
ARG TORCH=torch
RUN /tools/bin/uv pip install --torch-backend cpu "$TORCH" ".[text,s3]" && sh docker/trim.sh

FROM base AS train
COPY --from=train-packages /opt/nownext /opt/nownext

# The two ONNX Runtime packages share one folder, so the first has to go.
FROM builder AS serve-gpu-packages
RUN /tools/bin/uv pip install ".[s3]" && /tools/bin/uv pip uninstall onnxruntime \
    && /tools/bin/uv pip install "onnxruntime-gpu[cuda,cudnn]>=1.32" && sh docker/trim.sh

FROM server AS serve-gpu
COPY --from=serve-gpu-packages /opt/nownext /opt/nownext
ENV NOWNEXT_DEVICE=cuda

# It also serves, for `up`. PyTorch brings CUDA and cuDNN.
FROM builder AS train-gpu-packages
RUN /tools/bin/uv pip install ".[text,s3]" && /tools/bin/uv pip uninstall onnxruntime \
    && /tools/bin/uv pip install "onnxruntime-gpu>=1.32" && sh docker/trim.sh

FROM base AS train-gpu
COPY --from=train-gpu-packages /opt/nownext /opt/nownext

# With no --target.
FROM serve
