# docker-compose -f docker-compose.yml -f docker/compose.gpu.yml up
x-gpu: &gpu
  resources:
    reservations:
      devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  prepare:
    build: {target: train-gpu}
    image: nownext-train-gpu
    environment: {NOWNEXT_DEMO_DEVICE: cuda}
    deploy: *gpu

  nownext:
    build: {target: serve-gpu}
    image: nownext-serve-gpu
    environment: {NOWNEXT_DEVICE: cuda}
    deploy: *gpu
