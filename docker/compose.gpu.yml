# docker-compose -f docker-compose.yml -f docker/compose.gpu.yml up
services:
  nownext:
    build: {target: train-gpu}
    image: nownext-train-gpu
    environment: {NOWNEXT_DEVICE: cuda, NOWNEXT_TRAIN_DEVICE: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
