# Three images: `serve` (no PyTorch), `serve-gpu` and `train`. None runs as root.
FROM python:3.12-slim AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM python:3.12-slim AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 ORT_DISABLE_TELEMETRY=1
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 nownext && install -d -o nownext /models
COPY --from=wheel /wheel /wheel
RUN pip install /wheel/*.whl
WORKDIR /home/nownext
ENTRYPOINT ["nownext"]

# PyTorch's default Linux build includes CUDA, so this one image trains on a CPU or a GPU.
FROM base AS train
RUN pip install "$(echo /wheel/*.whl)[text]"
USER 10001

# The two ONNX Runtime packages share one folder, so the first has to go.
FROM base AS serve-gpu
RUN pip uninstall -y onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]>=1.32"
ENV NOWNEXT_DEVICE=cuda
USER 10001
EXPOSE 8000
CMD ["serve"]

FROM base AS serve
USER 10001
EXPOSE 8000
CMD ["serve"]
